"""`dejarun show` lists who resumed, confirmed or approved."""

from tests.support.runs import resume_run


async def test_show_lists_each_action_with_its_user(
    project, dejarun, write_workflow, http_server, monkeypatch
):
    file = write_workflow(f"""
        ask: {{type: approval}}
        send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {{}}}}}}
    """)
    run = (await project.run(file, [{"n": 1}, {"n": 2}])).run
    await (await project.decide(run, False, by="rita", comment="too much")).result()
    monkeypatch.setenv("LOGNAME", "omar")
    await resume_run(project, run)
    await (await project.decide(run, True, by="dana")).result()
    for user in ("eve", "finn"):
        options = {"run": run, "resend": True, "by": user}
        token = (await project.rerun(file, "send", **options)).confirmation.token
        await project.rerun(file, "send", confirm=token, **options)

    actions = dejarun("show", run, "--json")["actions"]
    assert [(each["by"], each["action"], each["step"]) for each in actions] == [
        ("rita", "rejected", "ask"),
        ("omar", "resumed", None),
        ("dana", "approved", "ask"),
        ("eve", "confirmed", "send"),
        ("finn", "confirmed", "send"),
    ]
    output = dejarun("show", run)
    for line in ("rita rejected ask: too much", "omar resumed the run", "eve confirmed the writes"):
        assert line in output
