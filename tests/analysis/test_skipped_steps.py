from dejarun.analysis import rerun_many


async def test_skipped_steps_are_not_counted_as_same(project, write_workflow):
    file = write_workflow("""
        each:
          type: loop
          nodes:
            large: {type: filter, config: {condition: "={{ $json.total > 1000 }}"}}
            label: {type: set, config: {fields: {label: large}}}
    """)
    await project.run(file, [{"total": 5}, {"total": 6}, {"total": 2000}])
    summary = (await rerun_many(project, file, "label")).to_summary_json()
    assert (summary["line"], summary["steps"]) == ("1 same, 2 skipped", 3)
    assert (summary["counts"]["same"], summary["counts"]["skipped"]) == (1, 2)
