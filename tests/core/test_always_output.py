"""The node option `always_output`."""

import pytest

from tests.support.runs import run_to_output


@pytest.mark.parametrize(
    ("before", "condition", "expected"),
    [
        ("true", "false", [{"read": 1}]),
        ("true", "true", [{"n": 1, "read": 1}]),
        ("false", "true", []),
    ],
)
async def test_only_an_executed_node_gives_an_empty_item(
    project, write_workflow, before, condition, expected
):
    file = write_workflow(f"""
        before: {{type: filter, config: {{condition: "={{{{ {before} }}}}"}}}}
        find: {{type: filter, always_output: true, config: {{condition: "={{{{ {condition} }}}}"}}}}
        after: {{type: set, config: {{fields: {{read: "={{{{ $('start').item.json.n }}}}"}}}}}}
    """)

    assert await run_to_output(project, file, [{"n": 1}]) == expected
