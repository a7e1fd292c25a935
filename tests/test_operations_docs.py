"""The examples on the pages about environments and failure handlers run as described."""

from dejarun import Project
from tests.support.tools import REPOSITORY
from tests.test_docs import list_code_blocks


def list_examples(page):
    return [text for _, text in list_code_blocks(REPOSITORY / "docs" / page, "toml", "yaml")]


async def test_environment_example(project_directory, write_workflow):
    settings, workflow = list_examples("environments.md")
    (project_directory / "dejarun.toml").write_text(settings)
    async with Project(project_directory, environment="production") as project:
        result = await project.run(write_workflow(workflow))
    assert result.output[0].json == {"url": "https://shop.example.com/prices/EUR"}


async def test_failure_handler_examples(project, write_workflow):
    main, report, refund = list_examples("failure-handlers.md")
    write_workflow(report, "report")
    await project.run(write_workflow(main))
    [handler] = await project.wait_for_failure_handlers()
    record = await project.record(handler.id)
    [item] = (await record.outputs(record.step("describe")))["main"]
    assert item.json == {"text": "main stopped at ship: No courier is available."}
    result = await project.run(write_workflow(refund, "refund"), {"id": 7})
    assert result.output[0].json == {"refund": "ch_7"}
