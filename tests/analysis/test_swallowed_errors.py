"""The errors that `expressions: n8n` swallows are recorded, and lead to a failure's cause."""

import json

import pytest

from dejarun.analysis import find_failure_cause
from dejarun.fixes import find_verified_fix
from tests.support.fake_http_server import Response
from tests.support.n8n_mode import format_set_node, format_workflow
from tests.support.runs import get_step_warnings, run_to_failure, run_to_output

TOPICS = [{"topic": {"name": " a "}}, {"topic": {"name": "b"}}, {"topic": {"title": "secret"}}]


@pytest.fixture
def file(write_workflow, http_server):
    """A workflow whose request is rejected for the last of `TOPICS`."""
    http_server.routes["/a"] = http_server.routes["/b"] = {}
    http_server.routes["/"] = Response(status=422)
    nodes = f"""
        each:
          type: loop
          config: {{batch: 2}}
          nodes:
            title:
              type: set
              config:
                fields:
                  title: ={{{{ $json.topic.name.trim() }}}}
        publish:
          type: http
          config: {{method: POST, url: "={http_server.url}/{{{{ $json.title }}}}"}}
    """
    return write_workflow(format_workflow(nodes))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("={{ $json.a.b ?? 1 }}", "`a` is missing in item 0"),
        ("=a {{ $json.nme }}", "did you mean `name`"),
        ("={{ 'a' + $json.b }}", "`b` is missing"),
        ("={{ $json.name.reverse2() }}", "has no method `reverse2`"),
        ("={{ [1].first() + JSON.parse('{') }}", "SyntaxError"),
        ("={{ Buffer.from('a') }}", "`Buffer` is not defined in n8n's expressions"),
        ("=a {{ $json }}", "[object Object]"),
        ("={{ $now.format('YYYY') }}", "Moment.js"),
        ("={{ $json.a?.b }}", None),
        ("={{ $json.a ?? null }}", None),
        ("={{ $json.a.isEmpty() }}", None),
    ],
)
async def test_the_warning_shows_the_hidden_cause(project, write_workflow, template, message):
    file = write_workflow(format_workflow(f"it: {format_set_node(template)}"))
    await run_to_output(project, file, [{"name": "a"}] * 2)

    warnings = await get_step_warnings(project, "it")
    assert [message in text and "`fields.value`" in text for text in warnings] == [True] * bool(
        message
    ), warnings


async def test_the_cause_is_found_upstream_of_the_failure(project, file):
    assert (await run_to_failure(project, file, TOPICS)).step == "publish"

    cause = await find_failure_cause(project, "last")

    error = cause.error
    assert (error.step, error.item, error.details["key"]) == ("each/1/title", 0, "fields.title")
    line = file.read_text().split("\n")[error.line - 1]
    assert line[error.column - 1 :].startswith("$json.topic.name")
    assert "did you mean `topic.title`" in str(cause)


async def test_an_error_of_another_item_is_not_the_cause(project, file, http_server):
    http_server.routes["/"], http_server.routes["/b"] = {}, Response(status=500)
    await run_to_failure(project, file, TOPICS[::-1])

    assert "n8n hid" not in str(await find_failure_cause(project, "last"))


async def test_a_verified_fix_edits_the_node_that_swallowed_the_error(project, file):
    await run_to_failure(project, file, TOPICS)

    search = await find_verified_fix(project, "last")

    assert search.fix, search.reason
    assert "($json.topic.name ?? $json.topic.title).trim()" in search.fix.text


def test_show_lists_the_errors_of_a_step(dejarun, file, project_directory):
    (project_directory / "in.json").write_text(json.dumps(TOPICS))

    dejarun("run", file, "--input", "in.json", status=1)

    report = dejarun("show", "last", "each/1/title", "--json")
    assert report["swallowed_errors"][0]["kind"] == "missing-path"
