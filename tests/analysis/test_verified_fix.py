"""Fixes that are derived from a schema change, and verified by replays."""

import json
import subprocess

import pytest

from dejarun.fixes import find_verified_fix
from tests.support.runs import resume_run


def format_set_node(expression):
    return f"it:\n  type: set\n  config:\n    keep: false\n    fields:\n      v: ={{{{ {expression} }}}}\n"


async def fail_after_good_run(project, file, good_item, bad_item):
    assert (await project.run(file, [good_item])).status == "completed"
    result = await project.run(file, [bad_item])
    assert result.status == "failed"
    return result.run


@pytest.mark.parametrize(
    ("expression", "good_item", "bad_item", "expected"),
    [
        ("$json.topic.name.trim()", {"topic": {"name": "a"}}, {"topic": {"title": " b"}}, "b"),
        ("$json.topic.name", {"topic": {"name": "a"}, "author": "x"}, {"topic": {"title": "b"}, "author": {"name": "y"}}, "b"),
        ("$json.user_id", {"user_id": 1, "n": 1}, {"user": {"id": 2}, "n": 1, "page": 3}, 2),
        ("$json.user.city", {"user": {"city": "a"}}, {"customer": {"city": "b"}}, "b"),
        ("$json.address.city", {"address": {"city": "a"}}, {"city": "b", "zip": "1"}, "b"),
        ("$json.email", {"email": "a"}, {"data": {"email": "b", "name": "c"}}, "b"),
        ("$json['e-mail']", {"e-mail": "a"}, {"E Mail": "b", "note": "c"}, "b"),
        ("$json.first_name + $json.last_name", {"first_name": "a", "last_name": "b"}, {"firstName": "c", "lastName": "d"}, "cd"),
        ("$json.rows.map(r => r.sku.trim())", {"rows": [{"sku": "a"}]}, {"rows": [{"code": "b"}]}, ["b"]),
        ("$json.tags.map(t => t.toLowerCase())", {"tags": ["A,B"]}, {"tags": "C, D"}, ["c", "d"]),
        ("$json.tags.map(t => t)", {"tags": ["a"]}, {"tags": '["b"]'}, ["b"]),
        ("$json.ids.map(n => n + 1)", {"ids": [1]}, {"ids": 2}, [3]),
        ("$json.tags.toUpperCase()", {"tags": "a"}, {"tags": ["b", "c"]}, "B, C"),
        ("$json.id.trim()", {"id": "1"}, {"id": 2}, "2"),
        ("$json.total.toFixed(1)", {"total": 1}, {"total": "2.5"}, "2.5"),
        ("$json.author.trim()", {"author": "a"}, {"author": {"name": "b", "role": "c"}}, "b"),
        ("$('start').item.json.old.trim()", {"old": "a"}, {"new": "b"}, "b"),
    ],
)  # fmt: skip
async def test_a_schema_change_gets_a_fix_with_which_the_run_completes(
    project, write_workflow, expression, good_item, bad_item, expected
):
    file = write_workflow(format_set_node(expression))
    run = await fail_after_good_run(project, file, good_item, bad_item)
    search = await find_verified_fix(project, run)
    assert search.fix, search.reason
    assert search.fix.verdicts == {"fixed": 1, "same": 1}
    search.fix.write_file()
    assert (await resume_run(project, run)).output[0].json == {"v": expected}


@pytest.mark.parametrize(
    "node",
    [
        "it: {type: set, config: {fields: {v: '={{ $json.a.map(x => x) }}'}}}",
        'it: {type: set, config: {fields: {v: "Got {{ $json.a.map(x => x) }}"}}}',
        "it:\n  type: code\n  config:\n    source: |\n      // a\n      return items.map(i => ({v: i.json.a.map(x => x)}))\n",
    ],
)  # fmt: skip
async def test_each_scalar_style_stays_valid(project, write_workflow, node):
    run = await fail_after_good_run(project, write_workflow(node), {"a": [1]}, {"a": "b;c"})
    assert (await find_verified_fix(project, run)).fix.verdicts == {"fixed": 1, "same": 1}


@pytest.mark.parametrize(
    ("expression", "good_item", "bad_item", "reason"),
    [
        ("$json.name.trim()", {"name": "a"}, {"title": "b", "slug": "c"}, "choose one by hand"),
        (
            "$json.topic.name",
            {"topic": {"name": "a"}},
            {"topic": {"title": "b"}, "owner": {"name": "c"}},
            "choose one by hand",
        ),
        (
            "$json.topic.name",
            {"topic": {"name": "a"}},
            {"topic": {}, "note": "b"},
            "No edit follows",
        ),
        ("$json.name.trim()", {"name": "a"}, {"count": 1}, "No edit follows"),
        ("$json.n.toFixed(1)", {"n": 1}, {"n": "none"}, "No candidate edit"),
    ],
)
async def test_an_ambiguous_or_failing_edit_is_not_offered(
    project, write_workflow, expression, good_item, bad_item, reason
):
    file = write_workflow(format_set_node(expression))
    run = await fail_after_good_run(project, file, good_item, bad_item)
    search = await find_verified_fix(project, run)
    assert (search.fix, reason in search.reason) == (None, True), search.reason


async def test_an_edit_that_changes_a_good_run_is_not_offered(project, write_workflow):
    file = write_workflow(format_set_node("$json.id?.trim() ?? 'none'"))
    await project.run(file, [{"id": None}])
    run = await fail_after_good_run(project, file, {"id": "a"}, {"id": 1})
    assert "changes no good run" in (await find_verified_fix(project, run)).reason


def test_the_command_fixes_hidden_failures_and_sends_nothing(
    dejarun, write_workflow, http_server, project_directory
):
    file = write_workflow(f"""
        each:
          type: loop
          nodes:
            title: {{type: set, config: {{fields: {{title: '={{{{ $json.name.trim() }}}}'}}}}}}
            tags: {{type: set, config: {{fields: {{tags: '={{{{ $json.tags.map(t => t) }}}}'}}}}}}
            post: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.tags}}}}
    """)
    items = json.dumps([{"name": "a", "tags": ["x"]}, {"label": "b", "tags": "y,z"}])
    dejarun("run", file, "--input", "-", input=items, status=1)
    original_text = file.read_text()

    report = dejarun("fix", "last", "--json")
    assert (list(report), report["verdicts"]) == (["patch", "verdicts"], {"fixed": 1})
    assert (file.read_text(), http_server.posted) == (original_text, [["x"]])
    subprocess.run(
        ["git", "apply"], input=report["patch"], text=True, cwd=project_directory, check=True
    )
    patched_text = file.read_text()
    file.write_text(original_text)

    assert "Applied to main.flow.yaml" in dejarun("fix", "last", "--apply")
    assert file.read_text() == patched_text
    dejarun("resume", "last")
    assert http_server.posted == [["x"], ["y", "z"]]
    assert "has not failed" in dejarun("fix", "last", status=2)


@pytest.mark.parametrize(("working_suffix", "has_fix"), [("", True), (" + '!'", False)])
async def test_a_completed_run_that_the_file_already_breaks_must_get_its_recorded_result(
    project, write_workflow, working_suffix, has_fix
):
    expression = f"($json.name ?? $json.title{working_suffix}).trim()"
    file = write_workflow(format_set_node(expression))
    assert (await project.run(file, [{"name": "a"}, {"title": "b"}])).status == "completed"
    write_workflow(format_set_node("$json.name.trim()"))
    run = await fail_after_good_run(project, file, {"name": "c"}, {"title": "d"})

    search = await find_verified_fix(project, run)

    assert bool(search.fix) == has_fix, search.reason
