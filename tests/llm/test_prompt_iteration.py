"""`dejarun replay --live` on an `llm` node, and token usage in `dejarun show`."""

import pytest

from tests.support.model_server import Answer, get_last_text

REPLAY = ("replay", "main.flow.yaml", "--runs", "20", "--live", "ask")


@pytest.fixture
async def file(project, write_workflow, model_server):
    """A workflow with two recorded runs of two items each, whose prompt was edited afterwards."""
    file = write_workflow(f"""
        ask:
          type: llm
          config: {{base_url: {model_server.get_base_url()}, model: m, prompt: "Describe {{{{ $json.name }}}}"}}
        publish:
          type: http
          config: {{method: POST, url: {model_server.url}/posts, json: =$json}}
    """)
    model_server.respond = lambda body: get_last_text(body).upper()
    for names in ("ab", "cd"):
        await project.run(file, input=[{"name": name} for name in names])
    file.write_text(file.read_text().replace("Describe", "Praise"))
    model_server.requests.clear()
    return file


async def test_replay_without_live_calls_no_model(project, file, model_server):
    edited = await project.replay(file, runs=2)
    draft = (
        file.read_text().replace("Praise", "Describe").replace("model: m", "model: m, into: text")
    )
    same_request = await project.replay(file, runs=2, draft=draft)

    assert [len(run.unsent_reads) for run in edited.runs] == [2, 2]
    assert same_request.runs[0].writes[0].request["json"] == {"name": "c", "text": "DESCRIBE C"}
    assert model_server.requests == []


def test_calls_are_counted_and_need_a_confirmation(dejarun, file, model_server):
    printed = dejarun(*REPLAY, status=3)
    report = dejarun(*REPLAY, "--json", status=3)

    assert "4 model calls for 2 runs" in printed
    assert "--live ask --yes" in printed
    assert report["confirmation"]["calls"] == 4
    assert model_server.requests == []


def test_answers_are_shown_side_by_side(dejarun, file, model_server):
    model_server.script.append(Answer("PRAISE C", input_tokens=12, output_tokens=7))

    printed = dejarun(*REPLAY, "--yes")

    rows = [[cell.strip() for cell in line.split(" | ")] for line in printed.splitlines()]
    assert ["DESCRIBE C", "PRAISE C"] in rows
    assert ["old: 10 input and 5 output tokens", "new: 12 input and 7 output tokens"] in rows
    assert 'publish would send {"method": "POST"' in printed
    assert "4 model calls, 42 input and 22 output tokens" in printed
    assert [request.path for request in model_server.requests] == ["/v1/chat/completions"] * 4


async def test_rejected_answer_breaks_the_run_and_is_counted(project, file, model_server):
    model_server.script.append(Answer("PRAI", outcome="truncated"))

    [result] = (await project.replay(file, live=["ask"])).runs

    failed, passed = result.to_json()["answers"]
    assert (result.verdict, result.usage.calls) == ("broken", 2)
    assert (failed["old"]["answer"], failed["new"]) == ("DESCRIBE C", None)
    assert "truncated" in failed["error"]
    assert passed["new"]["answer"] == "PRAISE D"


def test_show_has_the_usage_of_a_run_and_a_step(dejarun, file):
    expected = {"calls": 2, "input_tokens": 20, "output_tokens": 10}

    assert "usage: 2 model calls, 20 input and 10 output tokens" in dejarun("show", "last")
    assert dejarun("show", "last", "ask", "--json")["usage"] == expected
