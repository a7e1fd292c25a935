"""Searching runs by time, data and failure, and the warning counts in lists of runs."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from dejarun import UsageError
from dejarun.common.times import parse_time
from dejarun.incidents import search_runs
from dejarun.records.entries import Step, StepMessages, StepStatus, pack_value
from dejarun.storage.codec import compress_bytes
from dejarun.storage.sqlite.schema import APPLICATION_ID, MIGRATIONS
from dejarun.storage.store import History
from dejarun_lsp.formatting import summarize_run
from tests.support.fake_http_server import Response
from tests.support.orders import fix_orders_workflow, run_orders, write_orders_workflow
from tests.support.runs import edit_file, resume_run


async def find_steps(project, text):
    return [match.step for match in await search_runs(project, contains=text)]


@pytest.mark.parametrize("padding", ["", "x" * 300, "x" * 300_000], ids=["inline", "hashed", "big"])
async def test_contains_ignores_case_and_json_escapes(project, write_workflow, padding):
    file = write_workflow("copy: {type: set}")
    values = ["ORD-1042", "Jörg MÜLLER", 'say "hi" C:\\temp', "東京", "100%_off", 90210773]
    runs = [(await project.run(file, {"value": v, "padding": padding})).run for v in values]
    texts = ["ord-1042", "jörg müller", '"hi" c:\\t', "東京", "%_o", "90210773"]

    for run, text in zip(runs, texts, strict=True):
        matches = await search_runs(project, contains=text)
        assert [(match.run.id, match.step) for match in matches] == [(run, "start")], text


async def test_contains_names_the_first_step_with_the_text(project, write_workflow, http_server):
    http_server.routes["/read"] = {"value": "from-a-read", "padding": "x" * 300}
    replies = iter([{"id": "from-a-reply"}, Response(500, "from-an-error")])
    http_server.routes["/write"] = lambda _: next(replies)
    file = write_workflow(f"""
        # only-in-the-file {"x" * 200}
        each:
          type: loop
          nodes:
            label: {{type: set, config: {{fields: {{label: "={{{{ 'label-' + $json.n }}}}"}}}}}}
        read: {{type: http, config: {{url: '{http_server.url}/read'}}}}
        write: {{type: http, config: {{method: POST, url: '{http_server.url}/write', json: 1}}}}
    """)
    await project.run(file, [{"n": 1}, {"n": 2}])

    assert await find_steps(project, "label-2") == ["each/1/label"]
    assert await find_steps(project, "from-a-read") == ["read"]
    assert await find_steps(project, "from-a-reply") == ["write"]
    assert await find_steps(project, "from-an-error") == ["write"]
    assert await find_steps(project, "only-in-the-file") == []
    assert await find_steps(project, "each/1") == []


async def test_contains_reads_every_page_and_combines_with_filters(project, write_workflow):
    files = [write_workflow("copy: {type: set}", name) for name in ("even", "odd")]
    runs = [(await project.run(files[n % 2], {"id": f"id-{n}-"})).run for n in range(120)]

    async def find_ids(*arguments, **criteria):
        return [match.run.id for match in await search_runs(project, *arguments, **criteria)]

    assert await find_ids(contains="id-0-") == runs[:1]
    assert await find_ids("odd", contains="id-", limit=1000) == runs[:0:-2]
    assert await find_ids(contains="id-", limit=2, before_run=runs[50]) == [runs[49], runs[48]]
    assert await find_ids(contains="id-", status="failed") == []
    boundary = repr((await project.find_run(runs[118])).started)
    assert await find_ids(since=boundary) == [runs[119], runs[118]]
    assert await find_ids(before=boundary, limit=1) == [runs[117]]


async def test_like_selects_by_workflow_node_and_kind(project, write_workflow, http_server):
    file = write_orders_workflow(write_workflow, http_server)
    other_file = write_workflow(file.read_text().replace("name: orders", "name: other"), "other")
    similar = await run_orders(project, file, range(3))
    await run_orders(project, other_file, [3])
    [completed] = await run_orders(project, file, [4], "email")
    http_server.routes["/charge"] = Response(500)
    await run_orders(project, file, [5], "email")
    del http_server.routes["/charge"]

    assert {m.run.id for m in await search_runs(project, like=similar[0])} == set(similar)
    fix_orders_workflow(file)
    await resume_run(project, similar[0])
    assert {m.run.id for m in await search_runs(project, like=similar[0])} == set(similar[1:])
    with pytest.raises(UsageError, match="never failed"):
        await search_runs(project, like=completed)


def test_times_are_parsed_in_each_documented_form():
    assert parse_time("2027-01-08T09:30Z") == datetime(2027, 1, 8, 9, 30, tzinfo=UTC).timestamp()
    assert parse_time("2027-01-08 09:30:15") == datetime(2027, 1, 8, 9, 30, 15).timestamp()
    assert parse_time("2027-01-08") == datetime(2027, 1, 8).timestamp()
    assert datetime.fromtimestamp(parse_time("9:05")).strftime("%H:%M") == "09:05"
    for text, age in {"2h": 7200, "1h 30m ago": 5400, "3600s": 3600}.items():
        assert parse_time(text) == pytest.approx(time.time() - age, abs=30)
    for text in ("", "30", "soon", "2027-13-01", "25:00", "01/02/2027"):
        with pytest.raises(UsageError, match="is not a time"):
            parse_time(text)


async def test_lists_mark_a_completed_run_with_failed_items(project, write_workflow, dejarun):
    file = write_workflow("""
        name: {type: set, on_error: continue, config: {fields: {a: "={{ $json.a.b.trim() }}"}}}
    """)
    result = await project.run(file, [{"a": {"b": "text"}}, {}])

    assert "completed with failed items" in dejarun("runs")
    assert dejarun("runs", "--json")["runs"][0]["steps_with_failed_items"] == 1
    assert "completed with failed items" in summarize_run(await project.find_run(result.run))

    edit_file(file, "$json.a.b.trim()", "1")
    await resume_run(project, start="name")
    assert (await project.find_run(result.run)).format_status() == "completed"


async def test_a_completed_run_counts_its_steps_with_warnings(project, write_workflow):
    file = write_workflow(
        """greet: {type: code, config: {source: "return {a: 'Hi ' + $json.a}"}}"""
    )
    result = await project.run(file, {})

    assert result.warnings
    assert (await project.find_run(result.run)).format_status() == "completed with warnings"


async def test_contains_follows_references_to_attachments_and_variables(project, write_workflow):
    (project.root / "invoice.bin").write_bytes(b"\0" * 300 + b"INV-77")
    file = write_workflow("""
        variables: {note: ""}
        nodes:
          start: {type: manual}
          load: {type: file.read, config: {path: invoice.bin, format: binary}}
    """)
    result = await project.run(file, variables={"note": "x" * 300 + "TICKET-5"})

    assert result.status == "completed", result.error
    assert await find_steps(project, "INV-77") == ["load"]
    assert await find_steps(project, "TICKET-5") == ["start"]


async def test_the_upgrade_counts_the_warnings_of_format_1(tmp_path):
    messages = StepMessages(warnings=["text"])
    step = Step(0, "a", "a", "set", StepStatus.COMPLETED, 1, 0, 0, (), b"", messages=messages)
    with closing(sqlite3.connect(tmp_path / "history.db", isolation_level=None)) as connection:
        connection.executescript(
            f"{MIGRATIONS[0]}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1;"
            "INSERT INTO runs (id, workflow, file, trigger, origin, status, attempt, legs, started)"
            " VALUES ('run', 'orders', 'orders.yaml', 'start', 'local', 'completed', 1, 1, 10)"
        )
        query = "INSERT INTO journal (run, lifecycle, entries) VALUES (1, 0, ?)"
        connection.execute(query, (compress_bytes(pack_value([step])),))

    history = History(tmp_path / "history.db")
    try:
        assert (await history.runs.find_run("run")).steps_with_warnings == 1
    finally:
        await history.close()


async def test_like_distinguishes_http_statuses(project, write_workflow, http_server):
    file = write_workflow(f"get: {{type: http, config: {{url: '{http_server.url}/'}}}}")
    run_ids = []
    for status in (500, 404, 500):
        http_server.routes["/"] = Response(status)
        run_ids.append((await project.run(file)).run)
    assert [m.run.id for m in await search_runs(project, like=run_ids[0])] == run_ids[::-2]
    assert [m.run.id for m in await search_runs(project, like=run_ids[1])] == [run_ids[1]]
