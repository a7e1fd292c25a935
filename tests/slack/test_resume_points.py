"""A run that stopped at a `fail` node is offered only a resume that can succeed."""

from tests.support.fake_http_server import Response
from tests.support.slack.team import OPERATOR


async def test_resume_starts_from_the_handled_failure(team, project, write_workflow, http_server):
    http_server.routes["/"] = Response(400)
    file = write_workflow(f"""
        ship: {{type: http, on_error: route, config: {{url: '{http_server.url}/'}}}}
        stop: {{type: fail, from: ship.error}}
    """)
    await project.run(file)
    http_server.routes.clear()
    prompt = await team.click_control(OPERATOR, await team.wait_for_alert(), "Resume from…", "ship")
    await team.click_control(OPERATOR, prompt, "Resume from ship", "completed")


async def test_resume_without_a_cause_requires_an_edit(team, project, write_workflow):
    result = await project.run(write_workflow("stop: {type: fail}"))
    alert = await team.wait_for_alert()
    await team.click_control(OPERATOR, alert, "Resume from…", "would fail again")
    assert (await project.find_run(result.run)).attempt == 1
    write_workflow("stop: {type: set, config: {fields: {}}}")
    await team.click_control(OPERATOR, alert, "Resume from…", "completed")
