"""`sql.open` and `sql` against a real PostgreSQL."""

import json
import sys

import pytest
import trustme

from dejarun import NeedsDecision, Project
from dejarun_nodes.sql.postgres_url import build_connection_options
from tests.support.postgres import PostgresServer
from tests.support.runs import resume_run

TABLE = "CREATE TABLE t (id int PRIMARY KEY, name text, total numeric)"
UPSERT = (
    "INSERT INTO t VALUES (:id, :name, :total) ON CONFLICT (id) DO UPDATE SET name = excluded.name"
)


@pytest.fixture
def project_directory(tmp_path, postgres, monkeypatch):
    (tmp_path / "dejarun.toml").write_text('[credentials.pg]\ntype = "postgres"\nenv = "PG_URL"')
    monkeypatch.setenv("PG_URL", postgres.url)
    postgres.execute(TABLE)
    return tmp_path


@pytest.fixture
def run_query(run):
    async def run_sql_node(query, input=None, keys="", source="credential: pg", **config):
        config = json.dumps({"connection": "db", "query": query, **config})
        opener = f"db: {{type: sql.open, config: {{{source}}}}}"
        return await run(f"{opener}\nit: {{type: sql, config: {config}, {keys}}}", input)

    return run_sql_node


COLUMNS = {
    "12345678901234567890.123456789::numeric": "12345678901234567890.123456789",
    "19.90::numeric(6, 2)": "19.90",
    "9007199254740993::bigint": 9007199254740993,
    "0.1::float8": 0.1,
    "'NaN'::float8": "NaN",
    "'2024-03-01 12:00:00.123456+05:30'::timestamptz": "2024-03-01T06:30:00.123456Z",
    "'2024-03-01 12:00'::timestamp": "2024-03-01T12:00:00.000000",
    "'infinity'::timestamptz": "infinity",
    "'2024-03-01'::date": "2024-03-01",
    "'1 month 2 hours'::interval": "P1MT2H",
    "ARRAY[1.10, NULL]": ["1.10", None],
    "int4range(1, 3)": "[1,3)",
    "'00000000-0000-0000-0000-000000000001'::uuid": "00000000-0000-0000-0000-000000000001",
    """'{"a": [1.5, 0.12345678901234567890123]}'::jsonb""": {"a": [1.5, "0.12345678901234567890123"]},
    "true": True,
}  # fmt: skip


async def test_columns_are_exact_whatever_the_server_settings(run_query, postgres):
    postgres.execute(f"ALTER DATABASE {postgres.name} SET DateStyle = German")
    postgres.execute(f"ALTER DATABASE {postgres.name} SET TimeZone = 'UTC+7'")
    columns = ", ".join(f"{column} AS c{index}" for index, column in enumerate(COLUMNS))
    result = await run_query(f"SELECT {columns}, 'ab'::bytea AS data")
    assert list(result.json[0].values()) == list(COLUMNS.values())
    assert result.items[0].binary["data"]["size"] == 2


@pytest.mark.parametrize(
    ("expression", "params", "expected"),
    [
        (":a * :a", {"a": 300}, 90000),
        ("? || ?", ["'; DROP TABLE t; --", "%s"], "'; DROP TABLE t; --%s"),
        ("$2::int - $1", [1, 5], 4),
        (":a + 0.2", {"a": 0.1}, "0.3"),
        (":a::numeric", {"a": 10**30 + 1}, str(10**30 + 1)),
        (":a::timestamptz", {"a": "2024-03-01T06:30:00.000001Z"}, "2024-03-01T06:30:00.000001Z"),
        ("2 = ANY(:ids)", {"ids": [1, 2]}, True),
        ("2 = ANY(:ids)", {"ids": []}, False),
        (":tags::text[]", {"tags": ['a"b', None, "c,d"]}, ['a"b', None, "c,d"]),
        (":doc::jsonb ? 'a'", {"doc": {"a": 1}}, True),
        ("(ARRAY[:a, 2, 3])[1:2]", {"a": 1}, [1, 2]),
        ("':a' || $q$:b;'$q$ || E'\\':c' /* :d /* ; */ :e */", {}, ":a:b;'':c"),
    ],
)
async def test_parameters_are_bound(run_query, expression, params, expected):
    assert (await run_query(f"SELECT {expression} AS v", params=params)).json == [{"v": expected}]


@pytest.mark.parametrize("source", ["credential: pg", "path: a.db"])
async def test_a_batch_upserts_all_rows_or_none(run_query, source):
    await run_query(TABLE, source=source)
    rows = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}, {"id": 1, "name": "c"}]
    config = {"rows": "={{ $json.rows }}", "params": {"total": 1}, "source": source}
    result = await run_query(UPSERT, {"rows": rows}, into="result", **config)
    assert result.json[0]["result"] == {"rows": [], "changes": 3}
    result = await run_query(f"{UPSERT} RETURNING id", {"rows": rows}, **config)
    assert result.json == [{"id": 1}, {"id": 2}, {"id": 1}]
    assert (await run_query(UPSERT, {"rows": []}, **config)).error is None
    for bad_row in ({"id": 4}, {"id": 1, "name": "duplicate"}):
        query = UPSERT.partition(" ON CONFLICT")[0]
        failed = await run_query(query, {"rows": [{"id": 3, "name": "d"}, bad_row]}, **config)
        assert failed.error.kind == "sql"
    stored = await run_query("SELECT name FROM t ORDER BY id", source=source)
    assert stored.json == [{"name": "c"}, {"name": "b"}]


async def test_a_statement_taken_for_a_read_cannot_write(run_query, postgres):
    await run_query("""
        CREATE FUNCTION add_row() RETURNS int LANGUAGE sql
        BEGIN ATOMIC INSERT INTO t VALUES (1); SELECT 1; END;
        DO $$ BEGIN PERFORM 1; END $$
    """)
    for query in ("SELECT add_row()", "EXPLAIN ANALYZE INSERT INTO t VALUES (1)"):
        assert "side_effects: true" in (await run_query(query)).error.message
    refused = await run_query("DELETE FROM t", source="credential: pg, read_only: true")
    assert "`read_only`" in refused.error.message
    assert postgres.execute("SELECT id FROM t") == []
    assert (await run_query("SELECT add_row()", keys="side_effects: true")).error is None
    assert postgres.execute("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("INSERT INTO t VALUES (1); INSERT INTO t VALUES (1)", "Key (id)=(1) already exists"),
        ("INSERT INTO t VALUES (1); SELECT :missing", "no value for `:missing`"),
        ("INSERT INTO t VALUES (1) RETURNING id, id", "Two columns"),
        ("SELECT $$'$$; COMMIT; INSERT INTO t VALUES (1)", "Leave `COMMIT` out"),
        ("CREATE TABLE u (n int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO u VALUES (1), (1)", "duplicate key"),
    ],
)  # fmt: skip
async def test_a_failed_query_commits_nothing(run_query, postgres, query, expected):
    error = (await run_query(query)).error
    assert error.kind == "sql" and expected in error.message
    assert postgres.execute("SELECT id FROM t") == []


async def test_a_statement_that_refuses_a_transaction_runs_without_one(run_query, postgres):
    assert (await run_query("CREATE INDEX CONCURRENTLY by_name ON t (name)")).error is None
    assert postgres.execute("SELECT 1 FROM pg_indexes WHERE indexname = 'by_name'")


@pytest.mark.parametrize("at_commit", [True, False])
async def test_only_a_connection_lost_at_commit_is_a_doubt(run_query, project, postgres, at_commit):
    postgres.execute(f"""
        CREATE FUNCTION disconnect() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER disconnect AFTER INSERT ON t
        {"INITIALLY DEFERRED" * at_commit} FOR EACH ROW EXECUTE FUNCTION disconnect()
    """)
    result = await run_query("INSERT INTO t VALUES (1)")
    postgres.execute("DROP TRIGGER disconnect ON t")
    assert "was lost" in result.error.message
    if at_commit:
        with pytest.raises(NeedsDecision, match="may or may not have happened"):
            await project.resume(result.id)
    else:
        assert (await resume_run(project, result.id)).status == "completed"
        assert postgres.execute("SELECT id FROM t") == [(1,)]


async def test_the_next_item_continues_after_a_timeout_or_a_disconnect(run_query):
    query = "SELECT pg_sleep(:seconds)::text, CASE WHEN :ends THEN pg_terminate_backend(pg_backend_pid()) END AS ended"
    items = [{"seconds": seconds, "ends": ends} for seconds, ends in [(60, False), (0, True), (0, False)]]  # fmt: skip
    keys = "timeout: 1.5, on_error: continue"
    result = await run_query(query, items, keys, params="={{ $json }}")
    assert ["error" in item for item in result.json] == [True, True, False]


async def test_a_result_over_the_item_limit_is_refused(project_directory, write_workflow):
    with (project_directory / "dejarun.toml").open("a") as settings:
        settings.write("\n[limits]\nitems = 10")
    file = write_workflow("""
        db: {type: sql.open, config: {credential: pg}}
        it: {type: sql, config: {connection: db, query: 'SELECT generate_series(1, 1e12)'}}
    """)
    async with Project(project_directory) as project:
        assert "more than 10 rows" in (await project.run(file)).error.message


async def test_tls_is_verified(run_query, monkeypatch, project_directory):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes().decode()
    authority.cert_pem.write_to_path(project_directory / "ca.pem")
    trustme.CA().cert_pem.write_to_path(project_directory / "other.pem")
    query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    with PostgresServer(certificate) as server:
        url = f"{server.create_database().url}?sslmode=verify-full&sslrootcert="
        monkeypatch.setenv("PG_URL", f"{url}ca.pem")
        assert (await run_query(query)).json == [{"ssl": True}]
        monkeypatch.setenv("PG_URL", f"{url}other.pem")
        assert "certificate verify failed" in (await run_query(query)).error.message


@pytest.mark.parametrize(("suffix", "expected"), [("", "verify-full"), ("?sslmode=disable", "disable")])  # fmt: skip
def test_a_remote_host_defaults_to_verified_tls(project, monkeypatch, suffix, expected):
    monkeypatch.setenv("PG_URL", f"postgres://db.example.com/shop{suffix}")
    assert build_connection_options(project.services, "pg")["sslmode"] == expected


@pytest.mark.parametrize("password", ["ab@Xq7k", "Xq7k%zz", "Xq7k/ab"])
async def test_a_malformed_url_is_not_quoted(run_query, monkeypatch, postgres, password):
    monkeypatch.setenv("PG_URL", f"postgres://me:{password}@127.0.0.1:{postgres.port}/shop")
    message = (await run_query("SELECT 1")).error.message
    assert "percent-encoded" in message and "Xq7k" not in message


async def test_a_missing_driver_names_the_extra(run_query, monkeypatch):
    monkeypatch.delitem(sys.modules, "dejarun_nodes.sql.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "dejarun[postgres]" in (await run_query("SELECT 1")).error.message
