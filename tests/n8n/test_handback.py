"""An edit of an imported workflow is shown as a value to paste into n8n, and is never guessed."""

import pytest

from dejarun_n8n.handback import list_edits
from dejarun_n8n.workflow_files import import_workflow
from tests.n8n.execution_builder import ExecutionBuilder, build_loop_failure

BROKEN, FIXED = "$json.topic.name.trim()", "($json.topic.name ?? $json.topic.title).trim()"
CONDITION = {
    "leftValue": "={{ $json.total }}",
    "rightValue": "={{ $json.limit }}",
    "operator": {"type": "number", "operation": "gt"},
}


@pytest.fixture
def edit(project):
    """Imports a workflow without an execution. Returns the edits for a replacement in its text."""
    builder = ExecutionBuilder()
    builder.add_set("Set Title", "Start", title="={{ $json.name }}")
    builder.add_code("Sum", "Set Title", "const n = 1;\nreturn [{json: {n}}];")
    builder.add_node("Old", "functionItem", 1, {"functionCode": "item.a = 2;\nreturn item;"}, "Sum")
    conditions = {"combinator": "and", "conditions": [CONDITION]}
    builder.add_node("Large?", "if", 2.2, {"conditions": conditions}, "Old")
    builder.add_post("Send", "Large?", "http://127.0.0.1:9/a", "={{ $json.body }}")
    builder.add_node("Lookup", "custom.crm", 1, {"query": "={{ $json.email }}"}, "Send")
    file = import_workflow(project, builder.document["workflowData"]).file

    async def list_draft_edits(old, new):
        text = file.read_text()
        assert old in text
        return list_edits(project, await project.load(file, text.replace(old, new, 1)))

    return list_draft_edits


@pytest.mark.parametrize(
    ("old", "new", "node", "parameter", "label", "value"),
    [
        (
            *("$json.name", "$json.title", "Set Title", "assignments.assignments[0].value"),
            *("Fields to Set > title", "={{ $json.title }}"),
        ),
        ("n = 1", "n = 5", "Sum", "jsCode", "JavaScript", "const n = 5;\nreturn [{json: {n}}];"),
        ("a = 2", "a = 3", "Old", "functionCode", "JavaScript Code", "item.a = 3;\nreturn item;"),
        (
            *("$json.limit", "$json.max", "Large?", "conditions.conditions[0].rightValue"),
            *("Conditions > #1 > right value", "={{ $json.max }}"),
        ),
        (":9/a", ":9/b", "Send", "url", "URL", "http://127.0.0.1:9/b"),
        (
            *("$json.body", "$('set_title').item.json", "Send", "jsonBody", "JSON"),
            '={{ $("Set Title").item.json }}',
        ),
        ("$json.email", "$json.mail", "Lookup", "query", None, "={{ $json.mail }}"),
    ],
)
async def test_edit_names_its_parameter(edit, old, new, node, parameter, label, value):
    (found,) = await edit(old, new)

    assert (found.node, found.parameter, found.label) == (node, parameter, label)
    assert (found.value, found.paste_text) == (value, value.removeprefix("="))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("transform($json)", "transform({})", "no parameter of n8n gives"),
        ("name: Sum\n", "name: Sum\n    save_as: sum\n", "`save_as` was added"),
        ("$json.name", "$loop.index", "`$loop`, which n8n lacks"),
    ],
)
async def test_edit_without_an_equivalent_has_no_value(edit, old, new, expected):
    (found,) = await edit(old, new)

    assert (found.parameter, found.paste_text) == (None, None)
    assert expected in found.heading


async def test_comments_are_no_edits(edit):
    assert await edit("nodes:\n", "# A comment.\nnodes:\n") == []


async def test_edits_are_compared_with_the_newest_version_in_n8n(project):
    file, _ = await build_loop_failure().import_into(project)
    draft = await project.load(file, file.read_text().replace(BROKEN, FIXED))

    async def import_version(id, code):
        builder = build_loop_failure("http://127.0.0.1:9/moved", id)
        (title,) = (node for node in builder.nodes if node["name"] == "Title")
        title["parameters"]["assignments"]["assignments"][0]["value"] = f"={{{{ {code} }}}}"
        await builder.import_into(project)
        return list_edits(project, draft)

    (conflict,) = await import_version("2", "$json.topic.name")
    assert "n8n's value has changed" in conflict.heading
    assert await import_version("3", FIXED) == []


def test_commands_report_the_edit_as_json(dejarun, project_directory):
    for id in ("1", "2"):
        report = dejarun(
            "import", "-", "--json", input=build_loop_failure(id=id).encode_json().decode()
        )
    file = report["file"]

    results = [
        dejarun("fix", "last", "--apply", "--json"),
        dejarun("rerun", file, "title", "--json"),
        dejarun("rerun", file, "title", "--all", "--json"),
        dejarun("replay", file, "--json"),
        dejarun("diff", report["run"], report["run"], "--json"),
    ]

    (edit,) = results[0]["n8n_edits"]
    assert edit["node"] == "Title" and "topic.title" in edit["paste"]
    assert edit["value"] in (project_directory / file).read_text()
    assert all(result["n8n_edits"] == [edit] for result in results)
