"""Measures a server by its webhook. dejarun and n8n share this code, so their figures compare."""

import sqlite3
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks import workloads
from benchmarks.receiver import start_receiver
from benchmarks.workloads import require_condition
from tests.support.server import send_request

IDLE_SECONDS = 10
MIB = 2**20


def time_call(work):
    started_at = time.perf_counter()
    result = work()
    return (time.perf_counter() - started_at) * 1000, result


def compute_median(samples):
    return round(statistics.median(samples), 2)


class Deployment:
    """A server with its data in `directory`. A subclass starts and stops its `process`."""

    database: Path
    """The SQLite file of its runs, relative to `directory`."""
    completed_count_query: str

    def __init__(self, directory):
        self.directory = directory
        self.process = self.port = None

    def start_server(self):
        raise NotImplementedError

    def stop_server(self):
        raise NotImplementedError

    def deploy_workflow(self, nodes, request_body):
        """Start the server with `nodes` at `/webhook/job`, and run them once on `request_body`."""
        raise NotImplementedError

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop_server()

    def call_webhook(self, workload, run_index):
        """Return the latency of one run in milliseconds, after checking its response."""
        body = workload.body(run_index)
        elapsed, response = time_call(lambda: send_request(self.port, "POST", "/webhook/job", body))
        is_correct = response.status == 200 and response.json == workload.expected(run_index)
        require_condition(is_correct, f"wrong output: {response.body[:300]}")
        return elapsed

    def query_value(self, query):
        uri = (self.directory / self.database).as_uri()
        with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True, timeout=30)) as database:
            return database.execute(query).fetchone()[0]

    def count_completed_runs(self):
        return self.query_value(self.completed_count_query)

    def wait_for_record(self, run_count):
        """Wait until `run_count` runs are recorded: a server responds before its run ends."""
        deadline = time.monotonic() + 300
        while self.count_completed_runs() != run_count:
            require_condition(time.monotonic() < deadline, f"{run_count} runs were not recorded")
            time.sleep(0.005)

    def get_history_size(self):
        tables = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return self.query_value(f"SELECT (page_count - freelist_count) * page_size FROM {tables}")

    def get_resident_mib(self):
        process, total = psutil.Process(self.process.pid), 0
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_info().rss
        return total / MIB


@contextmanager
def sample_memory(deployment):
    readings, stopped = [deployment.get_resident_mib()], threading.Event()

    def poll_memory():
        while not stopped.wait(0.02):
            readings.append(deployment.get_resident_mib())

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(poll_memory)
        try:
            yield readings
        finally:
            stopped.set()
            watcher.result()


def measure_latency(create_deployment, workload, directory, warm_ups=1):
    """Time one request at a time. Memory is sampled in a further run, which is not timed."""

    def send_requests(first_index, count):
        for run_index in range(first_index, first_index + count):
            yield deployment.call_webhook(workload, run_index)
            deployment.wait_for_record(run_index + 1)

    with create_deployment(directory) as deployment:
        deployment.deploy_workflow(workload.nodes, workload.body(0))
        deployment.wait_for_record(1)
        list(send_requests(1, warm_ups))
        size_before = deployment.get_history_size()
        samples = list(send_requests(1 + warm_ups, workload.runs))
        stored_bytes = (deployment.get_history_size() - size_before) // workload.runs
        with sample_memory(deployment) as readings:
            list(send_requests(1 + warm_ups + workload.runs, 1))
    return {
        "wall_ms": compute_median(samples),
        "db_bytes_per_run": stored_bytes,
        "peak_rss_mib": round(max(readings), 1),
    }


def measure_posts(create_deployment, directory):
    with start_receiver() as url:
        return measure_latency(create_deployment, workloads.make_posts_workload(url), directory)


def measure_throughput(create_deployment, workload, directory, clients=16):
    """Each request has its own connection. A burst lasts until its last run is recorded."""

    def send_burst(first_index, count):
        indexes = range(first_index, first_index + count)
        with ThreadPoolExecutor(clients) as pool:
            latencies = sorted(pool.map(partial(deployment.call_webhook, workload), indexes))
        deployment.wait_for_record(indexes.stop)
        return latencies[count * 95 // 100 - 1]

    with create_deployment(directory) as deployment:
        deployment.deploy_workflow(workload.nodes, workload.body(0))
        send_burst(1, 99)
        bursts = [
            time_call(partial(send_burst, 100 + index * workload.runs, workload.runs))
            for index in range(3)
        ]
    return {
        "runs_per_s": compute_median(workload.runs / elapsed * 1000 for elapsed, _ in bursts),
        "p95_ms": compute_median(p95 for _, p95 in bursts),
    }


def measure_startup(create_deployment, directory):
    """Time a restart with one workflow, and read the memory after `IDLE_SECONDS`."""
    workload, samples = workloads.make_chain_workload(3), []
    with create_deployment(directory) as deployment:
        deployment.deploy_workflow(workload.nodes, workload.body(0))
        for _ in range(3):
            deployment.stop_server()
            samples.append(time_call(deployment.start_server)[0])
        time.sleep(IDLE_SECONDS)
        idle_mib = deployment.get_resident_mib()
    return {"ready_ms": compute_median(samples), "idle_rss_mib": round(idle_mib, 1)}


def create_measures(create_deployment):
    """Return the function that measures each workload, given an empty directory."""
    latency = partial(measure_latency, create_deployment)
    throughput = partial(measure_throughput, create_deployment)
    return {
        "typical": partial(throughput, workloads.make_typical_workload()),
        "lookups": partial(latency, workloads.make_lookup_loop_workload()),
        "dates": partial(latency, workloads.make_dates_workload()),
        "large": partial(latency, workloads.make_large_items_workload()),
        "posts": partial(measure_posts, create_deployment),
        "words": partial(latency, workloads.make_word_count_workload()),
        "chain": partial(latency, workloads.make_chain_workload(), warm_ups=10),
        "wide": partial(latency, workloads.make_wide_workload()),
        "loop": partial(latency, workloads.make_loop_workload()),
        "throughput": partial(throughput, workloads.make_chain_workload(3, runs=600)),
        "startup": partial(measure_startup, create_deployment),
    }
