import asyncio
import json
import sys

import psutil
import pytest

from dejarun import Project


def format_python_argv(code, *arguments):
    return f"argv: {json.dumps([sys.executable, '-S', '-c', code, *arguments])}"


async def test_each_argument_arrives_whole_and_no_shell_reads_it(project_directory, apply):
    text = "a b; touch made $(touch made) *"
    result = await apply("command", "argv: [printf, '%s|%s', =$json.text, 7]", {"text": text})
    assert result.json == [{"exit_code": 0, "stdout": f"{text}|7", "stderr": ""}]
    assert not (project_directory / "made").exists()


async def test_data_does_not_become_an_option(apply):
    refused = await apply("command", "argv: [basename, =$json.name]", {"name": "--help"})
    passed = await apply("command", "argv: [basename, --, =$json.name]", {"name": "--help"})
    assert "Put `--` before it" in refused.error.message
    assert passed.json[0]["stdout"] == "--help\n"


async def test_it_takes_input_variables_and_a_directory(project_directory, apply):
    (project_directory / "sub").mkdir()
    config = "argv: [sh, -c, 'cat; echo $A; basename \"$PWD\"'], env: {A: 1}, cwd: sub, into: r"
    result = await apply("command", f"{config}, stdin: =$json.t.repeat(200000)", {"t": "é"})
    assert result.json[0]["r"]["stdout"] == "é" * 200_000 + "1\nsub\n"


async def test_its_output_can_be_items_or_binary_data(project, apply):
    result = await apply("command", r"argv: [printf, 'a,b\n1,2\n'], format: csv")
    assert result.json == [{"a": "1", "b": "2"}]
    result = await apply("command", r"argv: [printf, '\377'], format: binary")
    record = await project.record(result.id)
    assert await record.load_bytes(result.items[0].binary["data"]["id"]) == b"\xff"


async def test_a_failure_shows_the_exit_code_and_the_program_output(apply):
    argv = "argv: [sh, -c, 'echo no such page >&2; exit 3']"
    error = (await apply("command", argv)).error
    assert (error.message, error.kind) == ("`sh` exited with 3: no such page", "exit-code")
    assert (await apply("command", f"{argv}, accept: [3]")).json[0]["exit_code"] == 3
    assert "an entry of its own" in (await apply("command", "argv: [ls -l]")).error.message


async def test_output_that_cannot_be_read_does_not_run_the_program_twice(
    project_directory, project, write_workflow
):
    node = "node: {type: command, config: {argv: [sh, -c, 'echo x >> runs; echo {'], format: %s}}"
    failed = await project.run(write_workflow(node % "json"))
    write_workflow(node % "text")
    resumed = await (await project.resume(failed.run)).result()
    assert (failed.status, resumed.output[0].json["stdout"]) == ("failed", "{\n")
    assert (project_directory / "runs").read_text() == "x\n"


async def test_a_time_out_ends_the_programs_children_and_leaves_doubt(project_directory, apply):
    config = "argv: [sh, -c, 'sleep 100 & echo $! > child; wait']"
    result = await apply("command", config, keys="timeout: 1")
    assert result.error.kind == "in-doubt"
    async with asyncio.timeout(10):
        while _is_alive(int((project_directory / "child").read_text())):
            await asyncio.sleep(0.01)


def _is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("keys", "kind"), [("", "in-doubt"), ("side_effects: false", "exit-code")])
async def test_a_killed_program_may_have_written(apply, keys, kind):
    assert (await apply("command", "argv: [sh, -c, 'kill $$']", keys=keys)).error.kind == kind


async def test_endless_output_is_cut_off(project_directory, write_workflow):
    (project_directory / "dejarun.toml").write_text("[limits]\nreply_bytes = 100000\n")
    async with Project(project_directory) as project:
        result = await project.run(write_workflow("node: {type: command, config: {argv: ['yes']}}"))
    assert "`limits.reply_bytes`" in result.error.message


async def test_it_gets_only_the_secrets_that_it_asks_for(
    project_directory, write_workflow, monkeypatch
):
    monkeypatch.setenv("SHOP_TOKEN", "sesame-open-0123")
    monkeypatch.setenv("PLAIN", "plain")
    show = format_python_argv(
        "import os; t = os.getenv('SHOP_TOKEN', ''); print(os.environ['PLAIN'], len(t), t)"
    )
    async with Project(project_directory) as project:
        without, prompt_request = [
            await project.run(
                write_workflow(f"node: {{type: command, config: {{{show}, secrets: {names}}}}}")
            )
            for names in ([], ["SHOP_TOKEN"])
        ]
    assert without.output[0].json["stdout"] == "plain 0 \n"
    assert prompt_request.output[0].json["stdout"] == "plain 16 [secret:SHOP_TOKEN]\n"
