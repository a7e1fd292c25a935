import json
import subprocess
import threading

import pytest

from tests.debugger.conftest import RequestFailed
from tests.support.fake_http_server import Response
from tests.support.polling import wait_until
from tests.support.runs import edit_file
from tests.support.tools import DEJARUN

TOPICS = [{"id": 41 + n, "name": name} for n, name in enumerate("abcd")]
ONE_IS_BAD = [{"name": "a"}, {"nom": "b"}, {"name": "c"}]


def format_iteration_frame(iteration, of=4):
    return f"each · iteration {iteration} of {of}"


def test_any_line_of_a_node_binds_to_it_and_a_bad_breakpoint_says_why(debugger, blog):
    bad = {"at": "done:", "condition": "$json.("}
    bound = debugger.set_breakpoints(blog, "$vars.prefix", "variables:", bad)
    assert [(each["verified"], each["line"]) for each in bound[:2]] == [(True, 7), (False, 1)]
    assert "syntax error" in bound[2]["message"]


def test_continuing_executes_the_step_and_stops_in_the_next_iteration(debugger, blog, http_server):
    assert debugger.start_session(blog, "publish:", input=TOPICS) == (
        "breakpoint",
        "publish",
        format_iteration_frame(0),
    )
    assert http_server.posted == []
    assert debugger.continue_to_stop() == ("breakpoint", "publish", format_iteration_frame(1))
    assert http_server.posted == ["#a"]
    debugger.set_breakpoints(blog, "done:")
    assert debugger.continue_to_stop() == ("breakpoint", "done · item 0 of 4")
    assert (debugger.continue_to_stop(), len(http_server.posted)) == (0, 4)


def test_conditions_hit_counts_and_log_points(debugger, blog):
    condition = {"at": "title:", "condition": "$json.id === 42"}
    count = {"at": "tagged:", "hitCondition": "3"}
    log = {"at": "publish:", "logMessage": "sending {$json.title}"}
    assert debugger.start_session(blog, condition, count, log, input=TOPICS)[1:] == (
        "title",
        format_iteration_frame(1),
    )
    assert debugger.continue_to_stop()[1:] == ("tagged", format_iteration_frame(2))
    assert debugger.continue_to_stop() == 0
    assert "sending #a\nsending #b\nsending #c\nsending #d\n" in debugger.console


def test_stepping_over_into_and_out_of_loops_and_calls(debugger, blog):
    assert debugger.start_session(blog, input=TOPICS[:2], stopOnEntry=True)[0] == "entry"
    assert debugger.continue_to_stop("next")[1:] == ("each",)
    assert debugger.continue_to_stop("stepIn")[1:] == ("title", format_iteration_frame(0, 2))
    assert debugger.continue_to_stop("next")[1] == "tagged"
    assert debugger.continue_to_stop("stepIn")[1:] == (
        "start",
        "tagged",
        format_iteration_frame(0, 2),
    )
    assert debugger.list_frames()[0]["source"]["path"].endswith("tagging.flow.yaml")
    assert debugger.continue_to_stop("stepOut")[1:] == ("publish", format_iteration_frame(0, 2))
    assert debugger.continue_to_stop("next")[1:] == ("title", format_iteration_frame(1, 2))
    assert debugger.continue_to_stop("stepOut")[1:] == ("done · item 0 of 2",)


def test_scopes_are_paged_and_the_console_changes_nothing(debugger, blog, http_server):
    many = [{"id": n, "name": "a"} for n in range(5000)]
    debugger.start_session(blog, "publish:", input=many, vars={"prefix": "!"})
    assert debugger.get_values("Input", "$json")["title"] == '"!a"'
    assert debugger.get_values("Config")["json"] == '"!a"'
    page = debugger.get_values("Earlier outputs", "start", filter="indexed", start=4000, count=2)
    assert list(page) == ["4000", "4001"]
    assert debugger.evaluate_expression("$json.title = $vars.prefix = 'x'") == '"x"'
    assert (
        debugger.evaluate_expression("$json.title + $vars.prefix + $('start').item.json.id")
        == '"!a!0"'
    )
    with pytest.raises(RequestFailed, match="did you mean `title`"):
        debugger.evaluate_expression("$json.titel.length")
    debugger.continue_to_stop()
    assert http_server.posted == ["!a"]


def test_a_variable_can_be_set_and_the_record_says_so(debugger, dejarun, blog, http_server):
    debugger.start_session(blog, {"at": "title:", "hitCondition": "2"}, input=TOPICS[:2])
    scope = debugger.find_reference("Variables")
    debugger.send_request("setVariable", variablesReference=scope, name="prefix", value="'+'")
    assert (debugger.continue_to_stop(), http_server.posted) == (0, ["#a", "+b"])
    assert "prefix" in dejarun("show", "last")
    assert dejarun("rerun", blog, "each/1/title", "--json")["results"][0]["verdict"] == "same"


def test_stop_before_any_write(debugger, blog, http_server):
    assert debugger.start_session(blog, input=TOPICS[:1], switches=["write"])[:2] == (
        "write",
        "publish",
    )
    assert (debugger.get_values("About to send", "item 0")["json"], http_server.posted) == (
        '"#a"',
        [],
    )
    assert (debugger.continue_to_stop(), http_server.posted) == (0, ["#a"])


def test_a_failure_is_retried_with_the_edited_node(debugger, dejarun, blog, http_server):
    assert debugger.start_session(blog, input=ONE_IS_BAD) == (
        "exception",
        "title",
        format_iteration_frame(1, 3),
    )
    assert "`name` is missing" in debugger.send_request("exceptionInfo", threadId=1)["description"]
    edit_file(blog, "$json.name.trim()", "($json.name ?? $json.nom)")
    debugger.send_request("restartFrame", frameId=debugger.list_frames()[0]["id"])
    assert debugger.wait_for_stop()[1:] == ("tagged", format_iteration_frame(1, 3))
    assert (debugger.continue_to_stop(), http_server.posted) == (0, ["#a", "#b", "#c"])
    assert dejarun("show", "last", "each/1/title", "--attempt", "1", "--json")["status"] == "failed"


def test_a_failure_is_skipped(debugger, blog, http_server):
    debugger.start_session(blog, input=[{"title": "as it came"}])
    debugger.evaluate_expression(".skip")
    assert debugger.wait_for_stop()[1] == "tagged"
    assert (debugger.continue_to_stop(), http_server.posted) == (0, ["as it came"])


def test_a_failure_that_is_let_go_stops_no_enclosing_block(debugger, blog):
    assert debugger.start_session(blog, input=ONE_IS_BAD)[0] == "exception"
    assert debugger.continue_to_stop() == 1


def test_a_retry_sends_only_the_items_that_were_not_sent(debugger, write_workflow, http_server):
    http_server.routes["/"] = lambda _: Response(500 if len(http_server.requests) == 2 else 200, {})
    file = write_workflow(
        f"post: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.id}}}}"
    )
    assert debugger.start_session(file, input=TOPICS[:3]) == ("exception", "post · item 1 of 3")
    debugger.evaluate_expression(".retry")
    assert (debugger.wait_for_stop(), http_server.posted) == (0, [41, 42, 42, 43])


def test_attaching_to_a_running_run_and_closing_the_editor(debugger, dejarun, blog, http_server):
    may_answer = threading.Event()
    http_server.routes["/"] = lambda _: {"ok": may_answer.wait(60)}
    (blog.parent / "in.json").write_text(json.dumps(TOPICS))
    with subprocess.Popen([DEJARUN, "run", blog, "--input", "in.json"], cwd=blog.parent):
        wait_until(lambda: http_server.posted)
        dejarun("pause", "last")
        may_answer.set()
        assert debugger.start_session(blog, request="attach", run="last")[0] == "pause"
    debugger.set_breakpoints(blog, {"at": "publish:", "condition": "$json.id === 44"})
    assert debugger.continue_to_stop() == ("breakpoint", "publish", format_iteration_frame(3))

    debugger.close()

    assert dejarun("show", "last", "--json")["status"] == "paused"
    dejarun("continue", "last")
    assert http_server.posted == ["#a", "#b", "#c", "#d"]


def test_an_invalid_file_is_refused_at_launch(debugger, write_workflow):
    with pytest.raises(RequestFailed, match="did you mean `set`"):
        debugger.start_session(write_workflow("a: {type: sett}"))
