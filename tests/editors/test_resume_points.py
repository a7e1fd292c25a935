"""The resume of a run that stopped at a `fail` node starts from the step that really failed."""

from tests.support.fake_http_server import Response


def test_resume_starts_from_the_handled_failure(editor, write_workflow, http_server):
    http_server.routes["/"] = Response(400)
    file = write_workflow(f"""
        ship: {{type: http, on_error: route, config: {{url: '{http_server.url}/'}}}}
        stop: {{type: fail, from: ship.error}}
    """)
    buffer = editor.open(file)
    assert buffer.execute_command("run")["status"] == "failed"
    assert "Resume from…" in buffer.list_lenses()
    http_server.routes.clear()
    editor.queue_choices("Resume from ship")
    assert buffer.execute_command("resume")["status"] == "completed"
