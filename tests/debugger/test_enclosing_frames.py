"""The input of an enclosing block in a recorded run is loaded when a request first needs it."""

import pytest


@pytest.fixture
def loop_frame_id(debugger, dejarun, blog):
    dejarun("run", blog, "--input", "-", input='[{"id": 7, "name": "a"}, {"id": 8}]', status=1)
    debugger.start_session(blog, run="last")
    return debugger.list_frames()[1]["id"]


def test_an_expression_reads_the_input_of_a_loop(debugger, loop_frame_id):
    response = debugger.send_request(
        "evaluate", expression="$json.id", context="watch", frameId=loop_frame_id
    )
    assert response["result"] == "7"


def test_the_input_scope_lists_the_items_of_a_loop(debugger, loop_frame_id):
    scopes = debugger.send_request("scopes", frameId=loop_frame_id)["scopes"]
    reference = next(scope["variablesReference"] for scope in scopes if scope["name"] == "Input")
    variables = debugger.send_request("variables", variablesReference=reference)["variables"]
    assert {each["name"]: each.get("indexedVariables") for each in variables}["items"] == 2
