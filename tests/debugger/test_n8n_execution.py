"""The recorded debugger on an imported n8n execution."""

from tests.n8n.execution_builder import build_loop_failure
from tests.n8n.test_execution_steps import build_separate_runs


def import_execution(dejarun, project_directory, builder):
    report = dejarun("import", "-", "--json", input=builder.encode_json().decode())
    return project_directory / report["file"]


def test_stepping_back_from_the_failure_reaches_its_cause(debugger, dejarun, project_directory):
    file = import_execution(dejarun, project_directory, build_loop_failure())

    assert debugger.start_session(file, run="last")[:2] == ("exception", "publish")
    assert debugger.continue_to_stop("stepBack")[1:] == ("title", "loop · iteration 2 of 4")
    assert debugger.evaluate_expression("$('Topics').item.json.topic.title") == '"Clock"'


def test_a_breakpoint_stops_at_each_run_of_a_node(debugger, dejarun, project_directory):
    file = import_execution(dejarun, project_directory, build_separate_runs())

    debugger.start_session(file, "  label:", run="last")
    first = debugger.evaluate_expression("$json.count")
    debugger.continue_to_stop()

    assert (first, debugger.evaluate_expression("$json.count")) == ("2", "1")
