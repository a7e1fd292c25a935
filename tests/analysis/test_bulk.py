"""Re-running one node on many recorded steps."""

import random

import pytest

from dejarun import NoRecord, UsageError
from dejarun.analysis import rerun_many
from tests.analysis.conftest import edit_file, make_topics


def get_verdicts(summary):
    return {result.step: result.verdict for result in summary.results}


async def test_a_draft_that_fixes_one_iteration_and_breaks_another(project, titles):
    await project.run(
        titles,
        [*make_topics("a"), {"topic": {"name": "b", "title": 7}}, *make_topics("c", key="title")],
    )
    edit_file(titles, "$json.topic.name.trim()", "($json.topic.title ?? $json.topic.name).trim()")
    summary = await rerun_many(project, titles, "title", keep=True)
    assert get_verdicts(summary) == {
        "each/0/title": "same",
        "each/1/title": "broken",
        "each/2/title": "fixed",
    }
    assert (summary.line, summary.ok) == ("1 fixed, 1 same, 1 broken", False)
    broken, fixed = summary.groups
    assert fixed.title == "`topic.name` is missing"
    run = broken.example.run[:8]
    assert (
        summary.format_command(broken.example)
        == f"dejarun rerun main.flow.yaml each/1/title --run {run}"
    )


async def test_like_changes_are_one_group_across_runs(project, titles):
    for _ in range(3):
        await project.run(titles, make_topics("a", "B", "c"))
    edit_file(titles, ".trim()", ".toUpperCase()")
    summary = await rerun_many(project, titles, "title", runs=2)
    assert (summary.line, summary.runs, summary.ok) == ("2 same, 4 changed", 2, True)
    [group] = summary.to_json()["summary"]["groups"]
    assert (group["path"], group["count"]) == ("title", 4)
    assert (group["example"]["before"], group["example"]["after"]) == ("a", "A")


async def test_a_new_node_is_tried_in_every_iteration(project, titles):
    await project.run(titles, make_topics("a", "bb"))
    added = "      size: {type: set, config: {fields: {n: '={{ $json.title[1].length }}'}}}\n"
    summary = await rerun_many(project, titles, "size", draft=titles.read_text() + added, keep=True)
    assert [(r.verdict, r.status) for r in summary.results] == [
        ("new", "failed"),
        ("new", "completed"),
    ]
    assert not summary.ok


async def test_no_run_is_a_refusal_and_not_a_pass(project, titles):
    with pytest.raises(NoRecord, match="no recorded run"):
        await rerun_many(project, titles, "title", runs=5)


async def test_an_unchanged_draft_is_the_same_for_every_pure_step(project, write_workflow):
    file = write_workflow("""
        variables: {count: 0}
        nodes:
          start: {type: manual}
          each:
            type: loop
            nodes:
              stamp:
                type: set
                config: {fields: {at: "={{ $now.toISO() }}", lot: "={{ Math.random() }}"}}
              half: {type: if, config: {condition: "={{ Math.random() < 0.5 }}"}}
              script:
                type: code
                from: half.true
                config:
                  source: |
                    console.log($json.id);
                    return {id: $('start').item.json.id + 1n, at: Date.now(), n: $vars.count};
              count:
                type: vars
                from: [script, half.false]
                config: {set: {count: "={{ $vars.count + $('stamp').first().json.lot }}"}}
    """)
    steps = []
    for run in range(2):
        items = [{"id": 2**60 + run * 100 + n} for n in range(60)]
        result = await project.run(file, items, on_step=steps.append)
        assert result.status == "completed", result.error
    for node in ("stamp", "half", "script", "count"):
        skipped_count = sum(step.node == node and step.status == "skipped" for step in steps)
        expected = f"{120 - skipped_count} same, {skipped_count} skipped".removesuffix(
            ", 0 skipped"
        )
        assert (await rerun_many(project, file, node, runs=2)).line == expected, node


async def test_each_result_is_the_one_that_a_single_re_run_gives(project, write_workflow):
    """Batching steps into one JavaScript request exposes no step's data to another."""
    file = write_workflow("""
        each:
          type: loop
          config: {batch: 2}
          nodes:
            bare: {type: set, config: {keep: false, fields: {n: "={{ $json.n }}"}}}
            use: {type: set, config: {fields: {v: "={{ $json.n + 0 }}"}}}
    """)
    generator = random.Random(3)
    items = [
        {"n": n, "tag": generator.choice(["a\tb\n", "é" * 300, None, 2**70])} for n in range(90)
    ]
    await project.run(file, items)
    draft = file.read_text().replace(
        "$json.n + 0",
        "$json.n % 3 ? $('start').item.json.tag.toString() : "
        "$json.n > 40 ? [$step.key, $('start').all().reverse()[0].json.n] : $itemIndex",
    )
    summary = await rerun_many(project, file, "use", draft=draft, keep=True)
    assert summary.total == 45
    assert summary.counts.keys() == {"changed", "broken"}
    for result in summary.results:
        alone = await project.rerun(file, result.step, draft=draft)
        assert (result.outputs, result.error) == (alone.outputs, alone.error)


async def test_an_endless_loop_breaks_only_its_own_step(project, write_workflow):
    file = write_workflow("""
        each:
          type: loop
          nodes:
            run: {type: code, timeout: 0.4, config: {source: "return {n: $json.n}"}}
    """)
    await project.run(file, [{"n": n} for n in range(30)])
    edit_file(file, "return", "while ($json.n === 17); return")
    summary = await rerun_many(project, file, "run")
    assert summary.line == "29 same, 1 broken"
    assert summary.groups[0].example.step == "each/17/run"


async def test_without_every_an_address_means_that_step_of_each_run(project, titles):
    for _ in range(2):
        await project.run(titles, make_topics("a", "b", "c"))
    summary = await rerun_many(project, titles, "each/1/title", runs=5, every=False, keep=True)
    assert [result.step for result in summary.results] == ["each/1/title"] * 2


async def test_progress_ends_at_the_whole_and_history_is_left_alone(project, titles):
    for _ in range(3):
        await project.run(titles, make_topics("a", "b"))
    seen, cursor = [], await project.cursor()
    await rerun_many(project, titles, "title", runs=3, on_progress=seen.append)
    assert seen[0].fraction < 1
    assert seen[-1] == (6, 3, 3, 1)
    assert await project.cursor() == cursor


async def test_a_run_of_another_workflow_is_refused(project, titles, write_workflow):
    other = await project.run(
        write_workflow("title: {type: set, config: {fields: {a: 1}}}", "other")
    )
    with pytest.raises(UsageError, match="is of `other`, not of `main`"):
        await rerun_many(project, titles, "title", run=other.run)
