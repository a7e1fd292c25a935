from tests.support.n8n_mode import format_set_node, format_workflow


async def test_alert_names_the_swallowed_error_without_data(team, project, write_workflow):
    parse = format_set_node("={{ JSON.parse($json.text) }}")
    file = write_workflow(
        format_workflow(f"parse: {parse}\nstop: {{type: fail, config: {{message: a}}}}")
    )
    await project.run(file, {"text": "confidential"})

    text = (await team.wait_for_alert("n8n hid an error")).text

    assert "fields.value" in text
    assert "confidential" not in text
