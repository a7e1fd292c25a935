"""Selecting the environment in an editor."""


def test_run_uses_the_selected_environment(editor, project_directory, write_workflow):
    (project_directory / "dejarun.toml").write_text("environments.staging.variables.site = 'test'")
    buffer = editor.open(write_workflow("read: {type: set, config: {fields: {site: =$vars.site}}}"))
    editor.queue_choices("staging")
    buffer.click_lens(None, "Environment: none")
    assert "Environment: staging" in buffer.list_lenses()
    assert buffer.click_lens(None, "Run")["output"][0]["json"] == {"site": "test"}
