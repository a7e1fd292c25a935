"""Date behaviour that the comparison with Node in `test_node_reference.py` does not cover."""

import json
import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.runs import run_to_output


def create_set_node(expression):
    config = {"fields": {"value": f"={{{{ {expression} }}}}"}}
    return f"it: {json.dumps({'type': 'set', 'config': config})}"


@pytest.mark.parametrize(
    ("expression", "expected_text"),
    [
        ("$now.toFormat('YYYY-MM-DD')", "`YYYY-MM-DD` has the Moment.js token `YYYY`"),
        ("$now.format('DD/MM/yyyy')", "`DD/MM/yyyy` has the Moment.js token `DD`"),
        ("$now.toFormat('yyyyMMDD')", "`yyyyMMDD` has the Moment.js token `DD`"),
        ("$now.toFormat('MMMM Do')", "`MMMM Do` has the Moment.js token `Do`"),
        ("'10.03.24'.toDateTime('dd.MM.YY')", "`dd.MM.YY` has the Moment.js token `YY`"),
        ("$now.setZone('Mars/Olympus').toISO()", "invalid date"),
        ("new Date('0000-00-00 00:00:00').toJSON()", "invalid date"),
        ("$now.toLocaleString({calendar: 'hebrew'})", "`calendar` is not supported"),
    ],
)
async def test_error_names_the_cause(project, write_workflow, expression, expected_text):
    result = await project.rerun(write_workflow(create_set_node(expression)), "it", input={})

    assert expected_text in result.error.message


@pytest.mark.parametrize("zone", ["America/Boa_Vista", "Africa/Casablanca", "Australia/Lord_Howe"])
async def test_cached_offsets_match_the_tz_database(project, write_workflow, zone):
    # Boa Vista had one week of daylight saving time in October 2000.
    timestamps = [*range(970_000_000, 973_000_000, 6 * 3600)]
    timestamps += random.Random(0).sample(range(2_000_000_000), 200)
    expression = f"$json.timestamps.map(t => DateTime.fromSeconds(t, {{zone: '{zone}'}}).offset)"

    [output] = await run_to_output(
        project, write_workflow(create_set_node(expression)), {"timestamps": timestamps}
    )

    assert output["value"] == [
        datetime.fromtimestamp(timestamp, ZoneInfo(zone)).utcoffset().total_seconds() / 60
        for timestamp in timestamps
    ]
