"""The recorded debugger on an execution of a real n8n."""

from tests.n8n.recordings import FIXTURES_DIRECTORY


def test_stepping_back_from_a_failure_in_one_of_two_branches(debugger, dejarun, project_directory):
    report = dejarun("import", FIXTURES_DIRECTORY / "fail-first-branch.execution.json", "--json")

    stop = debugger.start_session(project_directory / report["file"], run="last")

    assert stop[:2] == ("exception", "create")
    assert debugger.continue_to_stop("stepBack")[1] == "first_only"
    assert debugger.evaluate_expression("$('Orders').item.json.id") == "3"
