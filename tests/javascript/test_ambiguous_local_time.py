"""An ambiguous local time depends on the step's clock alone, and not on earlier requests."""

from datetime import UTC, datetime

from tests.support.runs import run_to_output


async def test_the_offset_follows_the_clock_of_each_step(project, write_workflow):
    expression = "DateTime.local(2024, 10, 27, 2, 30, {zone: 'Europe/Berlin'}).offset"
    file = write_workflow(f'it: {{type: set, config: {{fields: {{v: "={expression}"}}}}}}')

    offsets = []
    for month in (1, 7, 1):
        clock = int(datetime(2025, month, 1, tzinfo=UTC).timestamp() * 1000)
        offsets += [item["v"] for item in await run_to_output(project, file, clock=clock)]

    assert offsets == [60, 120, 60]
