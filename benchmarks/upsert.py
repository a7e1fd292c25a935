"""Upserting 100,000 rows into PostgreSQL, beside the bare driver's `executemany`.

    python -m benchmarks.upsert

dejarun's time is a whole recorded run: the input items, `sql.open`, `aggregate` and `sql` with
`rows`. Half of the rows exist already. The exit status is 1 if it takes over twice as long.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.workloads import require_condition, write_workflow
from dejarun import Project
from tests.support.postgres import PostgresServer

ROW_COUNT = 100_000
ROUND_COUNT = 3
MAX_RATIO = 2
QUERY = (
    "INSERT INTO orders VALUES ({}, {}, {})"
    " ON CONFLICT (id) DO UPDATE SET customer = excluded.customer, total = excluded.total"
)
COLUMNS = ("id", "customer", "total")


async def measure_upsert(database, upsert_rows):
    """Return the elapsed seconds and this process's CPU seconds."""
    database.execute(
        "DROP TABLE IF EXISTS orders;"
        " CREATE TABLE orders (id bigint PRIMARY KEY, customer text, total numeric);"
        f" INSERT INTO orders SELECT generate_series(0, {ROW_COUNT - 1}, 2)"
    )
    started_at, cpu_started_at = time.perf_counter(), time.process_time()
    await upsert_rows()
    sample = time.perf_counter() - started_at, time.process_time() - cpu_started_at
    require_condition(database.execute("SELECT count(total) FROM orders") == [(ROW_COUNT,)], "rows")
    return sample


async def compare_upserts(directory, database):
    rows = [{"id": n, "customer": f"customer {n}", "total": f"{n}.25"} for n in range(ROW_COUNT)]
    (directory / "dejarun.toml").write_text('[credentials.pg]\ntype = "postgres"\nfile = "url"')
    (directory / "url").write_text(database.url)
    query = QUERY.format(*(f":{column}" for column in COLUMNS))
    nodes = {
        "db": {"type": "sql.open", "config": {"credential": "pg"}},
        "batch": {"type": "aggregate", "config": {"into": "rows"}},
        "save": {
            "type": "sql",
            "config": {"connection": "db", "query": query, "rows": "=$json.rows"},
        },
    }
    file = write_workflow(directory, "job", nodes)

    async def upsert_with_driver():
        with database.connect(autocommit=False) as connection:
            connection.cursor().executemany(QUERY.format(*(f"%({c})s" for c in COLUMNS)), rows)

    samples = {"psycopg": [], "dejarun": []}
    async with Project(directory) as project:
        for _ in range(ROUND_COUNT):
            samples["psycopg"].append(await measure_upsert(database, upsert_with_driver))
            samples["dejarun"].append(
                await measure_upsert(database, lambda: project.run(file, rows))
            )
    medians = {name: list(map(median, zip(*each, strict=True))) for name, each in samples.items()}
    for name, (seconds, cpu_seconds) in medians.items():
        print(f"{name}: {seconds:.2f} s, {cpu_seconds:.2f} s of CPU")
    return medians["dejarun"][0] / medians["psycopg"][0]


def main():
    with tempfile.TemporaryDirectory() as directory, PostgresServer(fsync="on") as server:
        ratio = asyncio.run(compare_upserts(Path(directory), server.create_database()))
    print(f"ratio: {ratio:.2f} (target: at most {MAX_RATIO})")
    return int(ratio > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
