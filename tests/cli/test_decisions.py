"""Answering the questions of a resume on the command line."""

from tests.support.doubts import append_comment, write_workflow_with_doubt


def test_json_lists_questions_whose_answers_are_void_after_an_edit(
    dejarun, write_workflow, http_server
):
    file = write_workflow_with_doubt(write_workflow, http_server)
    dejarun("run", file, status=3)
    resume = ["resume", "last", "--from", "a"]
    answers = ["--answer", "in-doubt=retry", "--answer", "repeats-effects:a=confirm"]

    refusal = dejarun(*resume, "--json", status=3)
    assert [q["id"] for q in refusal["questions"]] == ["in-doubt", "repeats-effects:a"]
    append_comment(file)
    stale = dejarun(*resume, *answers, "--token", refusal["token"], "--json", status=2)
    assert (stale["next_command"]["name"], http_server.posted) == ("resume", ["a", "b"])

    token = dejarun(*resume, "--json", status=3)["token"]
    assert "Repeated 1 write" in dejarun(*resume, *answers, "--token", token)
    assert http_server.posted == ["a", "b", "a", "b"]
