import pytest


@pytest.mark.parametrize(
    ("key", "is_valid"),
    [
        ("={{ $json.body.id }}", True),
        ("id-{{ $input.item.json.body.id }}", True),
        ("=$json.body.id", True),
        ("{{ 1 }}-$json.id", False),
        ("={{ `$json.id` }}", False),
        ("={{ 1 /* $input */ }}", False),
    ],
)
async def test_key_must_read_the_request_in_code(project, write_workflow, key, is_valid):
    write_workflow(
        f"nodes:\n  hook: {{type: webhook, config: {{path: a, idempotency_key: '{key}'}}}}"
    )
    problems = await project.check()
    assert ["reads the request" in each.message for each in problems] == (
        [] if is_valid else [True]
    )
