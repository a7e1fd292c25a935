"""Bulk resume and its dry run, in the core and through the API."""

import asyncio
import json
import signal
import subprocess
import time
from subprocess import PIPE

import pytest

from dejarun import InvalidWorkflow, Project
from dejarun.incidents import BulkResume, list_resumable_runs, preview_bulk_resume
from tests.support.fake_http_server import DISCONNECT, Response
from tests.support.orders import (
    fix_orders_workflow,
    format_order_id,
    hold_charge,
    list_received_orders,
    run_orders,
    write_orders_workflow,
)
from tests.support.polling import wait_until
from tests.support.server import READ_TOKEN, Server
from tests.support.tools import DEJARUN

ORDER_IDS = [format_order_id(number) for number in range(12)]


@pytest.fixture
async def failed_runs(project, write_workflow, http_server):
    """The ids of 12 failed runs, oldest first. The workflow file is already fixed."""
    file = write_orders_workflow(write_workflow, http_server)
    runs = [(await run_orders(project, file, [number]))[0] for number in range(12)]
    fix_orders_workflow(file)
    return runs


async def resume_like(project, run, **options):
    return await BulkResume(project, await list_resumable_runs(project, run), **options).execute()


async def test_runs_are_resumed_oldest_first_within_the_rate(project, failed_runs, http_server):
    start_time = time.monotonic()
    report = await resume_like(project, failed_runs[5], interval_seconds=0.03)

    assert time.monotonic() - start_time >= 11 * 0.03
    assert [(each.run, each.status) for each in report.runs] == [
        (run, "completed") for run in failed_runs
    ]
    assert list_received_orders(http_server, "/charge") == ORDER_IDS
    assert list_received_orders(http_server, "/reserve") == ORDER_IDS
    assert (await resume_like(project, failed_runs[5])).runs == []


@pytest.mark.parametrize("failure", [Response(500), DISCONNECT], ids=["refused", "in-doubt"])
async def test_five_failures_in_a_row_stop_it(project, failed_runs, http_server, failure):
    replies = iter([*[failure] * 4, {}])
    http_server.routes["/charge"] = lambda _: next(replies, failure)

    report = await resume_like(project, failed_runs[0])

    assert list_received_orders(http_server, "/charge") == ORDER_IDS[:10]
    assert (report.remaining, report.stop_reason) == (failed_runs[10:], "5 runs failed in a row.")


async def test_runs_in_doubt_are_listed_and_left(project, failed_runs, http_server):
    replies = iter([DISCONNECT] * 5)
    http_server.routes["/charge"] = lambda _: next(replies, {})
    await resume_like(project, failed_runs[0])

    report = await resume_like(project, failed_runs[0])

    assert [each.outcome for each in report.runs] == ["needs-decision"] * 5 + ["completed"] * 7
    assert (await project.find_run(failed_runs[0])).attempt == 2
    assert list_received_orders(http_server, "/charge") == ORDER_IDS


async def test_a_canceled_bulk_resume_can_be_repeated(project, failed_runs, http_server):
    def cancel_at_third_run(segment):
        if segment.id == failed_runs[2]:
            bulk_resume.cancel()

    runs = await list_resumable_runs(project, failed_runs[0])
    bulk_resume = BulkResume(project, runs, on_start=cancel_at_third_run)

    assert (await bulk_resume.execute()).format_counts() == (
        "2 completed, 1 canceled, 9 not attempted"
    )
    assert (await resume_like(project, failed_runs[2])).format_counts() == "10 completed"
    assert list_received_orders(http_server, "/charge") == ORDER_IDS


async def test_concurrent_bulk_resumes_send_each_write_once(project, failed_runs, http_server):
    async with Project(project.root) as other:
        reports = await asyncio.gather(
            *(resume_like(each, failed_runs[0], concurrency=3) for each in (project, other))
        )

    assert sum(report.count_outcomes()["completed"] for report in reports) == 12
    assert sorted(list_received_orders(http_server, "/charge")) == ORDER_IDS


async def test_an_invalid_file_is_one_error(project, failed_runs):
    (project.root / "orders.flow.yaml").write_text("name: orders\nnodes: {start: {type: manul}}")

    with pytest.raises(InvalidWorkflow):
        await resume_like(project, failed_runs[0])


async def test_a_dry_run_counts_a_refused_write_as_pending(project, failed_runs, http_server):
    http_server.routes["/charge"] = Response(500)
    await resume_like(project, failed_runs[0])
    request_count = len(http_server.requests)

    preview = await preview_bulk_resume(project, await list_resumable_runs(project, failed_runs[0]))

    assert {node: writes.count for node, writes in preview.writes.items()} == {"charge": 5}
    assert "if the receiver has recovered" in preview.notes[-1]
    assert len(http_server.requests) == request_count


async def test_the_api_searches_previews_and_resumes(project, failed_runs, http_server):
    path = f"/executions/{failed_runs[0]}/resume-all"
    with Server(project.root) as server:
        [match] = server.list_runs("contains=ORD-0007&since=1h&before=2999-01-01")
        assert (match["run"], match["step"]) == (failed_runs[7], "start")
        assert len(server.list_runs(f"like=last-failed&before={failed_runs[3]}")) == 3
        assert server.call_api("GET", "/executions?since=soon").status == 400
        assert server.call_api("POST", path, token=READ_TOKEN).status == 403

        preview = server.call_api("POST", path, {"dry_run": True}).json
        assert [(each["node"], each["count"]) for each in preview["writes"]] == [("charge", 12)]
        assert server.call_api("POST", path, {"rate": "1000/s"}).status == 202
        wait_until(lambda: len(server.list_runs("status=completed")) == 12)
        assert server.call_api("POST", path, {"wait": True}).json["runs"] == []

    assert list_received_orders(http_server, "/charge") == ORDER_IDS


async def test_sigint_lets_the_write_in_flight_finish(project, failed_runs, http_server, dejarun):
    command = [DEJARUN, "resume", "--like", failed_runs[0], "--json"]
    with subprocess.Popen(command, cwd=project.root, stdout=PIPE, stderr=PIPE) as process:
        with hold_charge(http_server, 3) as arrived:
            assert arrived.wait(60)
            process.send_signal(signal.SIGINT)
            assert b"Canceling" in process.stderr.readline()
        assert json.loads(process.stdout.read())["remaining"] == failed_runs[3:]

    assert process.returncode == 1
    assert "10 completed" in dejarun("resume", "--like", failed_runs[0])
    assert list_received_orders(http_server, "/charge") == ORDER_IDS


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--like", "last", "--in-doubt", "retry"], "cannot be used with --like"),
        (["--like", "last", "--rate", "0"], "is not a rate"),
        (["last", "--dry-run"], "require --like"),
    ],
)
def test_invalid_options_resume_nothing(failed_runs, http_server, dejarun, arguments, expected):
    assert expected in dejarun("resume", *arguments, status=2)
    assert list_received_orders(http_server, "/charge") == []


async def test_a_run_at_a_fail_node_is_left_until_the_workflow_is_edited(project, write_workflow):
    run = (await project.run(write_workflow("stop: {type: fail}"))).run
    preview = await preview_bulk_resume(project, await list_resumable_runs(project, run))
    for report in (preview.report, await resume_like(project, run)):
        assert [each.outcome for each in report.runs] == ["failed"]
    assert (await project.find_run(run)).attempt == 1
    write_workflow("stop: {type: set, config: {fields: {}}}")
    assert (await resume_like(project, run)).runs[0].outcome == "completed"
