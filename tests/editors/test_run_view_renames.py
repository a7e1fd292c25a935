"""The run view addresses steps by their recorded ids, also after the draft renames a node."""

import pytest

from tests.editors.editor import ABILITIES, Editor, run_dejarun
from tests.support.demo_incident import FIXES, write_demo_workflow
from tests.support.fake_http_server import FakeHttpServer
from tests.support.polling import wait_until


@pytest.fixture(scope="module")
def buffer(tmp_path_factory):
    with FakeHttpServer() as server, Editor(abilities=ABILITIES | {"runView": True}) as editor:
        file = write_demo_workflow(tmp_path_factory.mktemp("renames"), server)
        assert run_dejarun("run", file).returncode == 1
        buffer = editor.open(file)
        buffer.replace(*FIXES["title"])
        buffer.replace("  each:\n", "  posts:\n")
        buffer.replace("      image:\n", "      picture:\n")
        yield buffer


def wait_for_result(buffer, title):
    def find_result():
        results = (each["result"] for each in buffer.editor.list_received("dejarun/runView/show"))
        return next((result for result in results if result["title"].startswith(title)), None)

    return wait_until(find_result)


def send_request(buffer, name, **params):
    return buffer.editor.send_request(f"dejarun/runView/{name}", {"uri": buffer.uri, **params})


def test_a_replay_links_to_the_recorded_address(buffer):
    buffer.click_lens(None, "Replay")
    [example] = wait_for_result(buffer, "Replay")["groups"][0]["examples"]
    assert (example["label"], example["link"]["step"]) == ("posts/3/tags", "each/3/tags")


def test_the_rerun_of_an_unreached_step_has_the_address_of_its_graph_node(buffer):
    buffer.replace(*FIXES["tags"])
    buffer.click_lens("tags", "Re-run")
    assert wait_for_result(buffer, "Re-run")["step"] == "each/3/tags"
    page = send_request(buffer, "rows", step="each/3/tags", port="main", isRerun=True)
    assert len(page["rows"]) == 1


def test_a_copied_expression_has_the_node_id_of_the_draft(buffer):
    run = send_request(buffer, "graph")["run"]
    params = {"run": run, "step": "each/3/image", "port": "main", "path": [0, "id"]}
    assert send_request(buffer, "expression", **params) == "$('picture').item.json.id"


def test_the_longest_lens_of_the_file_is_last(buffer):
    assert list(buffer.list_lenses())[-1].startswith("Showing")
