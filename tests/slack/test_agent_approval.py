from tests.slack.test_actions import OPERATOR
from tests.support.model_server import ModelServer, call_tool


async def test_tool_approval_shows_the_arguments_as_text(
    team, slack, project, write_workflow, http_server
):
    arguments = {"cents": 500, "note": "<!channel>"}
    with ModelServer() as model_server:
        model_server.script.extend([call_tool("refund", arguments), "Done."])
        file = write_workflow(f"""
            support:
              type: agent
              config: {{base_url: {model_server.get_base_url()}, model: m, prompt: help}}
              tools:
                refund:
                  type: http
                  description: Refunds an order.
                  approval: true
                  config: {{method: POST, url: {http_server.url}, json: =$args}}
            """)
        await project.run(file)
        alert = await team.wait_for_alert("waits for approval at support/0/refund_approval")
        assert "cents" not in alert.text  # no data is posted to the channel
        await team.click_control(OPERATOR, alert, "Show input", '"cents": 500')
        assert http_server.posted == []

        await slack.deliver_envelope(slack.build_click_envelope(OPERATOR, alert, "Approve"))
        await slack.wait_until(lambda: len(model_server.bodies) == 2 and not alert.controls)

    assert http_server.posted == [arguments]
    assert not any(message.live_markup for message in slack.messages)
