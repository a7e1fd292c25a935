"""Reads are recorded for each item, and a resume reuses those of finished items."""

import asyncio
import subprocess
import threading

import pytest
from msgspec.structs import replace

from dejarun import Project, UsageError
from dejarun.exports import export_run, import_run
from dejarun.exports.format import decode_export, encode_export
from dejarun.records.entries import pack_value
from dejarun.records.reads import ReadBatch
from dejarun.storage.payloads import compute_ref
from tests.support.fake_http_server import Response
from tests.support.runs import edit_file, get_json_values, resume_run
from tests.support.tools import DEJARUN

ITEMS = [{"id": "a"}, {"id": "b"}, {"id": "c"}]
FETCH = """
    fetch:
      type: http
      config:
        url: "%s/{{ $json.id }}"
"""
MODULE = """
export const effects = "reads";
export async function execute(input) {
  const response = await fetch("%s/" + input.id);
  if (!response.ok) throw new Error("status " + response.status);
  return await response.json();
}
"""


def list_paths(http_server):
    return [request.path for request in http_server.requests]


async def load_requests(record, step=None):
    return [await record.load_json(read.request) for read in await record.list_reads(step)]


@pytest.fixture(params=["http", "module"])
def reading_workflow(request, write_workflow, project_directory, http_server):
    if request.param == "http":
        return write_workflow(FETCH % http_server.url)
    (project_directory / "fetch.js").write_text(MODULE % http_server.url)
    return write_workflow("fetch: {type: ./fetch.js}")


async def test_resume_reuses_finished_items_across_attempts(project, reading_workflow, http_server):
    http_server.routes.update({"/b": Response(500, {}), "/c": Response(500, {})})
    run_id = (await project.run(reading_workflow, ITEMS)).run
    del http_server.routes["/b"]
    assert (await resume_run(project, run_id)).status == "failed"
    del http_server.routes["/c"]
    result = await resume_run(project, run_id)

    assert get_json_values(result.output) == [{"path": "/a"}, {"path": "/b"}, {"path": "/c"}]
    assert list_paths(http_server) == ["/a", "/b", "/b", "/c", "/c"]
    record = await project.record(run_id)
    reads = await record.list_reads()
    assert [(read.item, read.is_reused) for read in reads] == [(0, True), (1, True), (2, False)]
    assert [request["url"][-2:] for request in await load_requests(record)] == ["/a", "/b", "/c"]


async def test_failed_response_is_recorded(project, write_workflow, http_server):
    http_server.routes["/b"] = Response(503, {"reason": "overloaded"})
    result = await project.run(write_workflow(FETCH % http_server.url), ITEMS)

    record = await project.record(result.run)
    succeeded, failed = await record.list_reads(record.step("fetch"))
    assert (await record.load_json(succeeded.response))[0]["body"] == {"path": "/a"}
    assert (failed.response, failed.error.details["reply"]["status"]) == (None, 503)
    assert failed.error.to_node_error().message == result.error.message


async def test_unusable_response_is_not_reused(project, write_workflow, http_server):
    http_server.routes["/b"] = Response(200, b"{", {"Content-Type": "application/json"})
    result = await project.run(write_workflow(FETCH % http_server.url), ITEMS)
    http_server.routes.clear()

    assert (await resume_run(project, result.run)).status == "completed"
    assert list_paths(http_server) == ["/a", "/b", "/b", "/c"]


@pytest.mark.parametrize(
    ("option", "expected_paths"),
    [
        ("into: page", ["/b", "/c"]),
        ("response: text", ["/a", "/b", "/c"]),
        ("query: {v: 2}", ["/a?v=2", "/b?v=2", "/c?v=2"]),
    ],
)
async def test_edited_request_is_sent_again(
    project, write_workflow, http_server, option, expected_paths
):
    http_server.routes["/b"] = Response(500, {})
    file = write_workflow(FETCH % http_server.url)
    result = await project.run(file, ITEMS)
    http_server.routes.clear()
    edit_file(file, "url:", f"{option}\n      url:")

    assert (await resume_run(project, result.run)).status == "completed"
    assert list_paths(http_server)[2:] == expected_paths


async def test_resume_from_the_step_reads_everything(project, reading_workflow, http_server):
    http_server.routes["/b"] = Response(500, {})
    result = await project.run(reading_workflow, ITEMS)
    http_server.routes.clear()

    await resume_run(project, result.run, start="fetch")
    assert list_paths(http_server) == ["/a", "/b", "/a", "/b", "/c"]


async def test_only_the_successful_try_is_reused(project, reading_workflow, http_server):
    responses = iter([Response(503, {}), {"try": 2}])
    http_server.routes.update({"/a": lambda _: next(responses), "/b": Response(500, {})})
    text = reading_workflow.read_text().replace("{type: ./fetch.js}", "\n    type: ./fetch.js")
    reading_workflow.write_text(text + "\n    retry: {tries: 2, delay: 1ms}\n")
    result = await project.run(reading_workflow, ITEMS)
    del http_server.routes["/b"]

    assert (await resume_run(project, result.run)).output[0].json == {"try": 2}
    assert list_paths(http_server).count("/a") == 2


async def test_each_page_is_recorded_and_reused(project, write_workflow, http_server):
    def serve_page(request):
        return Response(
            200, [request.path], {} if "?" in request.path else {"Link": "<?p=2>; rel=next"}
        )

    http_server.routes.update({"/a": serve_page, "/b": Response(500, {})})
    file = write_workflow(FETCH % http_server.url + "        pages: {next: link}")
    result = await project.run(file, ITEMS[:2])
    http_server.routes["/b"] = serve_page
    result = await resume_run(project, result.run)

    expected_paths = ["/a", "/a?p=2", "/b", "/b?p=2"]
    assert [item["value"] for item in get_json_values(result.output)] == expected_paths
    assert list_paths(http_server) == ["/a", "/a?p=2", "/b", "/b", "/b?p=2"]
    requests = await load_requests(await project.record(result.run))
    assert [request["url"].removeprefix(http_server.url) for request in requests] == expected_paths


async def test_resume_after_sigkill_reuses_committed_items(
    project, project_directory, write_workflow, http_server
):
    is_killed = threading.Event()
    http_server.routes["/c"] = lambda _: {"killed": is_killed.wait(60)}
    file = write_workflow(FETCH % http_server.url)
    (project_directory / "items.json").write_text('[{"id": "a"}, {"id": "b"}, {"id": "c"}]')
    command = [DEJARUN, "run", file, "--input", "items.json"]
    with subprocess.Popen(command, cwd=project_directory) as process:
        try:
            async with asyncio.timeout(60):
                while "/c" not in list_paths(http_server) or await count_reads(project) < 2:
                    await asyncio.sleep(0.02)
        finally:
            process.kill()
    is_killed.set()

    result = await resume_run(project, (await project.record("last")).id)
    assert len(result.output) == 3
    assert list_paths(http_server) == ["/a", "/b", "/c", "/c"]


async def count_reads(project):
    runs = await project.runs()
    return len(await (await project.record(runs[0].id)).list_reads()) if runs else 0


async def test_export_contains_reads(project, reading_workflow, tmp_path_factory):
    result = await project.run(reading_workflow, ITEMS)
    _, data = await export_run(project, result.run)

    async with Project(tmp_path_factory.mktemp("importer")) as importer:
        await import_run(importer, data, "run.dejarun")
        imported, original = await importer.record(result.run), await project.record(result.run)
        assert await imported.list_reads() == await original.list_reads()
        assert len(await load_requests(imported)) == 3


async def test_export_with_an_invalid_read_index_is_rejected(project, reading_workflow):
    result = await project.run(reading_workflow, ITEMS)
    export = decode_export((await export_run(project, result.run))[1], "run.dejarun", 2**30)
    invalid_ref = compute_ref(pack_value(ReadBatch(None, [], {"item": [0]})))
    export.entries = [
        replace(entry, reads=invalid_ref) if getattr(entry, "reads", None) else entry
        for entry in export.entries
    ]

    with pytest.raises(UsageError, match="a read is missing"):
        await import_run(project, encode_export(export), "run.dejarun")
