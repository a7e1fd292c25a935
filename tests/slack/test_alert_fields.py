async def test_alert_names_only_fields_that_the_workflow_names(team, project, write_workflow):
    file = write_workflow(
        "greet: {type: set, config: {fields: {a: '={{ $json.name.trim() + Object.keys($json.scores) }}'}}}"
    )
    await project.run(file, {"name": "a", "scores": {"Alice": 1, "Carol": 1}})
    await project.run(file, {"scores": {"Bob": 1, "Carol": "1"}})
    text = (await team.wait_for_alert("Unlike the data")).text
    assert (
        "is gone, 1 other field is gone, 1 other field is new, 1 other field changed type" in text
    )
    assert not any(key in text for key in ("Alice", "Bob", "Carol"))
