"""Helpers that run workflows and read their results."""


def get_json_values(items):
    return [item.json for item in items]


async def run_to_output(project, file, input=None, **options):
    result = await project.run(file, input, **options)
    assert result.status == "completed", result.error
    return get_json_values(result.output)


async def run_to_failure(project, file, input=None, **options):
    result = await project.run(file, input, **options)
    assert result.status == "failed", result
    return result.error


async def resume_run(project, run="last", **options):
    return await (await project.resume(run, **options)).result()


async def get_step_statuses(project, run="last", **options):
    record = await project.record(run, **options)
    return {step.address: step.status for step in record.steps}


async def get_step_warnings(project, step):
    remarks = (await project.record("last")).step(step).messages
    return remarks.warnings if remarks else []


def edit_file(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def make_numbered_items(count):
    return [{"n": n} for n in range(count)]
