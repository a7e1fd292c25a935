"""Ordinary expressions give the values that Node gives. See `node_reference/generate.cjs`."""

import json
from pathlib import Path

from tests.support.runs import get_step_warnings, run_to_output

DIRECTORY = Path(__file__).parent / "node_reference"
EXPRESSIONS = (DIRECTORY / "expressions.txt").read_text(encoding="utf-8").splitlines()
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text(encoding="utf-8"))
ITEM = json.loads((DIRECTORY / "item.json").read_text(encoding="utf-8"))


def assert_matches_node(values):
    """Compares JSON texts, because in Python `True == 1` and key order is ignored."""
    actual = dict(zip(EXPRESSIONS, map(json.dumps, values), strict=True))
    assert actual == {expression: json.dumps(value) for expression, value in EXPECTED.items()}


def test_expected_values_cover_every_expression():
    assert list(EXPECTED) == EXPRESSIONS
    assert len(EXPRESSIONS) >= 300


async def test_expressions_match_node(project, write_workflow):
    fields = {"values": [f"={{{{ {expression}\n}}}}" for expression in EXPRESSIONS]}
    node = json.dumps({"type": "set", "config": {"fields": fields}}, ensure_ascii=False)

    [output] = await run_to_output(project, write_workflow(f"it: {node}"), ITEM)

    assert_matches_node(output["values"])


async def test_code_matches_node_without_coercion_warnings(project, write_workflow):
    elements = "".join(f"({expression}\n)," for expression in EXPRESSIONS)
    config = {"source": f"return {{values: [{elements}]}}"}
    node = json.dumps({"type": "code", "config": config}, ensure_ascii=False)

    [output] = await run_to_output(project, write_workflow(f"it: {node}"), ITEM)

    assert_matches_node(output["values"])
    assert [
        text for text in await get_step_warnings(project, "it") if "is missing" not in text
    ] == []


async def test_module_matches_node_without_warnings(project, module, project_directory):
    file = module("")
    elements = "".join(f"({expression}\n)," for expression in EXPRESSIONS)
    source = f"export const execute = ($json) => ({{values: [{elements}]}})"
    (project_directory / "nodes" / "own.js").write_text(source, encoding="utf-8")

    [output] = await run_to_output(project, file, ITEM)

    assert_matches_node(output["values"])
    assert await get_step_warnings(project, "own") == []
