from datetime import UTC, datetime

import pytest

from dejarun.common.cron import Recurrence


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("@hourly", "2025-03-12 11:00"),
        ("@daily", "2025-03-13 00:00"),
        (" @Midnight ", "2025-03-13 00:00"),
        ("@weekly", "2025-03-16 00:00"),
        ("@monthly", "2025-04-01 00:00"),
        ("@yearly", "2026-01-01 00:00"),
        ("@annually", "2026-01-01 00:00"),
        ("*/60 * * * *", "2025-03-12 11:00"),
        ("0 */24 * * *", "2025-03-13 00:00"),
    ],
)
async def test_valid_cron_fires_at_expected_time(project, write_workflow, cron, expected):
    write_workflow(f"nodes:\n  tick: {{type: schedule, config: {{cron: '{cron}'}}}}")
    assert await project.check() == []
    start = datetime(2025, 3, 12, 10, 30, tzinfo=UTC).timestamp()
    fire_time = next(Recurrence(cron, None, "UTC").iter_occurrences(start))
    assert f"{datetime.fromtimestamp(fire_time, UTC):%Y-%m-%d %H:%M}" == expected


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("*/90 * * * *", "minute field"),
        ("5,0-59/61 * * * *", "minute field"),
        ("*/90 * * * * *", "second field"),
        ("0 */36 * * *", "hour field"),
        ("0 0 */45 * *", "the day field"),
        ("0 0 1 */18 *", "month field"),
        ("0 0 * * */14", "weekday field"),
        ("@reboot", "one of @hourly"),
    ],
)
async def test_check_rejects_invalid_cron(project, write_workflow, cron, expected):
    write_workflow(f"nodes:\n  tick: {{type: schedule, config: {{cron: '{cron}'}}}}")
    [problem] = await project.check()
    assert expected in problem.message
