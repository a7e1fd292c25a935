from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import field_validator

from dejarun.common.cron import check_cron, check_zone
from dejarun.nodes import (
    Config,
    Duration,
    FieldOption,
    Item,
    Output,
    RawConfig,
    StepContext,
    TriggerNode,
)
from dejarun.nodes.event_sources import ScheduleSource

_MIN_INTERVAL_SECONDS = 0.1


class ScheduleConfig(Config):
    cron: Annotated[str | None, FieldOption.STATIC] = None
    """Minute, hour, day of the month, month and weekday, as in `30 2 * * MON-FRI`. With six
    fields, the first is the second. A step such as `*/15` must fit its field's range. `@hourly`,
    `@daily`, `@midnight`, `@weekly`, `@monthly`, `@yearly` and `@annually` also work."""
    timezone: Annotated[str | None, FieldOption.STATIC] = None
    """The time zone of `cron`, such as `America/New_York`. Default: the workflow's, which is UTC
    unless it names one."""
    every: Annotated[Duration | None, FieldOption.STATIC] = None
    """An interval instead, such as `15m`. It is counted from 1970 in UTC, so `1h` fires on the
    hour and a restart does not move it."""
    catch_up: Annotated[bool, FieldOption.STATIC] = False
    """Start a run, oldest first, for each occurrence that was due while no server was up or the
    last run was unfinished. By default those are skipped."""
    overlap: Annotated[bool, FieldOption.STATIC] = False
    """Start a run even while the last run is unfinished."""

    @field_validator("cron")
    @classmethod
    def _validate_cron(cls, cron: str | None) -> str | None:
        return cron if cron is None else check_cron(cron)

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str | None) -> str | None:
        return name if name is None else check_zone(name)

    @field_validator("every")
    @classmethod
    def _validate_interval(cls, seconds: float | None) -> float | None:
        if seconds is not None and seconds < _MIN_INTERVAL_SECONDS:
            raise ValueError("it should be at least 100ms")
        return seconds


class Schedule(TriggerNode[ScheduleConfig]):
    """Starts a run at set times, under `dejarun serve`. It gives one item, whose `scheduled` is
    the time of the occurrence in UTC.

    When the clocks go back, an occurrence at a fixed time of day happens once. When they go
    forward, one
    that falls in the gap happens just after it.
    """

    config = ScheduleConfig
    example = 'cron: "30 2 * * *"\ntimezone: America/New_York'

    async def execute(self, config: ScheduleConfig, items: list[Item], step: StepContext) -> Output:
        if step.definition.is_n8n and len(items) == 1 and "scheduled" in items[0].json:
            zone = ZoneInfo(config.timezone or step.definition.timezone)
            moment = datetime.fromisoformat(items[0].json["scheduled"]).astimezone(zone)
            items = [Item(items[0].json | _format_n8n_fields(moment))]
        return Output.from_items(items)

    def get_event_source(self, config: ScheduleConfig) -> ScheduleSource:
        return ScheduleSource(
            config.cron, config.every, config.timezone, config.catch_up, config.overlap
        )

    def check_config(self, config: RawConfig) -> Iterator[tuple[tuple[str, ...], str]]:
        if (config.get("cron") is None) == (config.get("every") is None):
            yield (), "A `schedule` takes either `cron` or `every`."
        elif config.get("every") is not None and config.get("timezone") is not None:
            yield ("timezone",), "`every` knows no time zone. For a time of day, use `cron`."


def _format_n8n_fields(moment: datetime) -> dict[str, str]:
    """Return the fields that n8n's Schedule Trigger gives for a fire at `moment`."""
    timestamp = moment.isoformat(timespec="milliseconds")
    suffixes = {1: "st", 21: "st", 31: "st", 2: "nd", 22: "nd", 3: "rd", 23: "rd"}
    day = f"{moment.day}{suffixes.get(moment.day, 'th')}"
    time = f"{moment.hour % 12 or 12}:{moment:%M:%S} {'am' if moment.hour < 12 else 'pm'}"
    return {
        "timestamp": timestamp,
        "Readable date": f"{moment:%B} {day} {moment.year}, {time}",
        "Readable time": time,
        "Day of week": f"{moment:%A}",
        "Year": f"{moment:%Y}",
        "Month": f"{moment:%B}",
        "Day of month": f"{moment:%d}",
        "Hour": f"{moment:%H}",
        "Minute": f"{moment:%M}",
        "Second": f"{moment:%S}",
        "Timezone": f"{moment.tzinfo} (UTC{timestamp[-6:]})",
    }
