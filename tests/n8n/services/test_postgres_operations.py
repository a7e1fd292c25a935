"""The operations of the Postgres node, run against a real server."""

import pytest

from tests.n8n.services.conftest import build_node, convert_chain

ITEMS = [{"id": 1, "name": "O'Neil"}, {"id": 3, "name": "c"}]
COLUMNS = {
    "mappingMode": "defineBelow",
    "value": {"id": "={{ $json.id }}", "name": "={{ $json.name }}"},
    "matchingColumns": ["id"],
}
WHERE = {"values": [{"column": "id", "condition": ">=", "value": "={{ $json.id }}"}]}
ROWS = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
SUCCESS = {"success": True}
SELECT_ALL = {"sort": {"values": [{"column": "id"}]}, "returnAll": True}


def build_operation(operation, **parameters):
    table = {"__rl": True, "mode": "list", "value": "My Table"}
    table_parameters = {} if operation == "executeQuery" else {"table": table}
    return build_node("postgres", 2.6, {"operation": operation, **table_parameters, **parameters})


@pytest.fixture
def run_operation(run_chain, postgres):
    postgres.execute('CREATE TABLE "My Table" (id int PRIMARY KEY, name text)')
    postgres.execute("""INSERT INTO "My Table" VALUES (1, 'a'), (2, 'b')""")

    async def run_node(items, operation, status="completed", **parameters):
        node, credential = build_operation(operation, **parameters), {"type": "postgres"}
        return await run_chain(
            None, items, node, credential=credential, value=postgres.url, status=status
        )

    return run_node


@pytest.mark.parametrize(
    ("operation", "parameters", "items", "output", "rows"),
    [
        ("select", {"where": WHERE, "limit": 1}, [{"id": "2"}], ROWS[1:], ROWS),
        ("insert", {"columns": COLUMNS}, ITEMS[1:], ITEMS[1:], [*ROWS, ITEMS[1]]),
        (
            "insert",
            {"columns": COLUMNS, "options": {"skipOnConflict": True}},
            ITEMS[:1],
            [SUCCESS],
            ROWS,
        ),
        ("update", {"columns": COLUMNS}, ITEMS[:1], ITEMS[:1], [ITEMS[0], ROWS[1]]),
        ("upsert", {"columns": COLUMNS}, ITEMS, ITEMS, [ITEMS[0], ROWS[1], ITEMS[1]]),
        ("deleteTable", {"deleteCommand": "delete", "where": WHERE}, ROWS[1:], [SUCCESS], ROWS[:1]),
        ("deleteTable", {}, ITEMS, [SUCCESS], []),
        (
            "executeQuery",
            {
                "query": 'BEGIN;\nDELETE FROM "My Table" WHERE id = 1;\nCOMMIT;',
                "options": {"queryBatching": "independently"},
            },
            ITEMS,
            [SUCCESS, SUCCESS],
            ROWS[1:],
        ),
        ("executeQuery", {"query": "WITH a AS (SELECT 1) SELECT 1 LIMIT 0"}, ITEMS, [], ROWS),
    ],
)
async def test_an_operation_gives_n8ns_output(
    run_operation, operation, parameters, items, output, rows
):
    assert (await run_operation(items, operation, **parameters)).output == output
    assert (await run_operation([{}], "select", **SELECT_ALL)).output == rows


async def test_an_update_of_a_missing_row_fails(run_operation):
    result = await run_operation(ITEMS[1:], "update", status="failed", columns=COLUMNS)

    assert result.error.kind == "no-match"


@pytest.mark.parametrize(("batching", "count"), [("single", 1), ("independently", 0)])
def test_a_commit_for_each_item_is_reported_if_n8n_has_one_for_all(batching, count):
    node = build_operation("insert", columns=COLUMNS, options={"queryBatching": batching})

    problems = convert_chain(node).problems

    assert sum("committed on its own" in problem.message for problem in problems) == count


def test_rows_of_several_statements_are_opaque():
    node = build_operation("executeQuery", query="SELECT 1; SELECT 2")

    assert convert_chain(node).opaque_names == ["n1"]
