"""Answering the questions of a resume through the HTTP API."""

from tests.support.doubts import append_comment, write_workflow_with_doubt


def test_a_409_lists_questions_whose_answers_are_void_after_an_edit(
    serve, write_workflow, http_server
):
    file = write_workflow_with_doubt(write_workflow, http_server)
    server = serve()
    server.call_api("POST", "/executions", {"workflow": "main", "wait": True})

    def resume_run(**body):
        return server.call_api("POST", "/executions/last/resume", {"wait": True, **body})

    refusal = resume_run()
    assert (refusal.status, refusal.json["questions"][0]["id"]) == (409, "in-doubt")
    append_comment(file)
    stale = resume_run(answers={"in-doubt": "retry"}, token=refusal.json["token"])
    assert (stale.status, http_server.posted) == (409, ["a", "b"])
    assert "has changed since you were asked" in stale.json["error"]["message"]

    result = resume_run(answers={"in-doubt": "retry"}, token=resume_run().json["token"])
    assert (result.json["status"], http_server.posted) == ("completed", ["a", "b", "b"])
