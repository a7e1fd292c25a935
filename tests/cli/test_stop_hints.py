"""The commands that are suggested after a stop can succeed."""

import re

from tests.support.fake_http_server import Response


def list_hints(output):
    return [hint.split() for hint in re.findall(r"^next: dejarun ([^#\n]*)", output, re.M)]


def test_hint_after_an_error_branch_retries_the_failed_step(dejarun, write_workflow, http_server):
    http_server.routes["/"] = Response(400)
    file = write_workflow(f"""
        ship: {{type: http, on_error: route, config: {{method: POST, url: '{http_server.url}/', json: a}}}}
        stop: {{type: fail, from: ship.error}}
    """)
    [hint] = list_hints(dejarun("run", file, status=1))
    http_server.routes.clear()
    assert "completed" in dejarun(*hint)


def test_fail_node_without_a_cause_suggests_no_resume(dejarun, write_workflow):
    output = dejarun("run", write_workflow("stop: {type: fail}"), status=1)
    assert [hint[0] for hint in list_hints(output)] == ["show"]
    assert "Not resumed" in dejarun("resume", "--like", "last", "--dry-run", status=1)


def test_rejection_is_not_reported_as_a_fault(dejarun, write_workflow):
    dejarun("run", write_workflow("ask: {type: approval}"), status=3)
    output = dejarun("reject", "last", status=1)
    assert "ask was not approved" in output
    assert "fix" not in output
    [hint] = list_hints(output)
    assert "waits for approval" in dejarun(*hint, status=3)
