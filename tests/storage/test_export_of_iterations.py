from dejarun.exports import export_run, import_run


async def test_export_of_an_iteration_that_combines_items_imports(project, write_workflow):
    loop = "each: {type: loop, config: {batch: 2}, nodes: {all: {type: aggregate}}}"
    result = await project.run(write_workflow(loop), [{"n": 1}, {"n": 2}])

    _, data = await export_run(project, result.run)

    assert (await import_run(project, data, "export")).outcome == "known"
