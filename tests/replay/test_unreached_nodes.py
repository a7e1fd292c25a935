"""Re-running a node that the failed iteration did not reach."""

import pytest

from dejarun import NoRecord
from tests.support.runs import edit_file, resume_run

BLOG = """
each:
  type: loop
  nodes:
    title: {type: set, config: {fields: {title: "={{ $json.name.trim() }}"}}}
    tags: {type: set, config: {fields: {tags: "={{ $json.tags.join(',') }}"}}}
    publish: {type: http, config: {method: POST, url: URL/posts, json: "={{ $json }}"}}
"""
TOPICS = [{"name": "a", "tags": []}, {"heading": "b", "tags": ["x"]}, {"name": "c", "tags": []}]
TITLE_FIX = "$json.name.trim()", "($json.name ?? $json.heading).trim()"


@pytest.fixture
def run_to_failure(project, write_workflow, http_server):
    async def run_workflow(text=BLOG, items=TOPICS):
        file = write_workflow(text.replace("URL", http_server.url))
        await project.run(file, items)
        return file

    return run_workflow


async def confirm_rerun(project, file, step):
    question = await project.rerun(file, step)
    return await project.rerun(file, step, confirm=question.confirmation.token)


async def test_the_input_is_from_a_replay_of_the_failed_iteration(
    project, run_to_failure, http_server
):
    file = await run_to_failure()
    edit_file(file, *TITLE_FIX)

    result = await project.rerun(file, "tags")

    assert (result.step, result.verdict) == ("each/1/tags", "new")
    assert result.outputs["main"][0].json == {"heading": "b", "title": "b", "tags": "x"}
    assert "replay of the draft" in result.notes[0]
    assert len(http_server.requests) == 1


async def test_an_unfixed_failure_is_named_instead_of_using_an_earlier_iteration(
    project, run_to_failure
):
    file = await run_to_failure()

    with pytest.raises(NoRecord, match=r"`each/1/publish`.*`each/1/title` fails first"):
        await project.rerun(file, "publish")
    assert (await project.rerun(file, "each/0/tags")).verdict == "same"


@pytest.mark.parametrize("suffix", ["", " + Math.random() + Date.now()"])
async def test_the_resume_adopts_a_confirmed_write(project, run_to_failure, http_server, suffix):
    file = await run_to_failure()
    edit_file(file, TITLE_FIX[0], TITLE_FIX[1] + suffix)
    if suffix:
        edit_file(file, "join(',')", "join(',')" + suffix)

    assert (await confirm_rerun(project, file, "publish")).status == "completed"
    await project.rerun(file, "publish")
    assert len(http_server.posted) == 2
    result = await resume_run(project, keep=True)

    assert result.status == "completed"
    assert [post["title"][0] for post in http_server.posted] == ["a", "b", "c"]


async def test_an_earlier_write_must_be_confirmed_first(project, run_to_failure, http_server):
    announce = "    announce: {type: http, config: {method: POST, url: URL/posts, json: {n: 1}}}\n"
    file = await run_to_failure(BLOG + announce)
    edit_file(file, *TITLE_FIX)

    with pytest.raises(NoRecord, match="`each/1/publish` is not recorded"):
        await project.rerun(file, "announce")
    await confirm_rerun(project, file, "publish")
    await confirm_rerun(project, file, "announce")

    assert (await resume_run(project)).status == "completed"
    assert [post.get("title") for post in http_server.posted] == ["a", None, "b", None, "c", None]


async def test_nested_loops_calls_and_a_failed_first_iteration(
    project, run_to_failure, write_workflow
):
    write_workflow('mark: {type: set, config: {fields: {seen: "={{ $json.title }}"}}}', "callee")
    nested = BLOG.partition("    tags:")[0] + (
        "    inner:\n      type: loop\n      nodes:\n"
        "        notify: {type: call, config: {workflow: ./callee.flow.yaml}}\n"
    )
    for items, iteration in ((TOPICS, 1), (TOPICS[1:], 0)):
        file = await run_to_failure(nested, items)
        edit_file(file, *TITLE_FIX)
        address = f"each/{iteration}/inner/0/notify"

        assert (await project.rerun(file, "notify")).step == address
        result = await project.rerun(file, f"{address}/mark")
        assert result.outputs["main"][0].json["seen"] == "b"


async def test_a_failure_that_the_loop_handled_selects_its_iteration(project, run_to_failure):
    file = await run_to_failure(BLOG.replace("type: loop", "type: loop\n  on_error: continue"))
    edit_file(file, *TITLE_FIX)

    assert (await project.rerun(file, "tags")).step == "each/1/tags"


async def test_supplied_input_applies_in_the_failed_iteration(project, run_to_failure):
    file = await run_to_failure()
    config = {"fields": {"index": "={{ $loop.index }}"}}

    result = await project.rerun(file, "tags", input=[{"n": 1}], config=config)

    assert result.outputs["main"][0].json == {"n": 1, "index": 1}
