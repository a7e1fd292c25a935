"""The questions of a resume: listing them, answering them, and the token that voids answers."""

import pytest

from dejarun import Conflict, NeedsDecision, UsageError
from tests.support.fake_http_server import DISCONNECT, Response
from tests.support.runs import edit_file, make_numbered_items, resume_run


def format_post_node(http_server, path):
    config = f"{{method: POST, url: '{http_server.url}/{path}', json: {{n: =$json.n, version: 1}}}}"
    return f"{{type: http, config: {config}}}"


def get_paths(http_server):
    return [request.path for request in http_server.requests]


async def get_refusal(project, **options):
    with pytest.raises(NeedsDecision) as raised:
        await project.resume("last", **options)
    return raised.value


async def confirm_rerun(project, file, step):
    result = await project.rerun(file, step)
    await project.rerun(file, step, confirm=result.confirmation.token)


@pytest.fixture
async def file_with_doubt(project, write_workflow, project_directory, http_server):
    """A workflow whose run has written `a`, and has the write of `b` in doubt."""
    (project_directory / "identity.js").write_text(
        "export function execute(input) { return input }"
    )
    write_workflow("pass: {type: set}", "sub")
    file = write_workflow(f"""
        identity: {{type: ./identity.js}}
        sub: {{type: call, config: {{workflow: sub.flow.yaml}}}}
        a: {format_post_node(http_server, "a")}
        b: {format_post_node(http_server, "b")}
    """)
    http_server.routes["/b"] = DISCONNECT
    await project.run(file, make_numbered_items(1))
    http_server.routes.clear()
    assert get_paths(http_server) == ["/a", "/b"]
    return file


async def test_all_open_questions_are_listed_and_answered_by_id(
    project, file_with_doubt, http_server
):
    refusal = await get_refusal(project, start="a")
    assert [(q.id, [choice.id for choice in q.choices]) for q in refusal.questions] == [
        ("in-doubt", ["skip", "retry"]),
        ("repeats-effects:a", ["confirm"]),
    ]
    assert refusal.hint.endswith(f"--from a --in-doubt retry|skip --yes --token {refusal.token}")

    answers = {"in-doubt": "retry"}
    remaining = await get_refusal(project, start="a", answers=answers, token=refusal.token)
    assert [question.kind for question in remaining.questions] == ["repeats-effects"]

    answers["repeats-effects:a"] = "confirm"
    result = await resume_run(project, start="a", answers=answers, token=refusal.token)
    assert get_paths(http_server) == ["/a", "/b", "/a", "/b"]
    assert result.notes[-2:] == [
        "1 write in doubt: sent again, as asked.",
        "Repeated 1 write, as asked.",
    ]


@pytest.mark.parametrize(
    "change", ["main.flow.yaml", "sub.flow.yaml", "identity.js", "attempt", "rerun"]
)
async def test_a_change_voids_the_token(
    project, file_with_doubt, project_directory, http_server, change
):
    token = (await get_refusal(project)).token
    if change == "attempt":
        http_server.routes["/b"] = DISCONNECT
        await resume_run(project, in_doubt="retry")
    elif change == "rerun":
        await confirm_rerun(project, file_with_doubt, "b")
    else:
        (project_directory / change).write_text((project_directory / change).read_text() + "\n")
    request_count = len(http_server.requests)

    with pytest.raises(Conflict, match="has changed since you were asked"):
        await project.resume("last", answers={"in-doubt": "retry"}, token=token)
    assert len(http_server.requests) == request_count


async def test_invalid_answers_are_refused(project, file_with_doubt):
    token = (await get_refusal(project)).token
    with pytest.raises(UsageError, match="requires the `token`"):
        await project.resume("last", answers={"in-doubt": "retry"})
    with pytest.raises(UsageError, match="no choice `yes`; its choices are skip, retry"):
        await project.resume("last", answers={"in-doubt": "yes"}, token=token)


@pytest.fixture
async def file_edited_after_rerun(project, write_workflow, http_server):
    """A re-run has sent the failed write of `b`, and the request was edited afterwards."""
    file = write_workflow(f"b: {format_post_node(http_server, 'b')}")
    http_server.routes["/b"] = Response(400)
    await project.run(file, make_numbered_items(1))
    http_server.routes.clear()
    await confirm_rerun(project, file, "b")
    edit_file(file, "version: 1", "version: 2")
    http_server.requests.clear()
    return file


async def test_yes_answers_a_question_only_once_it_is_listed(
    project, file_edited_after_rerun, http_server
):
    result = await resume_run(project, yes=True)
    assert (result.needs_decision, http_server.posted) == (True, [])
    assert (await get_refusal(project)).questions == [result.error.question]

    assert (await resume_run(project, yes=True)).status == "completed"
    assert http_server.posted == [{"n": 0, "version": 2}]


async def test_an_edit_voids_the_question_of_a_step(project, file_edited_after_rerun, http_server):
    await resume_run(project)
    edit_file(file_edited_after_rerun, "version: 2", "version: 3")
    assert (await resume_run(project, yes=True)).needs_decision

    edit_file(file_edited_after_rerun, "version: 3", "version: 1")
    assert ((await resume_run(project)).status, http_server.posted) == ("completed", [])


async def test_notes_count_only_writes_that_were_sent_again(project, write_workflow, http_server):
    file = write_workflow(f"""
        pick: {{type: filter, config: {{condition: '=$json.n >= 0'}}}}
        a: {format_post_node(http_server, "a")}
    """)
    await project.run(file, make_numbered_items(3))
    edit_file(file, ">= 0", ">= 2")

    result = await resume_run(project, start="pick", yes=True)

    assert len(http_server.posted) == 4
    assert result.notes == ["Started from `pick`, as asked.", "Repeated 1 write, as asked."]
    assert (await project.record("last")).endings[-1].notes == result.notes[1:]


async def test_an_answered_question_is_not_asked_again(project, write_workflow, http_server):
    file = write_workflow(f"""
        each:
          type: loop
          nodes:
            a: {format_post_node(http_server, "a")}
            b: {format_post_node(http_server, "b")}
    """)
    http_server.routes["/b"] = Response(400)
    await project.run(file, make_numbered_items(2))
    http_server.routes.clear()
    edit_file(
        file, "  each:", "  shift: {type: set, config: {fields: {n: '=$json.n + 10'}}}\n  each:"
    )
    http_server.requests.clear()

    question_ids = []
    while question := getattr((await resume_run(project, yes=True)).error, "question", None):
        assert question.id not in question_ids
        question_ids.append(question.id)

    assert question_ids
    assert [body["n"] for body in http_server.posted] == [10, 10, 11, 11]
