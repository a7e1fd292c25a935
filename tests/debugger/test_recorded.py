import json

import pytest

from tests.debugger.conftest import RequestFailed
from tests.support.runs import edit_file


@pytest.fixture
def failed(dejarun, blog):
    topics = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}, {"id": 3}]
    dejarun("run", blog, "--input", "-", input=json.dumps(topics), status=1)
    return blog


def test_walking_backwards_executes_nothing(debugger, dejarun, failed, http_server):
    before = dejarun("events")
    assert debugger.start_session(failed, run="last") == (
        "exception",
        "title",
        "each · iteration 2 of 3",
    )
    assert debugger.continue_to_stop("stepBack")[1:] == ("publish", "each · iteration 1 of 3")
    assert debugger.get_values("Config")["json"] == '"#b"'
    debugger.set_breakpoints(failed, {"at": "title:", "condition": "$json.id === 1"})
    assert debugger.continue_to_stop("reverseContinue") == (
        "breakpoint",
        "title",
        "each · iteration 0 of 3",
    )
    assert debugger.get_values("Output", "main", "0", "json")["title"] == '"#a"'
    assert debugger.evaluate_expression("$json.name + $loop.index") == '"a0"'
    assert debugger.continue_to_stop("reverseContinue")[1].startswith("start")
    assert (http_server.posted, dejarun("events")) == (["#a", "#b"], before)


def test_it_shows_the_text_that_really_ran(debugger, failed):
    result = failed.read_text()
    edit_file(failed, "nodes:\n  start", "# moved down\nnodes:\n  start")
    debugger.start_session(failed, run="last-failed")
    frame = debugger.list_frames()[0]
    assert (
        debugger.send_request("source", sourceReference=frame["source"]["sourceReference"])[
            "content"
        ]
        == result
    )
    assert result.splitlines()[frame["line"] - 1].strip() == "title:"


def test_breakpoint_in_nvim_dap_source_buffer_binds_to_recorded_text(debugger, failed):
    edit_file(failed, "nodes:\n  start", "#\n" * 50 + "nodes:\n  start")
    debugger.start_session(failed, run="last-failed")
    frame = debugger.list_frames()[0]
    uri = f"dap-src://7/{frame['source']['sourceReference']}/{failed}"
    response = debugger.send_request(
        "setBreakpoints", source={"path": uri}, breakpoints=[{"line": frame["line"]}]
    )
    assert [(each["verified"], each["line"]) for each in response["breakpoints"]] == [
        (True, frame["line"])
    ]
    assert debugger.continue_to_stop("reverseContinue")[:2] == ("breakpoint", "title")


def test_unknown_console_command_lists_the_commands(debugger, failed):
    debugger.start_session(failed, run="last")
    with pytest.raises(RequestFailed, match=r"(?s)no command `.usage`.*\.retry.*\.item N"):
        debugger.evaluate_expression(".usage")


def test_a_record_cannot_be_changed(debugger, failed):
    debugger.start_session(failed, run="last")
    with pytest.raises(RequestFailed, match="cannot be changed"):
        debugger.evaluate_expression(".skip")
    with pytest.raises(RequestFailed, match="cannot be changed"):
        scope = debugger.find_reference("Variables")
        debugger.send_request("setVariable", variablesReference=scope, name="prefix", value="1")
