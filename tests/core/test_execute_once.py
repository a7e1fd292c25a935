"""The node option `execute_once`."""

from tests.support.runs import make_numbered_items, run_to_output


async def test_the_node_gets_only_its_first_item(project, write_workflow, http_server):
    http_server.routes["/"] = {"ok": True}
    file = write_workflow(f"""
        post:
          type: http
          execute_once: true
          config: {{url: "{http_server.url}", method: POST, json: "={{{{ $json }}}}"}}
        after: {{type: set, config: {{fields: {{n: "={{{{ $('start').item.json.n }}}}"}}}}}}
    """)
    output = await run_to_output(project, file, make_numbered_items(3))

    assert [item["n"] for item in output] == [0]
    assert len(http_server.requests) == 1
    assert (await project.rerun(file, "after")).verdict == "same"


async def test_a_rerun_applies_the_option_of_the_draft(project, write_workflow):
    text = "it: {type: set, execute_once: %s, config: {fields: {a: 1}}}"
    await run_to_output(project, write_workflow(text % "true"), make_numbered_items(3))

    assert (await project.rerun(write_workflow(text % "true"), "it")).verdict == "same"
    assert (await project.rerun(write_workflow(text % "false"), "it")).verdict != "same"
