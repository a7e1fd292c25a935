"""A webhook that responds with the run's output."""

WORKFLOW = """
nodes:
  start: {type: webhook, config: {path: NAME, respond_with: NAME}}
  rows: {type: split, config: {field: body.rows}}
"""


def test_the_response_is_the_output_of_the_run(serve, write_workflow):
    for name in "first", "all":
        write_workflow(WORKFLOW.replace("NAME", name), name)
    server = serve()
    body = {"rows": [{"n": 1}, {"n": 2}]}
    assert server.post_webhook("all", body).json == body["rows"]
    for _ in range(2):
        assert server.post_webhook("first", body, {"Idempotency-Key": "k"}).json == {"n": 1}
    assert server.post_webhook("first", {"rows": []}).status == 204
    assert server.post_webhook("first", {"rows": 1}).status == 500
