"""`$('x').item` after a loop's `error` port reads the item's failed iteration."""

import pytest

CHARGE = """
        validate: {type: set, config: {fields: {name: "={{ $json.name.trim() }}"}}}
        charge: {type: set, config: {fields: {charge: "ch_{{ $json.name }}"}}}
        ship: {type: set, config: {fields: {zip: "={{ $json.zip.trim() }}"}}}"""
REFUND = """
    refund:
      type: set
      from: order.error
      config: {keep: false, fields: {charge: "={{ $('charge').item?.json.charge ?? null }}"}}
"""
ITEMS = [{"name": "a", "zip": "1"}, {"name": "b"}, {"name": None}, {"name": "d"}]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("config: {}", ["ch_b", None, "ch_d"]),
        ("config: {concurrency: 4}", ["ch_b", None, "ch_d"]),
        ("retry: {tries: 2, delay: 1ms}", ["ch_b", None, "ch_d"]),
        ("config: {batch: 2}", ["ch_a", "ch_b", None, None]),
    ],
)
async def test_error_item_reads_its_own_iteration(project, write_workflow, keys, expected):
    loop = f"    order:\n      type: loop\n      on_error: route\n      {keys}\n      nodes:"
    file = write_workflow(loop + CHARGE + REFUND)
    result = await project.run(file, ITEMS)
    assert [item.json["charge"] for item in result.output] == expected
    assert (await project.rerun(file, "refund")).outputs["main"] == result.output


async def test_error_item_reads_inside_a_nested_loop(project, write_workflow):
    loops = "    order:\n      type: loop\n      on_error: route\n      nodes:\n"
    loops += "       inner:\n        type: loop\n        nodes:"
    file = write_workflow(loops + CHARGE.replace("\n", "\n  ") + REFUND)
    result = await project.run(file, ITEMS)
    assert [item.json["charge"] for item in result.output] == ["ch_b", None, "ch_d"]
