"""Replaying the files against the last runs."""

from dejarun import encode_json
from dejarun.analysis import check_against_runs
from tests.analysis.conftest import edit_file, make_topics

CHAIN = """
variables: {unit: cents}
nodes:
  start: {type: manual}
  one: {type: set, name: First, config: {fields: {a: "={{ $json.n + 1 }}"}}}
  two: {type: set, config: {fields: {b: "={{ $json.a * 2 }}"}}}
  unit: {type: set, config: {fields: {unit: "={{ $vars.unit }}"}}}
  named: {type: set, config: {fields: {c: "={{ $('two').item.json.b }}"}}}
"""


async def check_draft(project, **options):
    check = await check_against_runs(project, None, 10, **options)
    return check, [(problem.node, problem.code, problem.severity) for problem in check.problems]


async def test_a_change_that_breaks_a_later_node_is_an_error(project, write_workflow):
    file = write_workflow(CHAIN)
    await project.run(file, {"n": 1})
    check, problems = await check_draft(project)
    assert (check.ok, problems, check.replays) == (True, [], [])
    edit_file(file, "unit: cents", "unit: euros")
    check, problems = await check_draft(project, strict=True)
    assert (check.ok, problems) == (True, [("unit", "changed", "warning")])
    edit_file(file, "{a:", "{renamed:")
    check, problems = await check_draft(project)
    assert (check.ok, problems[0]) == (False, ("two", "broken", "error"))


async def test_strict_fails_on_wiring_removed_nodes_and_writes(
    project, write_workflow, http_server
):
    text = f"""
        large: {{type: if, config: {{condition: "={{{{ $json.total > 1000 }}}}"}}}}
        unused: {{type: set, from: start}}
        charge: {{type: http, from: large.false, config: {{method: POST, url: "{http_server.url}"}}}}
    """
    file = write_workflow(text)
    await project.run(file, {"total": 5})
    await project.run(file, {"total": 5000})
    write_workflow(text.replace("large.false", "large.true").replace("unused:", "#"))
    expected = {("charge", "changed-wiring"), ("charge", "changed-writes"), (None, "removed-node")}
    for strict, severity in ((False, "warning"), (True, "error")):
        check, problems = await check_draft(project, strict=strict)
        assert check.ok is not strict
        assert {(*each, severity) for each in expected} <= set(problems)


async def test_an_old_failure_at_an_unedited_node_is_only_a_warning(project, write_workflow):
    file = write_workflow(CHAIN)
    await project.run(file, {})
    edit_file(file, "* 2", "* 3")
    check, problems = await check_draft(project)
    assert (check.ok, problems[0]) == (True, ("one", "still-failing", "warning"))


async def test_a_broken_step_is_an_error_at_its_expression_with_no_data(project, titles):
    await project.run(titles, make_topics("private"))
    edit_file(titles, "topic.name", "topic.nme")
    check, _ = await check_draft(project)
    [problem] = check.problems
    assert (check.ok, problem.severity, problem.code) == (False, "error", "broken")
    line = titles.read_text().splitlines()[problem.line - 1]
    assert line[problem.column - 1 :].startswith("$json.topic.nme")
    assert b"private" not in encode_json(check.problems)


async def test_it_fails_when_there_is_no_run(project, titles):
    check, _ = await check_draft(project)
    assert (check.ok, [problem.code for problem in check.problems]) == (False, ["no-runs"])


async def test_a_changed_node_that_no_item_reached_is_reported_as_unchecked(
    project, write_workflow
):
    file = write_workflow("""
        none: {type: filter, config: {condition: "={{ false }}"}}
        end: {type: set, config: {fields: {a: 1}}}
    """)
    await project.run(file)
    edit_file(file, "a: 1", "a: 2")
    check, _ = await check_draft(project)
    assert [(p.node, p.code) for p in check.problems] == [("end", "not-checked")]


async def test_a_called_workflow_is_checked_against_its_callers_runs(project, write_workflow):
    other = write_workflow("add: {type: set, config: {fields: {n: '={{ $json.n + 1 }}'}}}", "other")
    file = write_workflow("add: {type: call, config: {workflow: other.flow.yaml}}")
    await project.run(file, {"n": 1})
    edit_file(other, "$json.n", "$json.m")
    check = await check_against_runs(project, [file], 5)
    assert [(p.file, p.code) for p in check.problems] == [("other.flow.yaml", "broken")]
