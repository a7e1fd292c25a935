"""Measures servers and workers on PostgreSQL: python -m benchmarks.scale_out [MEASURE...]

The measures are `cost`, `n8n`, `scaling` and `takeover`. Every process runs on this machine, and
the database syncs each commit to disk.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import aiohttp
import psutil

from benchmarks import deployments, workloads
from benchmarks.n8n.queue_mode import N8nQueueDeployment
from benchmarks.receiver import start_receiver
from benchmarks.workloads import require_condition, write_workflow
from tests.support.cluster import Cluster
from tests.support.polling import wait_until
from tests.support.postgres import PostgresServer

SHORT_NODE = "{type: set, config: {fields: {total: '={{ $json.body.number * 2 }}'}}}"
CLIENT_COUNT = 64
HTTP_DELAY_SECONDS = 1


@contextmanager
def start_cluster(database_server, node, *commands):
    """Yield a cluster whose webhook `job` runs `node`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "dejarun.toml").write_text("[server]\nmax_queued = 100000\n")
        (directory / "job.flow.yaml").write_text(
            f"nodes:\n  start: {{type: webhook, config: {{path: job}}}}\n  work: {node}\n"
        )
        with Cluster(directory, database_server.create_database()) as cluster:
            cluster.start_hosts(*commands)
            yield cluster


def complete_runs(cluster, run_count):
    """Post `run_count` webhooks, and return the seconds until all their runs have completed."""
    numbers, url = iter(range(run_count)), f"http://127.0.0.1:{cluster.hosts[0].port}/webhook/job"

    async def post_numbers(session):
        for number in numbers:
            async with session.post(url, json={"number": number, "key": time.time()}) as response:
                require_condition(response.status == 202, await response.text())

    async def post_all():
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(post_numbers(session) for _ in range(CLIENT_COUNT)))

    with cluster.database.connect() as connection:

        def count_runs(condition):
            query = f"SELECT count(*) FROM dejarun.runs WHERE {condition}"
            return connection.execute(query).fetchone()[0]

        expected_count = count_runs("status = 'completed'") + run_count
        started_at = time.perf_counter()
        asyncio.run(post_all())
        wait_until(lambda: not count_runs("status IN ('pending', 'running')"), timeout=600)
        seconds = time.perf_counter() - started_at
        require_condition(count_runs("status = 'completed'") == expected_count, "a run failed")
    return seconds


def measure_cpu_seconds(process):
    root, total = psutil.Process(process.pid), 0
    for member in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])
    return total


def measure_run_cost(database_server, run_count=3000):
    with start_cluster(database_server, SHORT_NODE, "serve --no-worker", "worker") as cluster:
        database = cluster.database
        database.execute("CREATE EXTENSION pg_stat_statements")
        complete_runs(cluster, 300)
        processes = {
            "server": cluster.hosts[0].process,
            "worker": cluster.hosts[1].process,
            "database": database_server.process,
        }

        def read_counters():
            query = (
                "SELECT (SELECT sum(calls)::bigint FROM pg_stat_statements),"
                " pg_database_size(current_database()), (pg_current_wal_lsn() - '0/0')::bigint"
            )
            names = "statements", "stored_bytes", "wal_bytes"
            return dict(zip(names, database.execute(query)[0], strict=True)) | {
                f"{name}_cpu_ms": measure_cpu_seconds(process) * 1000
                for name, process in processes.items()
            }

        before = read_counters()
        seconds = complete_runs(cluster, run_count)
        per_run = {k: round((v - before[k]) / run_count, 2) for k, v in read_counters().items()}
        return {"runs_per_second": round(run_count / seconds), "per_run": per_run}


class QueueDeployment(deployments.Deployment):
    completed_count_query = "SELECT count(*) FROM dejarun.runs WHERE status = 'completed'"

    def __init__(self, database_server, directory):
        super().__init__(directory)
        self._cluster = Cluster(directory, database_server.create_database())

    def deploy_workflow(self, nodes, request_body):
        write_workflow(self.directory, "job", nodes, webhook=True)
        server, _ = self._cluster.start_hosts("serve --no-worker", "worker")
        self.process, self.port = server.process, server.port
        server.post_webhook("job", request_body)

    def stop_server(self):
        self._cluster.__exit__(None)

    def query_value(self, query):
        return self._cluster.database.execute(query)[0][0]


def compare_with_n8n(database_server):
    """Compare one server and one worker with n8n's queue mode. Each caller waits for `respond`."""
    results = {}
    for name, workload in (
        ("three nodes", workloads.make_chain_workload(3, runs=400)),
        ("typical", workloads.make_typical_workload(runs=200)),
    ):
        rates = {}
        for engine, deployment_class in (("dejarun", QueueDeployment), ("n8n", N8nQueueDeployment)):
            with tempfile.TemporaryDirectory() as directory:
                rates[engine] = deployments.measure_throughput(
                    partial(deployment_class, database_server),
                    workload,
                    Path(directory),
                    CLIENT_COUNT,
                )["runs_per_s"]
        results[name] = {**rates, "ratio": round(rates["dejarun"] / rates["n8n"], 1)}
    return results


def measure_scaling(database_server, concurrency=8, runs_per_worker=32):
    """Compare one worker with four, on runs that wait for one slow HTTP response."""
    rates = {}
    with start_receiver(HTTP_DELAY_SECONDS) as url:
        node = f"{{type: http, config: {{method: POST, url: '{url}', json: =$json.body}}}}"
        for count in (1, 4):
            workers = [f"worker --concurrency {concurrency}"] * count
            with start_cluster(database_server, node, "serve --no-worker", *workers) as cluster:
                complete_runs(cluster, concurrency * count)
                run_count = runs_per_worker * count
                rates[count] = round(run_count / complete_runs(cluster, run_count), 1)
    return {"runs_per_second_by_workers": rates, "speedup": round(rates[4] / rates[1], 2)}


def measure_takeover(database_server, trial_count=3):
    """Return the seconds from the SIGKILL of a worker until another one executes its run."""
    samples = []
    with start_receiver(600) as url:
        node = f"{{type: http, config: {{url: '{url}'}}}}"
        for _ in range(trial_count):
            commands = "serve --no-worker", "worker", "worker"
            with start_cluster(database_server, node, *commands) as cluster:
                samples.append(time_takeover(*cluster.hosts))
    return {"median_seconds": statistics.median(samples), "max_seconds": max(samples)}


def time_takeover(server, *workers):
    server.post_webhook("job", {})
    (owner,) = wait_until(lambda: [w for w in workers if w.read_metric("runs_running")])
    (successor,) = (worker for worker in workers if worker is not owner)
    owner.kill_process()
    started_at = time.perf_counter()
    wait_until(lambda: successor.read_metric("runs_running"), timeout=120)
    return round(time.perf_counter() - started_at, 1)


MEASURES = {
    "cost": measure_run_cost,
    "n8n": compare_with_n8n,
    "scaling": measure_scaling,
    "takeover": measure_takeover,
}

if __name__ == "__main__":
    with PostgresServer(fsync="on", shared_preload_libraries="pg_stat_statements") as server:
        for measure in sys.argv[1:] or MEASURES:
            print(measure, json.dumps(MEASURES[measure](server)), flush=True)
