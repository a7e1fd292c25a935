from datetime import datetime

import pytest

from dejarun.serving import Catalog, Dispatcher, Scheduler, ServerSettings, iter_schedules
from tests.support.polling import wait_until


class SimulatedScheduler:
    """A project's schedules under a clock that the test moves."""

    def __init__(self, project):
        self.project = project
        self.skipped = []

    async def restart(self, index):
        self.now = datetime.fromisoformat(index).timestamp()
        catalog = Catalog(self.project, lambda _: [])
        await catalog.load_workflows()
        dispatcher = Dispatcher(self.project, ServerSettings(), lambda *_: None)
        self._scheduler = Scheduler(
            self.project,
            dispatcher,
            lambda _, *details: self.skipped.append(details),
            lambda: self.now,
        )
        await self._scheduler.set_schedules(
            s for each in catalog.deployed.values() for s in iter_schedules(each)
        )

    async def advance_until(self, end):
        end = datetime.fromisoformat(end).timestamp()
        while self.now <= end:
            self.now = max(self.now, await self._scheduler.start_due_runs())
            for run in await self.project.runs():
                if run.status != "paused":
                    await self.project.settled(run.id)

    async def list_occurrences(self):
        records = [
            await self.project.load_record(run) for run in reversed(await self.project.runs())
        ]
        return [(await each.load_run_input())[0].json["scheduled"][5:16] for each in records]


@pytest.fixture
def calendar(project, write_workflow):
    def create_scheduler(config, then="a: {type: set}"):
        write_workflow(f"nodes:\n  start: {{type: schedule, config: {{{config}}}}}\n  {then}")
        return SimulatedScheduler(project)

    return create_scheduler


@pytest.mark.parametrize(
    "restart", [None, "2027-11-07T05:30:30Z", "2027-11-07T06:10Z", "2027-11-07T06:30:10Z"]
)
async def test_one_occurrence_on_the_day_the_clocks_go_back(calendar, restart):
    server = calendar("cron: '30 1 * * *', timezone: America/New_York")
    await server.restart("2027-11-06T00:00Z")
    if restart:
        await server.advance_until(restart)
        await server.restart(restart)
    await server.advance_until("2027-11-09T00:00Z")
    assert await server.list_occurrences() == ["11-06T05:30", "11-07T05:30", "11-08T06:30"]


async def test_one_occurrence_just_after_the_gap_when_they_go_forward(calendar):
    server = calendar("cron: '30 2 * * *', timezone: America/New_York")
    await server.restart("2027-03-13T00:00Z")
    await server.advance_until("2027-03-16T00:00Z")
    assert await server.list_occurrences() == ["03-13T07:30", "03-14T07:00", "03-15T06:30"]


@pytest.mark.parametrize("catch_up", [False, True])
async def test_missed_occurrences_are_skipped_and_recorded_or_caught_up(calendar, catch_up):
    server = calendar(f"every: 1h, catch_up: {str(catch_up).lower()}")
    await server.restart("2027-01-01T00:30Z")
    await server.restart("2027-01-01T02:30Z")
    await server.advance_until("2027-01-01T03:30Z")
    missed = ["01-01T01:00", "01-01T02:00"]
    assert await server.list_occurrences() == [*missed * catch_up, "01-01T03:00"]
    assert server.skipped == ([] if catch_up else [("missed", 2)])


async def test_an_occurrence_is_skipped_while_the_last_run_is_unfinished(calendar):
    server = calendar("every: 1h", "ask: {type: approval}")
    await server.restart("2027-01-01T00:30Z")
    await server.advance_until("2027-01-01T02:30Z")
    assert (await server.list_occurrences(), server.skipped) == (["01-01T01:00"], [("overlap", 1)])


def test_two_servers_on_one_history_fire_once(serve, write_workflow, http_server):
    write_workflow(f"""
        nodes:
          start: {{type: schedule, config: {{every: 100ms, overlap: true}}}}
          post: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.scheduled}}}}
    """)
    serve(), serve()
    before = len(http_server.posted)
    wait_until(lambda: len(http_server.posted) > before + 15)
    assert len(fired := http_server.posted) == len(set(fired))
