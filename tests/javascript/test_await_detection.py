import json

import pytest

from dejarun.expressions.code import ScriptSource


@pytest.mark.parametrize(
    ("source", "is_async"),
    [
        ("return {n: await Promise.resolve(1)}", True),
        ("return {n: await (Promise.resolve(1))}", True),
        ("return {n: (await [1])[0]}", True),
        ("return {n: +`${await Promise.resolve(1)}`}", True),
        ("for await (const n of [Promise.resolve(1)]) return {n}", True),
        ("return {n: {await: 1}.await} // await", False),
        ("return {n: +/await/.test('await')}", False),
    ],
)
async def test_only_the_await_keyword_makes_a_script_async(
    project, write_workflow, source, is_async
):
    assert ScriptSource(source, is_script=True).is_async is is_async
    result = await project.run(
        write_workflow(f"script: {{type: code, config: {{source: {json.dumps(source)}}}}}")
    )
    assert [item.json for item in result.output] == [{"n": 1}]
