"""`dejarun import` for n8n workflows: formats, files and refusals."""

import json
import tomllib

import pytest

from dejarun import UsageError
from dejarun_n8n.documents import read_workflows
from dejarun_n8n.workflow_files import import_workflow, import_workflows
from tests.support.n8n_workflows import make_node, make_workflow

WORKFLOW = make_workflow({"Find page": make_node("notion")}, "Start>Find page", id="w1")


def make_authenticated_workflow(name, host):
    parameters = {
        "url": f"https://{host}/a",
        "authentication": "genericCredentialType",
        "genericAuthType": "httpBearerAuth",
    }
    credentials = {"httpBearerAuth": {"id": "1", "name": 'Shop "live"'}}
    node = make_node("httpRequest", 4.2, parameters, credentials=credentials)
    return make_workflow({"Get": node}, "Start>Get", name=name)


def test_import_reports_json_and_overwrites_nothing(dejarun, project_directory):
    (project_directory / "in.json").write_text(json.dumps(WORKFLOW), encoding="utf-8-sig")
    result = dejarun("import", "in.json", "-o", "flows/pages.flow.yaml", "--json")
    [problem] = result.pop("problems")
    assert result == {
        "file": "flows/pages.flow.yaml",
        "run": None,
        "nodes": {"Start": "start", "Find page": "find_page"},
        "opaque": ["Find page"],
    }
    file = project_directory / result["file"]
    assert file.read_text().splitlines()[problem["line"] - 1] == "  find_page:"
    file.write_text(edited := file.read_text() + "# edited\n")
    assert "overwrites nothing" in dejarun("import", "in.json", status=2)
    assert file.read_text() == edited


def test_import_reads_standard_input(dejarun):
    output = dejarun("import", "-", input=json.dumps(WORKFLOW))
    assert "Wrote sample.flow.yaml: 2 nodes, 1 opaque." in output


@pytest.mark.parametrize(
    "document",
    [
        [WORKFLOW],
        {"data": WORKFLOW},
        {"data": [WORKFLOW], "nextCursor": None},
        {
            "workflow": {
                "name": "Sample",
                "nodes": [{"id": 1}],
                "workflow": WORKFLOW | {"name": None},
            }
        },
    ],
)
def test_wrappers_are_removed(document):
    assert read_workflows(json.dumps(document).encode(), "in.json") == [WORKFLOW]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_workflow(encoding):
    data = json.dumps(WORKFLOW, indent=2).replace("\n", "\r\n").encode(encoding)
    assert read_workflows(data, "in.json") == [WORKFLOW]


def nest_value(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a dejarun export, an n8n workflow"),
        (b'{"name": 1}', "not a dejarun export, an n8n workflow"),
        (json.dumps(WORKFLOW).encode()[:-30], "ends too early"),
        (b'{\n"nodes": [,]}', "in.json:2:11"),
        (json.dumps(WORKFLOW).encode("utf-16")[:-1], "UTF-16 text is damaged"),
        (b"[" * 100_000, "nested too deeply"),
        ({"nodes": []}, "no nodes"),
        ({"nodes": [{"name": "A"}]}, r"`nodes\[0\].type` must be a string"),
        (WORKFLOW | {"nodes": WORKFLOW["nodes"] * 2}, "repeats the name"),
        (WORKFLOW | {"connections": {"Start": {"main": [3]}}}, r"connections.Start.main\[0\]"),
        (make_workflow({"A": make_node("x", 1, nest_value(60))}), "50 levels"),
        ({"nodes": [{}] * 2001}, "2,000 nodes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_invalid_file_is_refused(project, content, message):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    with pytest.raises(UsageError, match=message):
        import_workflows(project, read_workflows(data, "in.json"))
    assert project.list_workflow_files() == []


async def test_existing_output_file_is_refused(project):
    (file := project.root / "mine.flow.yaml").write_text("mine")
    with pytest.raises(UsageError, match="already exists"):
        import_workflow(project, WORKFLOW, file)
    assert file.read_text() == "mine"


async def test_workflows_with_one_name_get_distinct_files_and_names(project):
    files = [import_workflow(project, WORKFLOW | {"id": id}).file.name for id in "ab"]
    assert files == ["sample.flow.yaml", "sample-2.flow.yaml"]
    assert [p for p in await project.check() if p.severity == "error"] == []


async def test_workflows_of_one_file_refer_to_each_other(project):
    call = make_node("executeWorkflow", 1, {"workflowId": "child"})
    settings = {"errorWorkflow": "child", "timezone": "Europe/Berlin"}
    parent = make_workflow({"Call": call}, "Start>Call", name="Parent", settings=settings)
    child = make_workflow({}, "Start>A", name="Child", id="child")
    imported, _ = import_workflows(project, [parent, child])
    loaded = await project.load(imported.file)
    assert (loaded.on_failure, loaded.by_id["call"].callee) == ("child.flow.yaml",) * 2
    assert loaded.timezone == "Europe/Berlin"


async def test_credentials_are_appended_and_reused(project):
    project.settings.file.write_text(original := "# mine\n[variables]\na = 1")
    for name, host in [("a", "shop.example"), ("b", "shop.example"), ("c", "other.example")]:
        import_workflow(project, make_authenticated_workflow(name, host))
    text = project.settings.file.read_text()
    assert text.startswith(original)
    assert tomllib.loads(text)["credentials"] == {
        "shop_live": {"type": "bearer", "env": "N8N_SHOP_LIVE", "hosts": ["shop.example"]},
        "shop_live_2": {"type": "bearer", "env": "N8N_SHOP_LIVE_2", "hosts": ["other.example"]},
    }
