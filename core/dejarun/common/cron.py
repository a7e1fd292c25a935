"""Validation of schedules and computation of their occurrences."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo

_CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# A step restarts in each cycle of its field, so a larger one would fire once per cycle.
_MAX_STEPS = {"second": 60, "minute": 60, "hour": 24, "day": 30, "month": 12, "weekday": 7}


@dataclass(frozen=True)
class Recurrence:
    """A `cron` expression in `timezone`, or an interval of `every` seconds from the epoch."""

    cron: str | None
    every: float | None
    timezone: str

    def __str__(self) -> str:
        return f"{self.cron} in {self.timezone}" if self.cron else f"every {self.every:g} s"

    def format_storage_key(self) -> str:
        """Return the stored form of the recurrence, whose format is fixed, to detect a change."""
        return f"Timing(cron={self.cron!r}, every={self.every!r}, timezone={self.timezone!r})"

    def iter_occurrences(self, after: float) -> Iterator[float]:
        """Yield the occurrences later than `after`, in order, in seconds since the epoch."""
        for occurrence in (
            self._iter_cron_occurrences(after)
            if self.cron
            else self._iter_interval_occurrences(after)
        ):
            # In an hour that daylight saving time repeats, cron's next time may be in the past.
            if occurrence > after:
                yield (after := occurrence)

    def _iter_interval_occurrences(self, after: float) -> Iterator[float]:
        step = round((self.every or 0) * 1000)  # integer milliseconds avoid accumulated error
        return (index * step / 1000 for index in count(int(after * 1000) // step))

    def _iter_cron_occurrences(self, after: float) -> Iterator[float]:
        from cronsim import CronSim

        # cronsim follows cron's daylight saving rules only if there is no seconds field.
        fields = _split_cron_fields(self.cron or "")
        in_minute = CronSim(
            f"{fields[0] if len(fields) == 6 else 0} * * * * *", datetime.fromtimestamp(59, UTC)
        )
        seconds = [time.second for time in takewhile(lambda time: time.minute == 1, in_minute)]
        start = datetime.fromtimestamp(after - 60, ZoneInfo(self.timezone))
        for minute in CronSim(" ".join(fields[-5:]), start):
            yield from (minute.timestamp() + second for second in seconds)


def check_zone(name: str) -> str:
    """Return `name` if it is a time zone. Raises ValueError otherwise."""
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("this is no time zone; write one like `Europe/Paris`") from None
    return name


def check_cron(cron: str) -> str:
    """Return `cron` if it is a valid expression with an occurrence. Raises ValueError otherwise."""
    from cronsim import CronSim, CronSimError

    fields = _split_cron_fields(cron)
    try:
        next(CronSim(" ".join(fields), datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(
            f"{str(error).lower()}; write minute, hour, day, month and weekday, as in `30 2 * * *`"
        ) from None
    except StopIteration:
        raise ValueError("it would never fire") from None
    _check_cron_steps(fields)
    return cron


def _split_cron_fields(cron: str) -> list[str]:
    """Split `cron` into fields, expanding a nickname such as `@daily`.

    Raises ValueError for an unknown nickname.
    """
    nickname = cron.strip().lower()
    if nickname.startswith("@") and nickname not in _CRON_NICKNAMES:
        raise ValueError(f"unknown cron nickname; write one of {', '.join(_CRON_NICKNAMES)}")
    return _CRON_NICKNAMES.get(nickname, cron).split()


def _check_cron_steps(fields: list[str]) -> None:
    for (name, max_step), field in zip([*_MAX_STEPS.items()][-len(fields) :], fields, strict=True):
        for step in map(int, re.findall(r"/([0-9]+)", field)):
            if step > max_step:
                raise ValueError(
                    f"the step `/{step}` exceeds the {name} field's maximum of {max_step}; "
                    "for a fixed interval, use `every`, as in `every: 90m`"
                )
