"""Parsing of the points in time that users give as filters."""

from __future__ import annotations

import time
from contextlib import suppress
from datetime import date, datetime
from datetime import time as time_of_day

from dejarun.common.errors import UsageError


def parse_time(text: str) -> float:
    """Return `text` as seconds since 1970. A time without a UTC offset is local time.

    `text` is an ISO 8601 date or timestamp, a time of day, an age such as `2h`, or Unix seconds.
    """
    from dejarun.common.durations import to_seconds

    value = text.strip()
    with suppress(ValueError, OverflowError, OSError):
        if value[2:3] == ":" or value[1:2] == ":":
            hour, _, rest = value.partition(":")
            parsed = time_of_day.fromisoformat(f"{hour:0>2}:{rest}".upper())
            return datetime.combine(date.today(), parsed).timestamp()
        integer_part = value.partition(".")[0]
        if integer_part.isdecimal() and len(integer_part) == 10:
            return float(value)
        if value[:4].isdecimal() and not value[-1:].islower():
            return datetime.fromisoformat(value).timestamp()
        if isinstance(age := to_seconds(value.removesuffix("ago").strip()), float):
            return time.time() - age
    raise UsageError(
        f"`{text}` is not a time. Give an age such as `2h`, a time of day such as `09:30`, "
        "or a date such as `2027-01-08` or `2027-01-08T09:30Z`."
    )
