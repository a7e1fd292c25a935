"""Bulk resume against a loopback receiver, and `dejarun runs --contains` on a large history.

    python -m benchmarks.incident

The exit status is 1 if a target is missed.
"""

import asyncio
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.large_history import measure_command_cpu, time_command
from benchmarks.workloads import make_set_node, require_condition, write_workflow
from dejarun import Project
from dejarun.incidents import BulkResume, list_resumable_runs, search_runs
from tests.support.fake_http_server import FakeHttpServer

BATCH_SIZE = 1000
SEARCHED_RUN_COUNT = 100_000
MIN_RESUMES_PER_SECOND = 200
MAX_SEARCH_SECONDS = 2


def write_orders_workflow(directory, url, field):
    charge = {"type": "http", "config": {"method": "POST", "url": url, "json": "={{ $json }}"}}
    prepare = make_set_node(order="$json.body.order", email=f"$json.body.customer.{field}")
    return write_workflow(directory, "orders", {"prepare": prepare, "charge": charge})


def build_order(number):
    """Return the item of a webhook request, of about 450 bytes."""
    return {
        "headers": {
            "content-type": "application/json",
            "user-agent": "Shop-Webhooks/2.4",
            "x-delivery": f"{number * 0x9E3779B97F4A7C15:032x}",
        },
        "body": {
            "order": f"ORD-{number:06}",
            "customer": {"contact": f"user{number}@example.com", "name": f"Customer {number}"},
            "lines": [{"sku": f"SKU-{number % 997 + n}", "quantity": n + 1} for n in range(5)],
        },
    }


async def add_runs(project, file, numbers, expected_status):
    for start in range(0, len(numbers), 50):
        orders = map(build_order, numbers[start : start + 50])
        results = await asyncio.gather(*(project.run(file, order) for order in orders))
        require_condition({r.status for r in results} == {expected_status}, results[0].error)


async def measure_bulk_resume(directory, receiver):
    numbers = range(BATCH_SIZE)
    file = write_orders_workflow(directory, receiver.url, "email.trim()")
    async with Project(directory) as project:
        await add_runs(project, file, numbers, "failed")
        write_orders_workflow(directory, receiver.url, "contact")
        start_time, start_cpu = time.perf_counter(), time.process_time()
        await BulkResume(project, await list_resumable_runs(project, "last-failed")).execute()
        seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu
    expected = [f"ORD-{number:06}" for number in numbers]
    require_condition(sorted(body["order"] for body in receiver.posted) == expected, "wrong writes")
    rate = len(numbers) / seconds
    print(f"bulk resume: {rate:,.0f} runs a second, {cpu_seconds / len(numbers) * 1e3:.1f} ms CPU")
    return rate >= MIN_RESUMES_PER_SECOND


def copy_runs(history_file, first_row_id, copy_count):
    """Copy the runs from `first_row_id` on, with their own journal, ledger and payload rows.

    A scan of the copies costs as much as one of real runs, which take minutes to execute.
    """

    def copy_rows(table, condition, **expressions):
        columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(expressions.get(name, name) for name in columns)
        connection.execute(f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {condition}")

    with closing(sqlite3.connect(history_file)) as connection, connection:
        [(last_row_id,)] = connection.execute("SELECT max(seq) FROM runs")
        [(last_payload_id,)] = connection.execute("SELECT max(id) FROM payloads")
        originals = f"BETWEEN {first_row_id} AND {last_row_id}"
        query = "SELECT max(payload) FROM run_payloads WHERE run < ?"
        [(last_shared_id,)] = connection.execute(query, (first_row_id,))
        for number in range(1, copy_count + 1):
            offset = number * (last_row_id - first_row_id + 1)
            payload_offset = number * last_payload_id
            run_id = "lower(hex(randomblob(10)))"
            copy_rows("runs", f"seq {originals}", seq=f"seq + {offset}", id=run_id)
            copy_rows("journal", f"run {originals}", id="NULL", run=f"run + {offset}")
            copy_rows(
                "payloads",
                f"id > {last_shared_id} AND id <= {last_payload_id}",
                id=f"id + {payload_offset}",
                hash="randomblob(21)",
            )
            copy_rows(
                "run_payloads",
                f"run {originals}",
                run=f"run + {offset}",
                payload=f"payload + (payload > {last_shared_id}) * {payload_offset}",
            )
            original_row_id = "SELECT seq FROM runs WHERE runs.id = effects.run"
            copy_rows(
                "effects",
                f"run IN (SELECT id FROM runs WHERE seq {originals})",
                id="NULL",
                run=f"(SELECT id FROM runs WHERE seq = ({original_row_id}) + {offset})",
            )


async def measure_search(directory):
    """Search for the order of the oldest run, which requires a scan of the whole history."""
    async with Project(directory) as project:
        numbers = range(BATCH_SIZE, 2 * BATCH_SIZE)
        await add_runs(project, "orders.flow.yaml", numbers, "completed")
    run_count = SEARCHED_RUN_COUNT
    copy_runs(directory / ".dejarun" / "history.db", BATCH_SIZE + 1, run_count // BATCH_SIZE - 2)
    async with Project(directory) as project:
        matches = await search_runs(project, contains="ORD-000000")
    require_condition([match.step for match in matches] == ["start"], "wrong matches")
    arguments = directory, "runs", "--contains", "ORD-000000"
    seconds = median(time_command(*arguments) for _ in range(5)) / 1000
    cpu_seconds = measure_command_cpu(*arguments) / 1000
    print(f"--contains on {run_count:,} runs: {seconds:.2f} s, {cpu_seconds:.2f} s CPU")
    return seconds < MAX_SEARCH_SECONDS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, FakeHttpServer() as server:
        is_resume_fast = asyncio.run(measure_bulk_resume(Path(scratch), server))
        is_search_fast = asyncio.run(measure_search(Path(scratch)))
    sys.exit(not (is_resume_fast and is_search_fast))
