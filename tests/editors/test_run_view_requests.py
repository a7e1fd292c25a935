"""The `dejarun/runView/*` requests on the real language server."""

import base64

import pytest

from dejarun import Item
from dejarun.nodes import Attachment
from tests.editors import incident
from tests.editors import run_view_workflows as workflows
from tests.editors.editor import ABILITIES, Editor
from tests.support.lsp_client import LspError


@pytest.fixture(scope="module")
def editor():
    with Editor(abilities=ABILITIES | {"runView": True}) as started:
        yield started
        assert "Traceback" not in started.read_stderr()


@pytest.fixture
def open_run(editor, project_directory):
    def run_and_open(nodes, items):
        file = workflows.write_workflow(project_directory, "job", nodes)
        workflows.run_workflow(file, items)
        editor.received.clear()
        return editor.open(file)

    return run_and_open


def send_request(buffer, name, **params):
    return buffer.editor.send_request(f"dejarun/runView/{name}", {"uri": buffer.uri, **params})


def list_paths(page):
    return [row["path"] for row in page["rows"]]


CITY_NODE = workflows.make_set_node(city="$json.address.city") | {"on_error": "continue"}


def test_nested_loops_select_iterations_and_mark_handled_failures(open_run):
    inner = {"type": "loop", "nodes": {"city": CITY_NODE}}
    outer = {"type": "loop", "config": {"batch": 5}, "nodes": {"inner": inner}}
    buffer = open_run({"outer": outer}, workflows.list_customers(15))

    loop = send_request(buffer, "graph")["nodes"][1]
    assert loop["iterations"] == {
        "selected": 0,
        "count": 3,
        "startedCount": 3,
        "failedRanges": [[0, 0], [2, 2]],
    }
    assert loop["edges"] == [{"source": "start", "port": "main", "itemCount": 15}]
    assert loop["children"][0]["children"][0]["step"] == "outer/0/inner/3/city"

    loop = send_request(buffer, "graph", selectedSteps=["outer/1/inner/99/city"])["nodes"][1]
    [inner_loop] = loop["children"]
    assert inner_loop["iterations"] == {
        "selected": 4,
        "count": 5,
        "startedCount": 5,
        "failedRanges": [],
    }
    assert inner_loop["edges"] == [{"source": None, "port": "main", "itemCount": 5}]


@pytest.mark.parametrize("port", [None, "main"])
def test_all_failed_items_come_first(open_run, port):
    buffer = open_run({"city": CITY_NODE}, workflows.list_customers(1000))

    page = send_request(buffer, "rows", step="city", port=port, offset=141, limit=4)

    assert page["failedCount"] == 143
    assert list_paths(page) == [[990], [997], [0], [1]]
    assert [bool(row["error"]) for row in page["rows"]] == [True, True, False, False]
    assert send_request(buffer, "findRow", step="city", port=port, path=[0]) == 143


def test_search_tree_rows_and_expressions(open_run):
    items = [{"id": 2**63 + 1, "a b": [1, {"c": 'Say "Größe"'}]}, {"id": 1}]
    buffer = open_run({}, items)
    source = {"step": "start", "port": "main"}

    page = send_request(buffer, "rows", **source, query='say "GRÖSSE')
    assert (page["matchCount"], page["columns"]) == (1, ["id", "a b"])
    assert page["rows"][0]["cells"][0] == {"text": "9223372036854775809", "kind": "number"}

    expanded_paths = [[0], [0, "a b"]]
    page = send_request(
        buffer, "rows", **source, layout="tree", expandedPaths=expanded_paths, offset=2
    )
    assert page["rowCount"] == 6
    assert list_paths(page) == [[0, "a b"], [0, "a b", 0], [0, "a b", 1], [1]]

    page = send_request(
        buffer, "rows", **source, layout="tree", expandedPaths=expanded_paths, offset=5
    )
    assert list_paths(page) == [[1]]

    path = [0, "a b", 1, "c"]
    assert send_request(buffer, "expression", step="start", path=path) == '$json["a b"][1].c'
    expected = """$('start').item.json["a b"][1].c"""
    assert send_request(buffer, "expression", **source, path=path) == expected
    with pytest.raises(LspError, match="There is no item 7 among 2 items"):
        send_request(buffer, "value", **source, path=[7])


def test_previews_a_binary_image(open_run):

    buffer = open_run({}, [Item({}, {"data": Attachment(workflows.PNG, file_name="dot.png")})])
    cell = {"step": "start", "path": [0, "$binary", "data"]}

    image = send_request(buffer, "value", **cell)["image"]

    assert image == "data:image/png;base64," + base64.b64encode(workflows.PNG).decode()
    assert send_request(buffer, "expression", **cell) == "$binary.data"


def test_a_rerun_is_summarized_by_field(editor, open_run):
    node = workflows.make_set_node(tags="[1, 2]", old="1")
    buffer = open_run({"edit": node}, workflows.list_customers(10))
    buffer.replace("[1, 2]", "$json.id < 7 ? [3, 4] : [1, 2]").replace('"old"', '"new"')

    buffer.execute_command("rerun", step="edit")

    result = editor.wait_for_message("dejarun/runView/show")["result"]
    assert result["verdict"] == "changed"
    assert [group["summary"] for group in result["groups"]] == [
        "`tags[]` changed in 7 of 10 items",
        "`old` removed in 10 of 10 items",
        "`new` added in 10 of 10 items",
    ]
    values = [send_request(buffer, "value", **g["examples"][1]["link"]) for g in result["groups"]]
    assert [value["text"] for value in values] == ["3", "1", "1"]


def test_config_variables_and_an_iteration_that_did_not_start(own_blog, http_server):
    page = send_request(own_blog, "rows", step="each/1/publish", section="config")
    assert page["rows"][0]["cells"][-1]["text"] == '{title: "Ports", author: "Ben"}'
    cell = {"step": "topics", "section": "variables", "path": [0, "site"]}
    assert send_request(own_blog, "value", **cell)["text"] == http_server.url
    assert send_request(own_blog, "expression", **cell) == "$vars.site"

    loop = send_request(own_blog, "graph", selectedSteps=["each/4/title"])["nodes"][2]
    assert (loop["iterations"]["startedCount"], loop["iterations"]["count"]) == (4, 5)
    assert [(n["step"], n["status"]) for n in loop["children"]] == [
        ("each/4/title", "not reached"),
        ("each/4/publish", "not reached"),
    ]


def test_a_replay_is_summarized_by_field_and_sends_nothing(editor, own_blog, http_server):
    request_count = len(http_server.requests)
    editor.received.clear()
    own_blog.replace(incident.BROKEN, f"{incident.MENDED}.toUpperCase()")

    [replayed_run] = own_blog.execute_command("replay")["runs"]

    result = editor.wait_for_message("dejarun/runView/show")["result"]
    assert result["verdict"] == replayed_run["verdict"] == "fixed"
    changed, added = result["groups"]
    assert changed["summary"] == "`each/publish`: `json.title` changed in 3 writes"
    assert added["summary"] == "`each/publish`: 2 writes added"
    [example] = changed["examples"]
    assert (example["before"], example["after"]) == ('"Loops"', '"LOOPS"')
    assert example["link"]["step"] == "each/0/publish"
    assert len(http_server.requests) == request_count
