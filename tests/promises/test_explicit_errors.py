"""The promise Loud, over generated data: the right value, or an error or warning."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.generated import SEEDED

KEYS = st.sampled_from(["name", "title", "topic", "tags"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("abé", max_size=2),
    lambda inner: st.dictionaries(KEYS, inner, max_size=3),
)
ABSENT = object()


async def evaluate_expression(project, write_workflow, expression, json):
    file = write_workflow("a: {type: set}")
    config = {"keep": False, "fields": {"value": expression}}
    return await project.rerun(file, "a", config=config, input=json)


@settings(SEEDED, max_examples=150)
@given(
    json=st.dictionaries(KEYS, DATA),
    path=st.lists(KEYS, min_size=1, max_size=3),
    form=st.sampled_from(["=%s", "={{ [%s][0] }}", "={{ ({a: %s}).a }}"]),
)
async def test_loud_a_path_gives_its_value_or_names_what_is_missing(
    project, write_workflow, json, path, form
):
    value = json
    for key in path:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT

    result = await evaluate_expression(
        project, write_workflow, form % ".".join(["$json", *path]), json
    )

    if value is ABSENT:
        assert result.status == "failed"
        assert (result.error.kind, result.error.item) == ("missing-path", 0)
        assert result.error.line
        assert ".".join(path).startswith(result.error.details["path"])
    else:
        assert result.outputs["main"][0].json == {"value": value}


@settings(SEEDED, max_examples=100)
@given(
    number=st.integers(2**52, 2**54) | st.integers(-(10**30), 10**30),
    form=st.sampled_from(
        ["=$json.n", "=[$json.n][0]", "=JSON.parse(JSON.stringify($json)).n", "=Number($json.n)"]
    ),
)
async def test_loud_an_integer_keeps_its_digits_or_warns(project, write_workflow, number, form):
    result = await evaluate_expression(project, write_workflow, form, {"n": number})

    [item] = result.outputs["main"]
    if "Number" in form and abs(number) >= 2**53:
        assert any("2^53" in warning for warning in result.warnings)
    else:
        assert (type(item.json["value"]), item.json["value"]) == (int, number)
