import json
import sqlite3
from contextlib import closing

import pytest

from dejarun import Project

OPEN = "db: {type: sql.open, config: {path: shop.db}}\n"


@pytest.fixture
def shop(project_directory):
    """Create a database, and return a function that lists the ids in its table."""

    def run_query(text="SELECT id FROM t ORDER BY id"):
        with closing(sqlite3.connect(project_directory / "shop.db")) as db, db:
            return [row[0] for row in db.execute(text)]

    run_query("CREATE TABLE t (id INTEGER PRIMARY KEY, v NOT NULL DEFAULT '')")
    return run_query


def format_sql_node(query, more="", keys="", id="node"):
    return f"{id}: {{type: sql, config: {{connection: db, query: {json.dumps(query)}, {more}}}, {keys}}}\n"


async def test_parameters_are_bound_and_come_back_as_they_went(run, shop):
    values = ["'); DROP TABLE t; --", 2**63 - 1, 1.5, "007"]
    result = await run(
        OPEN + format_sql_node("INSERT INTO t (v) VALUES (?) RETURNING v", "params: [=$json.v]"),
        [{"v": value} for value in values],
    )
    assert [each["v"] for each in result.json] == values


async def test_a_write_with_no_result_passes_the_item_on(run, shop):
    insert = "INSERT INTO t (id) SELECT value FROM json_each(:ids)"
    result = await run(OPEN + format_sql_node(insert, "params: {ids: =$json.ids}"), {"ids": [1, 2]})
    assert (result.json, shop()) == ([{"ids": [1, 2]}], [1, 2])
    result = await run(OPEN + format_sql_node("DELETE FROM t", "into: r"), {"k": 1})
    assert result.json == [{"k": 1, "r": {"rows": [], "changes": 2}}]


async def test_the_statements_of_a_query_take_effect_together_or_not_at_all(run, shop):
    result = await run(
        OPEN
        + """
node:
  type: sql
  config:
    connection: db
    query: |
      INSERT INTO t VALUES (1, ';'); -- one; two
      CREATE TRIGGER x AFTER DELETE ON t BEGIN SELECT 1; SELECT 2; END;
      INSERT INTO t VALUES (2, NULL);
"""
    )
    assert (result.error.message, result.error.line) == (
        "SQLite: NOT NULL constraint failed: t.v.",
        12,
    )
    assert shop() == []


async def test_a_blob_becomes_binary_data(project, run, shop):
    (item,) = (await run(OPEN + format_sql_node("SELECT 1 AS n, x'00ff' AS b"))).items
    assert item.json == {"n": 1}
    assert await (await project.record("last")).load_bytes(item.binary["b"]["id"]) == b"\0\xff"


@pytest.mark.parametrize(
    ("query", "effects"),
    [
        ("-- DELETE\nselect 'UPDATE'; VALUES (1)", "reads"),
        ("WITH x AS (SELECT replace('a', 'a', 'insert')) SELECT * FROM x", "reads"),
        ("WITH x AS (SELECT 1) DELETE FROM t", "writes"),
        ("SELECT 1; DELETE FROM t", "writes"),
        ("PRAGMA user_version = 2", "writes"),
        ("VACUUM", "writes"),
    ],
)
async def test_the_statement_decides_whether_it_is_a_write(project, run, shop, query, effects):
    result = await run(OPEN + format_sql_node(query))
    assert (result.error, (await project.record(result.id)).step("node").effects) == (None, effects)


@pytest.mark.parametrize(
    ("query", "more", "said"),
    [
        ("SELECT 1 AS a, 2 AS a", "", "Two columns are called `a`"),
        ("SELECT 1e999", "", "infinite"),
        ("SELECT :a", "params: {b: 1}", "did not supply a value"),
        ("SELECT ?", f"params: [{2**63}]", "too large"),
        ("ATTACH 'FOLDER/other.db' AS o", "", "cannot reach another file"),
        ("ATTACH ? AS o", "params: [FOLDER/other.db]", "cannot reach another file"),
        ("VACUUM INTO 'FOLDER/other.db'", "", "cannot reach another file"),
    ],
)
async def test_a_query_that_would_mislead_fails(project_directory, run, shop, query, more, said):
    result = await run(
        OPEN + format_sql_node(query, more).replace("FOLDER", str(project_directory))
    )
    assert said in result.error.message
    assert not (project_directory / "other.db").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (OPEN + format_sql_node("SELECT {{ $json.id }}"), "takes no expressions"),
        (OPEN + format_sql_node("BEGIN; DELETE FROM t"), "Leave `BEGIN` out"),
        (OPEN.replace("db:", "dbs:") + format_sql_node("SELECT 1"), "did you mean `dbs`?"),
        (format_sql_node("SELECT 1") + OPEN, "No node `db` above"),
    ],
)
async def test_a_node_that_cannot_work_is_an_error_at_load(project, write_workflow, text, said):
    (problem,) = await project.check([write_workflow(text)])
    assert said in problem.message


async def test_only_a_write_makes_the_file(project_directory, run):
    assert "no database `shop.db`" in (await run(OPEN + format_sql_node("SELECT 1"))).error.message
    assert not (project_directory / "shop.db").exists()
    assert (
        await run(OPEN + format_sql_node("CREATE TABLE t (a); SELECT count(*) n FROM t"))
    ).json == [{"n": 0}]


async def test_read_only_refuses_writes(run, shop):
    result = await run(
        OPEN.replace("shop.db", "shop.db, read_only: true") + format_sql_node("DROP TABLE t")
    )
    assert "readonly" in result.error.message


async def test_a_time_out_stops_an_endless_query(run, shop):
    endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c"
    result = await run(OPEN + format_sql_node(endless, keys="timeout: 0.1"))
    assert result.error.kind == "timeout"


async def test_the_steps_of_a_run_share_one_connection(run, shop):
    result = await run(
        OPEN
        + format_sql_node("CREATE TEMP TABLE seen (n)", id="make")
        + "each:\n  type: loop\n  config: {concurrency: 4}\n  nodes:\n    "
        + format_sql_node("INSERT INTO seen VALUES (1)", id="add").strip()
        + "\n"
        + format_sql_node("SELECT count(*) AS n FROM seen")
    )
    assert result.json == [{"n": 1}]


async def test_a_resume_opens_the_connection_again_and_repeats_no_write(
    project_directory, write_workflow, shop
):
    shop("INSERT INTO t (id) VALUES (2)")
    opener = "db: {type: sql.open, config: {path: =$json.file}}\n"
    file = write_workflow(
        opener + format_sql_node("INSERT INTO t (id) VALUES (?)", "params: [=$json.id]")
    )
    async with Project(project_directory) as project:
        failed = await project.run(file, [{"id": id, "file": "shop.db"} for id in (1, 2, 3)])
        opened = (await project.record(failed.run)).step("db")
    shop("DELETE FROM t")

    async with Project(project_directory) as project:
        resumed = await (await project.resume(failed.run)).result()
        assert (await project.record(failed.run)).step("db") == opened

    assert (failed.error.item, resumed.status, shop()) == (1, "completed", [2, 3])
    assert opened.state == {"handle": "[live handle: sql.open]"}


async def test_a_rerun_opens_the_connection_as_the_run_had_it(project, write_workflow, run, shop):
    await run(OPEN + format_sql_node("SELECT count(*) AS n FROM t"))
    shop("INSERT INTO t (id) VALUES (1)")
    file = write_workflow(
        OPEN.replace("shop.db", "other.db") + format_sql_node("SELECT count(*) AS n FROM t")
    )
    again = await project.rerun(file, "node")
    assert [item.json for item in again.outputs["main"]] == [{"n": 1}]


async def test_with_no_record_the_connection_comes_from_the_draft(project, write_workflow, shop):
    opener = "db: {type: sql.open, config: {path: \"{{ 'shop' }}.db\"}}\n"
    again = await project.rerun(
        write_workflow(opener + format_sql_node("SELECT 1 AS n")), "node", input={}
    )
    assert [item.json for item in again.outputs["main"]] == [{"n": 1}]


async def test_until_runs_the_node_that_opens_the_connection(project, write_workflow, shop):
    await project.run(
        write_workflow(OPEN + format_sql_node("SELECT 1", keys="from: start")), until="node"
    )
    assert [step.node for step in (await project.record("last")).steps] == ["start", "db", "node"]
