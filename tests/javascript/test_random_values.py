"""Each step has its own seed, and its recorded seed reproduces its random values."""

import pytest

from dejarun.pins import make_pin
from tests.support.runs import get_json_values, make_numbered_items, run_to_output

RANDOM_NODE = """{type: set, config: {fields: {
    fraction: '={{ Math.random() }}',
    uuids: '={{ [crypto.randomUUID(), crypto.randomUUID()] }}',
    integer: '={{ crypto.randomInt(2 ** 48) }}',
    token: '={{ crypto.randomBytes(16).toString("hex") }}'}}}""".replace("\n", "")


async def test_steps_have_distinct_seeds_and_rerun_with_the_same_values(project, write_workflow):
    file = write_workflow(f"first: {RANDOM_NODE}\nsecond: {RANDOM_NODE}")
    output = await run_to_output(project, file, make_numbered_items(3))
    seeds = [step.seed for step in (await project.record("last")).steps]
    assert len(set(seeds)) == len(seeds) == 3
    assert len({uuid for item in output for uuid in item["uuids"]}) == 6
    assert len({item["integer"] for item in output}) == 3
    for node in ("first", "second"):
        assert (await project.rerun(file, node)).verdict == "same"


async def test_seed_option_fixes_the_run_and_is_not_recorded(project, write_workflow):
    file = write_workflow(f"node: {RANDOM_NODE}")
    outputs = [await run_to_output(project, file, seed=seed) for seed in ("one", "other", "one")]
    assert outputs[0] == outputs[2] != outputs[1]
    assert not any("one" in step.seed for step in (await project.record("last")).steps)


async def test_crypto_does_not_draw_from_math_random(project, write_workflow):
    draws = "[crypto.randomInt(2 ** 48), crypto.randomUUID()]"
    outputs = [
        await run_to_output(
            project,
            write_workflow(
                f"node: {{type: code, config: {{source: '{prelude} return {{a: {draws}}}'}}}}"
            ),
            seed="fixed",
        )
        for prelude in ("", "Math.random();")
    ]
    assert outputs[0] == outputs[1]


async def test_random_int_covers_exactly_its_range(project, write_workflow):
    source = "return {values: Array.from({length: 200}, () => crypto.randomInt(-2, 3))}"
    file = write_workflow(f"node: {{type: code, config: {{source: '{source}'}}}}")
    [item] = await run_to_output(project, file, seed="fixed")
    assert set(item["values"]) == {-2, -1, 0, 1, 2}


@pytest.mark.parametrize("draw", ["crypto.randomUUID()", "Math.random()"])
async def test_module_values_do_not_depend_on_earlier_requests(
    project_directory, project, write_workflow, draw
):
    (project_directory / "m.js").write_text(
        f"export const sideEffects = 'pure'; export function execute() {{ return {{a: {draw}}} }}"
    )
    outputs = []
    for field in ("one", "other"):
        file = write_workflow(f"""
            before: {{type: set, config: {{fields: {{{field}: '={{{{ Math.random() }}}}'}}}}}}
            module: {{type: ./m.js}}
        """)
        outputs.append(await run_to_output(project, file, seed="fixed"))
    assert outputs[0] == outputs[1]
    assert get_json_values((await project.rerun(file, "module")).outputs["main"]) == outputs[1]


async def test_format_1_seed_keeps_its_generators(project, write_workflow, monkeypatch):
    """The expected values come from version 0.1.0."""
    seed = "0f15529aeafeeaaab517ebd1d1795b01"
    expected = {
        "fraction": 0.8206149449319644,
        "uuids": ["128a7e19-329c-4540-876e-c74ff0064669", "d2b256a1-6465-47f2-8020-2fcc915fb656"],
        "integer": 129414583488424,
        "token": "4a153fa2bfc8abd07a5a107063ed4c8c",
    }
    file = write_workflow(f"node: {RANDOM_NODE}")
    with monkeypatch.context() as patch:
        patch.setattr("dejarun.engine.runner.derive_seed", lambda *_: seed)
        await project.run(file)
    assert get_json_values((await project.rerun(file, "node")).outputs["main"]) == [expected]
    pin = await make_pin(project, file, "node")
    assert seed not in pin.text
