import json

import pytest

DIGIT_KEYS = {"patternProperties": {r"^\d+$": {"type": "number"}}, "additionalProperties": False}
LETTER_KEYS = {"patternProperties": {r"^\p{L}+$": True}, "additionalProperties": False}


@pytest.fixture
def write_module(project_directory, write_workflow):
    def write_schema(value_schema):
        schema = {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": {"value": value_schema, "child": {"$ref": "#"}},
        }
        (project_directory / "node.js").write_text(f"""
            export const sideEffects = "pure";
            export const inputSchema = {json.dumps(schema)};
            export function execute(input) {{ return input; }}
        """)
        return write_workflow("validate: {type: ./node.js}")

    return write_schema


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"pattern": r"^\p{L}+$"}, "Zoë", "Zo3"),
        ({"pattern": r"^\d+$"}, "12", "12\n"),
        ({"pattern": r"^\d+$"}, 5, "١٢"),
        ({"pattern": r"^(?<n>\d)\-\k<n>\\$"}, "1-1\\", "1-2\\"),
        ({"pattern": "^.$"}, "😀", "\r"),
        (DIGIT_KEYS, {"12": 1}, {"١٢": 1}),
        (DIGIT_KEYS, {}, {"12": "a"}),
        (LETTER_KEYS, {"é": 1}, {"1": 1}),
    ],
)
async def test_patterns_follow_ecma_262(project, write_module, schema, valid, invalid):
    file = write_module(schema)
    assert (await project.run(file, [{"value": valid, "child": {"value": valid}}])).error is None
    for item in ({"value": invalid}, {"child": {"value": invalid}}):
        assert "does not fit the schema" in (await project.run(file, [item])).error.message


@pytest.mark.parametrize("pattern", ["(?P<n>a)", r"a\Z", "("])
async def test_check_rejects_a_pattern_that_is_not_ecma_262(project, write_module, pattern):
    write_module({"pattern": pattern})
    [problem] = await project.check()
    assert "properties.value.pattern" in problem.message
