"""An append that keeps the list out of JavaScript gives the same variables as the general path."""

import json

import pytest

from dejarun import Project
from dejarun.common.items import encode_json
from dejarun.engine import appends
from tests.support.runs import make_numbered_items

OPTIMIZED = [
    {"all": "=[...$vars.all, $json.n]"},
    {"all": "=[...($vars.all ?? []), {n: $json.n, text: 'é'.repeat(300)}, 1e20, 0.5]"},
    {"all": "=($vars['all'] || []).concat([$json.n, [true]], 'x')"},
    {"all": "=$vars.all.concat($json.n % 2 ? [] : $json)", "n": "=$vars.n + 1"},
    {"none": "=[...($vars.none ?? []), ...($json.n > 2 ? [1] : [])]"},
]
GENERAL = [
    {"all": "=[...$vars.all, $vars.all.length]"},
    {"all": "=[...$vars.all, 1]", "n": "=$vars.all.length"},
    {"all": "=[...$vars.all, 1]", "copy": "=$vars.all"},
    {"all": "=[...$vars.all, Object.values($vars)[0].length]"},
    {"all": "=[...$vars.all, eval('$vars').all.length]"},
    {"all": "=[$json.n, ...$vars.all]"},
    {"all": "=[...$vars.all.slice(1), $json.n]"},
    {"all": "=[...$vars.all, $json.n].slice(-2)"},
    {"all": "=[...($vars.all && []), $json.n]"},
    {"copy": "=[...$vars.all, $json.n]"},
    {"text": "=$vars.text.concat($json.n)"},
]


@pytest.mark.parametrize("assignments", OPTIMIZED + GENERAL, ids=str)
async def test_variables_equal_those_of_the_general_path(tmp_path, monkeypatch, assignments):
    variables = {"all": [1.0, {"2": 0, "1": 0}], "n": 0, "text": "a"}
    body = {"add": {"type": "vars", "config": {"set": assignments}}}
    nodes = {
        "start": {"type": "manual"},
        "each": {"type": "loop", "nodes": body},
        "result": {"type": "set", "config": {"fields": {"variables": "=$vars"}}},
    }
    (tmp_path / "dejarun.toml").touch()
    (tmp_path / "a.flow.yaml").write_text(json.dumps({"variables": variables, "nodes": nodes}))
    bases = []
    monkeypatch.setattr(
        appends,
        "Append",
        lambda *fields, new=appends.Append: bases.append(fields[0]) or new(*fields),
    )

    async def run_workflow():
        result = await project.run("a.flow.yaml", make_numbered_items(6))
        recorded = await project.rerun("a.flow.yaml", "result")
        assert recorded.outputs["main"] == result.output
        return encode_json(result.output)

    async with Project(tmp_path) as project:
        actual = await run_workflow()
        assert any(base is not None for base in bases) == (assignments in OPTIMIZED)
        monkeypatch.setattr(appends, "_find_appends", lambda _: {})
        assert actual == await run_workflow()
