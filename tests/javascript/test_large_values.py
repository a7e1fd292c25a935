"""Fields that stay out of JavaScript, and long strings that Python serializes, change no result."""

import json

import pytest

from dejarun import Project
from dejarun.common.items import encode_json
from dejarun.engine import hidden_fields
from dejarun.expressions.visible_keys import find_visible_keys
from tests.support.runs import run_to_output

TEXT = 'é "x" \\ 😀\n' * 1500
ITEMS = [
    {"html": TEXT, "id": 0, "7": "seven", "rows": [{"a": 1.5}], "big": 2**70, "name": "a", "z": 1},
    {"html": "b" + TEXT, "id": 1, "7": None, "rows": [], "big": 1, "name": "b", "z": 2},
    {"id": 2, "z": 3, "other": TEXT, "name": "a", "tags": ["x"]},
]
RESPELLED = [{"2": 0, "1": 0}, 1.0, -0.0, 1e20, 1e300, [{"a": 2.0}]]
HIDING_SCRIPTS = [
    "return items",
    "return {...$json, name: $json.name.toUpperCase(), extra: 1}",
    "return $input.all().map(({json}) => ({json: {first: 1, ...json, id: json.id + 1}}))",
    "for (const item of items) { item.json.seen = true; delete item.json.z }\nreturn items",
    "return items.filter((item) => 'tags' in item.json || item.json['id'] > 0)",
    "const {name, ...rest} = $json; console.log(name.length + 1); return {rest, all: [$json]}",
    "const [a, b] = items; return {...a.json, ...b.json, ...a.json}",
    "const [a, , c] = items; console.log('once'); return {...a.json, ...c.json, ...a.json}",
    "return {['ht' + 'ml']: 1, ...$json, ['bi' + 'g']: 2}",
    "const groups = {}; for (const {json} of items) (groups[json.name] ??= []).push(json)\n"
    "return Object.entries(groups).map(([name, members]) => ({name, members}))",
    "return Object.assign({}, $json, {text: JSON.stringify($json.name), n: $json[3 + 4] ?? 0})",
    "throw $json",
]
OBSERVING_SCRIPTS = [
    "return {n: Object.keys($json).length}",
    "const copy = {...$json}; return {n: Object.values(copy).length}",
    "return {n: JSON.stringify(items).length}",
    "return {n: items.map(JSON.stringify).length}",
    "let n = 0; for (const key in $json) n++; return {n}",
    "const key = 'ht' + 'ml'; return {n: $json[key].length}",
    "const {['ht' + 'ml']: text} = $json; return {n: text.length}",
    "const key = 'ht' + 'ml'; return {n: key in $json}",
    "const key = 'ht' + 'ml'; return {n: $json.hasOwnProperty(key)}",
    "const o = {}; Object.assign(o, $json); return {n: Object.keys(o).length}",
    "const o = {}; o.inner = $json; return {n: JSON.stringify(o).length}",
    "$json.copy = {...$json}; return {n: JSON.stringify($json.copy).length}",
    "$json.rows.push({...items[1].json}); return {n: JSON.stringify($json.rows).length}",
    "const json = {copy: $json}; return {n: JSON.stringify(json.copy).length}",
    "return {n: $json.toJsonString().length}",
    "return {n: $json['\\x68tml'].length}",
    "return {n: eval('$json.ht' + 'ml').length}",
    "return {n: $now.toISO($json)}",
    "console.log($json); return {}",
]


@pytest.fixture
async def small_project(project_directory):
    """A project whose scripts have 8 MB of memory."""
    (project_directory / "dejarun.toml").write_text(f"[limits]\nscript_bytes = {8 * 2**20}\n")
    async with Project(project_directory) as project:
        yield project


async def run_code(project, write_workflow, source, items):
    """Return the output as JSON with the messages, or the error, for each mode."""
    results = []
    for mode, prefix in [("all", ""), ("each", ""), ("all", "expressions: n8n\n")]:
        node = json.dumps({"type": "code", "config": {"source": source, "mode": mode}})
        result = await project.run(
            write_workflow(f"{prefix}nodes: {{start: {{type: manual}}, it: {node}}}"), items
        )
        record = await project.record("last")
        step = record.step("it")
        results.append((result.error, encode_json(await record.outputs(step)), step.messages))
    return results


async def assert_same_as_whole_items(project, write_workflow, monkeypatch, source, items):
    assert hidden_fields._is_input_large(items)
    actual = await run_code(project, write_workflow, source, items)
    with monkeypatch.context() as patch:
        patch.setattr(hidden_fields, "find_visible_keys", lambda _: None)
        assert actual == await run_code(project, write_workflow, source, items), source


async def test_hidden_fields_equal_whole_items(project, write_workflow, monkeypatch):
    for source in HIDING_SCRIPTS:
        assert "html" not in find_visible_keys(source), source
        await assert_same_as_whole_items(project, write_workflow, monkeypatch, source, ITEMS)


async def test_hidden_values_are_spelled_as_javascript_does(project, write_workflow, monkeypatch):
    for value in RESPELLED:
        items = [{**item, "value": value} for item in ITEMS]
        await assert_same_as_whole_items(
            project, write_workflow, monkeypatch, "return items", items
        )


@pytest.mark.parametrize("source", OBSERVING_SCRIPTS)
def test_script_that_can_observe_any_key_gets_whole_items(source):
    assert find_visible_keys(source) is None


async def test_hidden_fields_do_not_count_against_the_memory_limit(small_project, write_workflow):
    items = [{"id": index, "text": "x" * 2**20} for index in range(12)]
    node = json.dumps({"type": "code", "config": {"source": "return items.reverse()"}})

    assert await run_to_output(small_project, write_workflow(f"it: {node}"), items) == items[::-1]


async def test_long_strings_keep_every_character(project, write_workflow):
    units = ["a", '"\\\n\x01', "é", "柳😀", "a\0b", "\u2028"]
    source = "return {texts: $json.units.map((unit) => unit.repeat(50_000)), last: 1}"
    node = json.dumps({"type": "code", "config": {"source": source}})

    outputs = await run_to_output(project, write_workflow(f"it: {node}"), {"units": units})

    assert outputs == [{"texts": [unit * 50_000 for unit in units], "last": 1}]


async def test_repeated_long_string_reaches_the_memory_limit(small_project, write_workflow):
    source = "return {texts: Array(100).fill('x'.repeat(2 ** 20))}"
    node = json.dumps({"type": "code", "config": {"source": source}})

    result = await small_project.run(write_workflow(f"it: {node}"), {})

    assert result.error.kind == "memory-limit"
