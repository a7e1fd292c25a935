from tests.support.model_server import ModelServer, call_tool


def test_breakpoints_stop_before_the_model_and_a_tool(debugger, write_workflow, http_server):
    with ModelServer() as model_server:
        model_server.script.extend(
            [call_tool("refund", {"id": 1}), call_tool("refund", {"id": 2}), "Done."]
        )
        file = write_workflow(f"""
            support:
              type: agent
              config:
                base_url: {model_server.get_base_url()}
                model: m
                prompt: help
              tools:
                refund:
                  type: http
                  description: Refunds an order.
                  config: {{method: POST, url: {http_server.url}, json: =$args}}
            """)
        stop = debugger.start_session(file, {"at": "refund:", "condition": "$args.id === 2"})
        assert (stop[:2], http_server.posted) == (("breakpoint", "refund"), [{"id": 1}])
        debugger.set_breakpoints(file, "prompt:")
        assert debugger.continue_to_stop()[1].startswith("support_model")
        assert (len(model_server.bodies), len(http_server.posted)) == (2, 2)
        assert debugger.continue_to_stop() == 0
