"""Which requests a webhook answers, and its metrics before the first one."""


def test_head_on_a_get_webhook_starts_no_run(serve, hook):
    hook(config="method: GET")
    hook(name="probe", config="method: HEAD")
    hook(name="posted")
    server = serve()

    assert server.send_request("HEAD", "/webhook/main").status == 200
    assert server.send_request("HEAD", "/webhook/posted").status == 405
    assert server.send_request("HEAD", "/webhook/probe").status == 202
    assert [run["workflow"] for run in server.list_runs()] == ["probe"]


def test_counters_start_at_zero(serve, hook):
    hook()
    metrics = serve().send_request("GET", "/metrics").body.decode()
    assert 'dejarun_runs_total{status="failed",workflow="main"} 0.0' in metrics
    assert 'dejarun_skipped_fires_total{reason="missed",workflow="main"} 0.0' in metrics
    assert 'dejarun_http_answers_total{code="503"} 0.0' in metrics


async def test_check_reports_a_route_that_two_triggers_have(project, write_workflow):
    def write_webhook(name, config, options=""):
        return write_workflow(
            f"nodes:\n  hook: {{type: webhook, config: {{{config}}}, {options}}}", name
        )

    first = write_webhook("first", "path: orders")
    write_webhook("second", "path: /orders/, method: post")
    write_webhook("other-method", "path: orders, method: GET")
    write_webhook("disabled", "path: orders", "disabled: true")

    problems = await project.check()
    assert [(problem.file, problem.code) for problem in problems] == [
        ("first.flow.yaml", "repeated-route"),
        ("second.flow.yaml", "repeated-route"),
    ]
    [problem] = await project.check([first])
    assert "second.flow.yaml:2 also listens on POST /webhook/orders" in problem.message
