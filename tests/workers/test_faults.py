"""Two servers and three workers under load, with seeded, overlapping faults.

DEJARUN_FAULTS=COUNT or COUNT:SEED sets the number of faults. Use -s to see the progress.
"""

import http.client
import itertools
import os
import queue
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from dejarun import Project
from tests.support.cluster import Cluster
from tests.support.polling import wait_until
from tests.support.postgres import PostgresServer

FAULT_COUNT, SEED = map(int, [*os.environ.get("DEJARUN_FAULTS", "8").split(":"), 1][:2])
FAULT_WEIGHTS = {"kill": 12, "pause": 44, "partition": 42, "restart": 2}
TAKEOVER_SECONDS = 1.5
FAULT_INTERVAL_SECONDS = 0.3
MAX_CONCURRENT_FAULTS = 3
CLIENT_COUNT = 3
REQUEST_INTERVAL_SECONDS = 0.1
RUN_TIMEOUT_SECONDS = 8
PROGRESS_INTERVAL = 50

WORKFLOW = """
    nodes:
      start: {type: webhook, config: {path: main}}
      first: {type: http, config: {method: POST, url: URL, json: [1, '=$json.body']}}
      read: {type: http, config: {url: URL/slow}}
      delay: {type: wait, config: {seconds: "={{ $('start').item.json.body % 4 ? 0 : 0.5 }}"}}
      second: {type: http, config: {method: POST, url: URL, json: [2, "=$('start').item.json.body"]}}
"""


class FaultInjector:
    def __init__(self, hosts, database_server):
        self.counts = Counter()
        self._random = random.Random(SEED)
        self._database_server = database_server
        self._healthy_hosts = list(hosts)
        self._database_lock = threading.Lock()
        self._start_time = time.monotonic()
        self._free_slots = threading.Semaphore(MAX_CONCURRENT_FAULTS)

    def inject_faults(self, kinds):
        with ThreadPoolExecutor(MAX_CONCURRENT_FAULTS) as pool:
            futures = []
            for number, kind in enumerate(kinds, 1):
                self._free_slots.acquire()
                for future in futures[-2 * MAX_CONCURRENT_FAULTS :]:
                    if future.done():
                        future.result()
                target = self._database_server
                if kind != "restart":
                    index = int(self._random.random() * len(self._healthy_hosts))
                    target = self._healthy_hosts.pop(index)
                seconds = self._random.uniform(0.2, 2 * TAKEOVER_SECONDS)
                arguments = kind, target, seconds, self._random.random() < 0.5
                futures.append(pool.submit(self._inject_fault, *arguments))
                if number % PROGRESS_INTERVAL == 0:
                    elapsed_seconds = time.monotonic() - self._start_time
                    print(f"{number} faults in {elapsed_seconds:.0f} s", flush=True)
                time.sleep(FAULT_INTERVAL_SECONDS)
            for future in futures:
                future.result()

    def _inject_fault(self, kind, target, seconds, reset_connections):
        try:
            if kind == "restart":
                with self._database_lock:
                    target.stop_server()
                    target.start_server()
            else:
                assert target.process.poll() is None, target.log
                if kind == "kill":
                    self._restart_host(target)
                elif kind == "pause":
                    target.process.send_signal(signal.SIGSTOP)
                    time.sleep(seconds)
                    target.process.send_signal(signal.SIGCONT)
                else:
                    target.proxy.start_partition()
                    time.sleep(seconds)
                    target.proxy.end_partition(reset_connections)
                self._healthy_hosts.append(target)
            self.counts[kind] += 1
        finally:
            self._free_slots.release()

    def _restart_host(self, host):
        for _ in range(20):  # a process exits if the database is down while it starts
            host.kill_process()
            host.start_process()
            if host.read_port():
                return
        raise AssertionError(host.log)


def send_requests(servers, numbers, accepted_runs, last_writes, stop_requested):
    """Post each number until a server accepts it, as a sender with retries does.

    Then wait for the run's last write, so that the load adapts to a slow machine.
    """
    while not stop_requested.wait(REQUEST_INTERVAL_SECONDS):
        number = next(numbers)
        for attempt in itertools.count(number):
            server = servers[attempt % 2]
            with suppress(OSError, http.client.HTTPException):
                key = {"Idempotency-Key": str(number)}
                response = server.port and server.post_webhook("main", number, key)
                if response and response.status == 202:
                    accepted_runs.put((response.json["run"], number))
                    break
            if stop_requested.wait(0.05):
                return
        deadline = time.monotonic() + RUN_TIMEOUT_SECONDS
        while number not in last_writes and time.monotonic() < deadline:
            if stop_requested.wait(0.1):
                return


@pytest.mark.timeout(300 + 3 * FAULT_COUNT)
async def test_no_write_is_repeated_and_no_run_is_lost(
    project_directory, write_workflow, http_server, monkeypatch
):
    (project_directory / "dejarun.toml").write_text(
        f"[server]\ntakeover_seconds = {TAKEOVER_SECONDS}\nlongest_sleep = 0.1\n"
    )
    write_workflow(WORKFLOW.replace("URL", http_server.url))
    last_writes = set()

    def receive_write(request):
        if request.json[0] == 2:
            last_writes.add(request.json[1])
        time.sleep(0.1)
        return {}

    http_server.routes["/"] = receive_write
    http_server.routes["/slow"] = lambda _: time.sleep(0.3) or {}
    random_kinds = random.Random(SEED).choices(
        list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()), k=FAULT_COUNT
    )
    kinds = [*FAULT_WEIGHTS, *random_kinds][:FAULT_COUNT]
    accepted_runs, stop_requested = queue.Queue(), threading.Event()
    with (
        PostgresServer() as server,
        Cluster(project_directory, server.create_database()) as cluster,
    ):
        hosts = cluster.start_hosts("serve", "serve", "worker", "worker", "worker", use_proxy=True)

        def count_log_lines(text):
            return sum(host.log.count(text) for host in hosts)

        injector, numbers = FaultInjector(hosts, server), itertools.count()
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            arguments = hosts[:2], numbers, accepted_runs, last_writes, stop_requested
            clients = [pool.submit(send_requests, *arguments) for _ in range(CLIENT_COUNT)]
            try:
                injector.inject_faults(kinds)
                for _ in range(10):  # a quick set may have paused only idle hosts
                    if not count_log_lines("was fenced"):
                        injector.inject_faults(["pause"] * 3)
            finally:
                stop_requested.set()
        for client in clients:
            client.result()
        query = "SELECT id, status FROM dejarun.runs WHERE status NOT IN ('completed', 'failed')"
        with suppress(AssertionError):
            wait_until(lambda: not cluster.database.execute(query), timeout=120)
        assert cluster.database.execute(query) == []
        for host in hosts:
            wait_until(lambda host=host: host.read_metric("runs_running") == 0)
            assert host.send_request("GET", "/healthz").status == 200

        writes = Counter(map(tuple, http_server.posted))
        assert [write for write, count in writes.items() if count > 1] == []
        outcomes = Counter()
        monkeypatch.setenv("DEJARUN_HISTORY", cluster.database.url)
        async with Project(project_directory) as project:
            for run, number in accepted_runs.queue:
                record = await project.record(run)
                ends = [end.status for end in record.endings if end.status != "paused"]
                assert ends == [record.info.status], "a fenced process has appended to the journal"
                if record.info.status == "completed":
                    assert (1, number) in writes
                    assert (2, number) in writes
                    outcomes["completed"] += 1
                elif "in flight" in record.info.error.message or record.info.error.needs_decision:
                    outcomes["in doubt"] += 1
                else:
                    assert record.info.error.summary == "its worker died 3 times"
                    outcomes["lost three times"] += 1
        fenced_count, takeover_count = map(count_log_lines, ("was fenced", "is taken over"))
        print(
            f"faults {dict(injector.counts)}, runs {dict(outcomes)}, {len(writes)} writes, "
            f"{writes.total() - len(writes)} duplicates, "
            f"{takeover_count} takeovers, {fenced_count} fenced segments"
        )
        assert fenced_count > 0
        assert outcomes["completed"] > outcomes.total() / 2
