"""Runs with several attempts, retries and confirmed re-runs."""

from tests.support.fake_http_server import Response
from tests.support.runs import edit_file, make_numbered_items, resume_run

FORCE_EXECUTION = "timezone: Etc/UTC\n"
"""A new time zone makes every node with an expression execute."""


async def assert_same(project, file):
    for prefix in ("", FORCE_EXECUTION):
        [result] = (await project.replay(file, draft=prefix + file.read_text())).runs
        assert (result.verdict, result.writes, result.unverified) == ("same", [], [])


async def test_a_run_that_passed_after_a_retry_and_a_resume_is_the_same(
    project, write_workflow, http_server
):
    read_statuses, write_statuses = iter([503]), iter([200, 429])
    http_server.routes["/read"] = lambda _: Response(next(read_statuses, 200), {})
    http_server.routes["/write"] = lambda _: Response(next(write_statuses, 200), {})
    url = http_server.url
    file = write_workflow(f"""
        read:
          type: http
          retry: {{tries: 2, delay: 0}}
          config: {{url: "{url}/read?n={{{{ $json.n }}}}", into: reply}}
        write: {{type: http, config: {{method: POST, url: "{url}/write", json: "={{{{ $json }}}}"}}}}
    """)
    assert (await project.run(file, make_numbered_items(3))).status == "failed"
    assert (await resume_run(project)).status == "completed"
    await assert_same(project, file)


async def test_a_confirmed_rerun_supplies_its_response(project, write_workflow, http_server):
    file = write_workflow(f"""
        post:
          type: http
          config:
            method: POST
            url: {http_server.url}
            json: {{a: "={{{{ $json.name.trim() }}}}", at: "={{{{ Math.random() }}}}"}}
        end: {{type: set}}
    """)
    await project.run(file, {"title": "a"})
    edit_file(file, "$json.name", "$json.title")
    confirmation = (await project.rerun(file, "post")).confirmation
    await project.rerun(file, "post", confirm=confirmation.token)
    [result] = (await project.replay(file)).runs
    assert (result.verdict, result.writes, result.unverified) == ("fixed", [], [])
    await resume_run(project)
    await assert_same(project, file)
