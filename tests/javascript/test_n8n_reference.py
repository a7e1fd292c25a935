"""Templates give what n8n 2.41.1 gives. `n8n_reference/generate.cjs` records its results."""

import json
from pathlib import Path

from tests.support.n8n_mode import format_set_node, format_workflow

DIRECTORY = Path(__file__).parent / "n8n_reference"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


def test_every_extension_method_has_a_case():
    from dejarun.expressions.n8n.names import EXTENSION_METHODS

    assert len(EXTENSION_METHODS) == 79
    assert [n for n in EXTENSION_METHODS if not any(f".{n}(" in text for text in EXPECTED)] == []


async def test_templates_give_the_results_of_n8n(project, write_workflow):
    nodes = "\n".join(
        f"n{index}: {format_set_node(template)[:-1]}, from: start, on_error: route}}"
        for index, template in enumerate(EXPECTED)
    )
    item = json.loads((DIRECTORY / "item.json").read_text())
    await project.run(write_workflow(format_workflow(nodes)), [item])

    record, results = await project.record("last"), {}
    for index, template in enumerate(EXPECTED):
        items = (await record.outputs(record.step(f"n{index}"))).get("main")
        results[template] = {"value": items[0].json.get("value")} if items else {"fails": True}
    assert {k: (v, EXPECTED[k]) for k, v in results.items() if v != EXPECTED[k]} == {}
