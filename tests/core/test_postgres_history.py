"""A project whose history is on PostgreSQL: its settings, its password and a read-only role."""

import asyncio
import json
import sys

import pytest

from dejarun import DejarunError, HistoryError, Project
from dejarun.retention import RetentionPolicy, back_up_history, get_history_size, prune_runs
from tests.support.model_server import Answer, ModelServer
from tests.support.postgres import PASSWORD, USER
from tests.support.runs import run_to_output

GREET = "greet: {type: set, config: {fields: {text: '={{ $json.name.trim() }}'}}}"
CREDENTIAL = "[credentials.db]\ntype = 'postgres'\nenv = 'HISTORY_URL'\n"


@pytest.fixture(autouse=True)
def history_backend(_clear_environment):
    """Override `--history`: these tests select the history themselves."""


@pytest.fixture
def reader_url(postgres):
    role = f"reader_{postgres.name}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    return postgres.url.replace(f"//{USER}:", f"//{role}:")


async def test_an_environment_selects_its_own_history(
    project_directory, write_workflow, postgres, dejarun, monkeypatch
):
    (project_directory / "dejarun.toml").write_text(
        f"{CREDENTIAL}[environments.production.history]\ncredential = 'db'"
    )
    (project_directory / ".env").write_text(f"HISTORY_URL={postgres.url}")
    async with Project(project_directory, environment="production") as project:
        await project.run(write_workflow(GREET), {"name": "Ann"})
    assert postgres.execute("SELECT status FROM dejarun.runs") == [("completed",)]
    assert not (project_directory / ".dejarun" / "history.db").exists()
    assert "completed" in dejarun("runs", "--env", "production")
    async with Project(project_directory) as project:
        assert await project.runs() == []
    monkeypatch.setenv("DEJARUN_HISTORY", str(project_directory / "other.db"))
    async with Project(project_directory, environment="production") as project:
        assert await project.runs() == []


@pytest.mark.parametrize(
    ("table", "url", "message"),
    [
        ("credential = 'db'", "", "set `HISTORY_URL`"),
        ("credential = 'bd'", "", r"has no `\[credentials.bd\]`"),
        ("url = 'postgresql://x'", "", "has no setting `url`"),
        ("", "postgresql://me:Hx41@kqzm77@127.0.0.1/db", "percent-encoded"),
        ("", "host=127.0.0.1 password=kqzm77", "must be a URL"),
        ("", "postgresql://dejarun:kqzm77kqzm@127.0.0.1:PORT/postgres", "authentication failed"),
        ("", "postgresql://dejarun:a@127.0.0.1:PORT/postgres", "password authentication failed"),
    ],
)
async def test_a_bad_location_is_reported_without_its_password(
    project_directory, postgres_server, monkeypatch, table, url, message
):
    (project_directory / "dejarun.toml").write_text(f"{CREDENTIAL}[history]\n{table}")
    monkeypatch.setenv("DEJARUN_HISTORY", url.replace("PORT", str(postgres_server.port)))
    async with Project(project_directory) as project:
        with pytest.raises(DejarunError, match=message) as caught:
            await project.runs()
    assert "kqzm77" not in str(caught.value)


async def test_a_missing_driver_names_the_extra(project_directory, postgres, monkeypatch):
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "dejarun.secrets.postgres_url", raising=False)
    async with Project(project_directory) as project:
        with pytest.raises(HistoryError, match=r"dejarun\[postgres\]"):
            await project.runs()


def test_commands_without_a_history_need_no_credential(project_directory, write_workflow, dejarun):
    write_workflow("greet: {type: set, config: {fields: {text: hello}}}")
    dejarun("run", "main.flow.yaml")
    dejarun("pin", "main.flow.yaml", "greet")
    (project_directory / "dejarun.toml").write_text(f"{CREDENTIAL}[history]\ncredential = 'db'")
    dejarun("check")
    dejarun("test")
    dejarun("run", "main.flow.yaml", "--no-history")
    assert "set `HISTORY_URL`" in dejarun("runs", status=1)


async def test_the_password_is_masked_and_not_inherited(
    project_directory, write_workflow, postgres, monkeypatch
):
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
    async with Project(project_directory) as project:
        data = {"name": f"it is {PASSWORD}"}
        [item] = await run_to_output(project, write_workflow(GREET), data)
        assert item["text"] == "it is [secret:DEJARUN_HISTORY]"
        file = write_workflow("list: {type: command, config: {argv: [env]}}")
        output = json.dumps(await run_to_output(project, file, {}))
        assert "PATH=" in output and "DEJARUN_HISTORY" not in output


async def test_pruning_size_and_backup(project_directory, write_workflow, postgres, monkeypatch):
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
    async with Project(project_directory) as project:
        for name in "abc":
            await project.run(write_workflow(GREET), {"name": name * 1000})
        cursor = await project.cursor()
        assert (await prune_runs(project, RetentionPolicy(keep=0))).total == 3
        assert postgres.execute("SELECT count(*) FROM dejarun.payloads") == [(0,)]
        assert await project.cursor() == cursor
        assert await get_history_size(project) > 0
        with pytest.raises(DejarunError, match="pg_dump"):
            await back_up_history(project, project_directory / "backup.db")


async def test_a_read_only_role_inspects_reruns_and_replays(
    project_directory, write_workflow, postgres, reader_url, http_server, monkeypatch
):
    with ModelServer() as model_server:
        model_server.respond = lambda body: Answer("hello")
        llm = {"base_url": model_server.get_base_url(), "model": "m", "prompt": "hi"}
        file = write_workflow(
            f"{GREET}\nask: {json.dumps({'type': 'llm', 'config': llm})}\n"
            f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {{}}}}}}"
        )
        monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
        async with Project(project_directory) as project:
            completed, orphan, failed = [
                (await project.run(file, {"name": name})).run for name in ("Ann", "Bo", None)
            ]
        postgres.execute(
            "UPDATE dejarun.runs SET status = 'running', owner = 'dead' WHERE id = %s", [orphan]
        )

        monkeypatch.setenv("DEJARUN_HISTORY", reader_url)
        async with Project(project_directory) as project:
            assert [run.status for run in await project.runs()] == [
                "failed",
                "running",
                "completed",
            ]
            assert len([event async for event in project.events(0, steps=False)]) == 6
            assert (await project.rerun(file, "greet", run=orphan)).verdict == "same"
            assert (await project.rerun(file, "ask", run=completed)).verdict == "same"
            draft = file.read_text().replace('"hi"', '"hey"')
            assert (await project.rerun(file, "ask", run=completed, draft=draft)).error is None
            assert (await project.replay(file, run=completed)).runs[0].verdict == "same"

            with pytest.raises(HistoryError, match="read-only"):
                await project.run(file, {"name": "Cy"})
            with pytest.raises(HistoryError, match="read-only"):
                await project.resume(failed)
            with pytest.raises(HistoryError, match="read-only"):
                await project.rerun(file, "send", run=completed, resend=True)
    assert len(http_server.requests) == 2


async def test_a_read_only_role_follows_the_events_of_a_live_writer(
    project_directory, write_workflow, postgres, reader_url, monkeypatch
):
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
    async with Project(project_directory) as writer, Project(project_directory) as reader:
        result = await writer.run(write_workflow(GREET), {"name": "Ann"})
        monkeypatch.setenv("DEJARUN_HISTORY", reader_url)
        async with asyncio.timeout(30):
            event = await anext(reader.events(0, follow=True))
        assert event.run == result.run
        assert not await reader.services.history.is_writable()
