"""`POST /executions/{run}/replay`."""


def test_the_api_replays_the_deployed_file_or_a_draft(serve, write_workflow, http_server):
    file = write_workflow(
        f"post: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {{a: 1}}}}}}"
    )
    server = serve()
    run = server.call_api("POST", "/executions", {"workflow": "main", "wait": True}).json["run"]
    path = f"/executions/{run}/replay"

    expected = {"run": run, "verdict": "same", "failures": [], "writes": [], "unverified": []}
    assert server.call_api("POST", path, {}).json == {"scratch": True, "runs": [expected]}
    draft = file.read_text().replace("a: 1", "a: 2")
    [result] = server.call_api("POST", path, {"draft": draft, "runs": 5}).json["runs"]
    [write] = result["writes"]
    assert (write["change"], write["request"]["json"]) == ("changed", {"a": 2})
    assert server.call_api("POST", path, {"live": ["post"]}).status == 400
    assert http_server.posted == [{"a": 1}]
