"""The runs of a worker that is killed, paused, busy or stopped."""

import os
import signal

import pytest

from tests.support.polling import wait_until

POST = "{type: http, config: {method: POST, url: URL, json: ['NAME', =$('start').item.json.body]}}"
BEFORE, AFTER = (f"{name}: {POST.replace('NAME', name)}" for name in ("before", "after"))
BLOCK = "block: {type: http, config: {url: URL/block}}"

TEST_NODES = """
import os
import time

from dejarun.nodes import Config, ItemNode

class Crash(ItemNode):
    config = Config

    def execute(self, config, item, step):
        with open(os.environ["CRASH_LOG"], "a") as log:
            log.write("x")
        os._exit(1)

class Busy(ItemNode):
    config = Config

    def execute(self, config, item, step):
        deadline = time.monotonic() + 6
        while time.monotonic() < deadline:
            pass
        return item
"""

CRASH_ON_LOAD = """
import os
import sys

from dejarun.runs.recorded import RecordedRun

add_rows = RecordedRun.add_rows

def add_rows_or_crash(record, *arguments):
    if record.info.workflow == "fatal" and "serve" not in sys.argv:
        with open(os.environ["CRASH_LOG"], "a") as log:
            log.write("x")
        os._exit(1)
    return add_rows(record, *arguments)

RecordedRun.add_rows = add_rows_or_crash
"""


def restart_worker_and_get_status(cluster, worker, run):
    if worker.process.poll() is not None:
        worker.kill_process()
        worker.start_process()
    return cluster.get_status(run)


@pytest.fixture
def takeover_seconds():
    return 2


@pytest.fixture(autouse=True)
def respond_with_one_item(http_server):
    http_server.routes["/"] = {}


@pytest.fixture
def crash_log(tmp_path, monkeypatch):
    """Installs the node types `crash` and `busy` for new processes."""
    metadata = tmp_path / ".packages/faulty_nodes-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: faulty_nodes\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[dejarun.nodes]\ncrash = faulty_nodes:Crash\nbusy = faulty_nodes:Busy\n"
    )
    (metadata.parent / "faulty_nodes.py").write_text(TEST_NODES)
    monkeypatch.setenv("PYTHONPATH", str(metadata.parent), prepend=os.pathsep)
    monkeypatch.setenv("CRASH_LOG", str(tmp_path / "crashes"))
    return tmp_path / "crashes"


def test_a_killed_workers_runs_continue_unless_a_write_is_in_doubt(
    cluster, write_webhook, http_server, blocking_route
):
    write_webhook("reads", BEFORE, BLOCK, AFTER)
    write_webhook("writes", "block: {type: http, config: {method: POST, url: URL/block, json: 0}}")
    server, worker = cluster.start_hosts("serve --no-worker", "worker")
    reading, writing = (server.post_webhook(name, 1).json["run"] for name in ("reads", "writes"))
    wait_until(lambda: len(blocking_route.requests) == 2)
    query = "SELECT count(*) FROM dejarun.effects WHERE state = 'done'"
    wait_until(lambda: cluster.database.execute(query) == [(1,)])
    worker.kill_process()
    blocking_route.release()
    assert [run["status"] for run in server.list_runs()] == [
        "running"
    ] * 2  # readers do not fail it

    (successor,) = cluster.start_hosts("worker")
    cluster.wait_for_status(reading, "completed")
    cluster.wait_for_status(writing, "failed")
    assert [body for body in http_server.posted if body] == [["before", 1], ["after", 1]]
    assert successor.read_metric("takeovers_total") == 2
    path = f"/executions/{writing}/resume"
    assert server.call_api("POST", path).json["error"]["kind"] == "in-doubt"
    assert http_server.posted.count(0) == 1
    result = server.call_api("POST", path, {"in_doubt": "retry", "wait": True}).json
    assert result["status"] == "completed"
    assert result["notes"] == ["1 write in doubt: sent again, as asked."]


def test_a_paused_worker_is_fenced(cluster, write_webhook, http_server, blocking_route):
    write_webhook("main", BLOCK, AFTER)
    server, worker = cluster.start_hosts("serve --no-worker", "worker")
    run = server.post_webhook("main", 1).json["run"]
    wait_until(lambda: blocking_route.requests)
    worker.process.send_signal(signal.SIGSTOP)
    blocking_route.release()
    cluster.start_hosts("worker")
    cluster.wait_for_status(run, "completed")
    worker.process.send_signal(signal.SIGCONT)
    wait_until(lambda: worker.read_metric("fenced_segments_total") == 1)
    assert "was fenced" in worker.log
    assert (http_server.posted, cluster.get_status(run)) == ([["after", 1]], "completed")


def test_only_the_run_that_kills_its_worker_fails(
    cluster, write_webhook, blocking_route, crash_log
):
    write_webhook("innocent", BLOCK)
    write_webhook("fatal", "delay: {type: http, config: {url: URL}}", "it: {type: crash}")
    server, worker = cluster.start_hosts("serve --no-worker", "worker")
    innocent = server.post_webhook("innocent", 1).json["run"]
    wait_until(lambda: blocking_route.requests)
    fatal = server.post_webhook("fatal", 1).json["run"]
    wait_until(
        lambda: restart_worker_and_get_status(cluster, worker, fatal) == "failed", timeout=90
    )
    assert crash_log.read_text() == "xxx"
    assert "died 3 times" in server.call_api("GET", f"/executions/{fatal}").json["error"]["message"]
    blocking_route.release()
    cluster.wait_for_status(innocent, "completed")


@pytest.mark.parametrize("takeover_seconds", [1])
def test_a_crash_before_the_claim_counts_as_a_loss(cluster, write_webhook, crash_log):
    (crash_log.parent / ".packages/sitecustomize.py").write_text(CRASH_ON_LOAD)
    write_webhook("fatal", AFTER)
    write_webhook("innocent", AFTER)
    server, worker = cluster.start_hosts("serve --no-worker", "worker")
    fatal = server.post_webhook("fatal", 1).json["run"]
    wait_until(
        lambda: restart_worker_and_get_status(cluster, worker, fatal) == "failed", timeout=90
    )
    assert crash_log.read_text() == "xxx"
    assert "died 3 times" in server.call_api("GET", f"/executions/{fatal}").json["error"]["message"]
    cluster.wait_for_status(server.post_webhook("innocent", 2).json["run"], "completed")


@pytest.mark.parametrize("takeover_seconds", [4])
def test_a_busy_worker_keeps_its_run(cluster, write_webhook, crash_log):
    write_webhook("main", "it: {type: busy}")
    hosts = cluster.start_hosts("serve", "worker")
    cluster.wait_for_status(hosts[0].post_webhook("main", 1).json["run"], "completed")
    assert [host.read_metric("takeovers_total") for host in hosts] == [0, 0]


@pytest.mark.parametrize("takeover_seconds", [10])
def test_a_stopped_worker_hands_its_runs_back(cluster, write_webhook, http_server, blocking_route):
    write_webhook("main", BEFORE, BLOCK, AFTER)
    server, worker = cluster.start_hosts("serve --no-worker", "worker")
    run = server.post_webhook("main", 1).json["run"]
    wait_until(lambda: blocking_route.requests)
    assert worker.stop() == 0  # after `shutdown_seconds`, it interrupts the read
    assert cluster.get_status(run) == "paused"
    blocking_route.release()
    (successor,) = cluster.start_hosts("worker")
    cluster.wait_for_status(run, "completed")
    assert http_server.posted == [["before", 1], ["after", 1]]
    assert successor.read_metric("takeovers_total") == 0
