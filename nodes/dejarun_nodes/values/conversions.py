"""Explicit conversion of a value to a declared type, for `set` and for typed conditions."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from dejarun import decode_json
from dejarun.nodes import UNDEFINED, Json
from dejarun_nodes.values.coercions import (
    coerce_to_number,
    coerce_to_string,
    is_number,
    stringify_json,
)

ValueType = Literal["string", "number", "boolean", "array", "object"]

_MAX_QUOTED_LENGTH = 60
_NUMERIC_DATE_FORMATS = ("%Y", "%Y-%m", "%Y/%m/%d", "%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y", "%m/%d/%y")
_NAMED_DATE_FORMATS = ("%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%a %b %d %Y", "%A %B %d %Y")
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S GMT%z")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?")


def get_value_type(value: Json) -> str:
    if is_number(value):
        return "number"
    if isinstance(value, str):
        return "string"
    names = {bool: "boolean", list: "array", dict: "object"}
    return names.get(type(value), coerce_to_string(value))


def describe_value(value: Json) -> str:
    """Return a phrase such as `the string "5"`, for an error message."""
    if value is None or value is UNDEFINED:
        return coerce_to_string(value)
    text = stringify_json(value)
    suffix = "..." if len(text) > _MAX_QUOTED_LENGTH else ""
    return f"the {get_value_type(value)} {text[:_MAX_QUOTED_LENGTH]}{suffix}"


def convert_value(value: Json, value_type: str) -> Json:
    """Return `value` as a `value_type`. Raises ValueError if it has no such representation."""
    return _CONVERTERS[value_type](value)


def parse_timestamp(text: str, timezone: str) -> int:
    """Return the Unix time of `text` in milliseconds. `timezone` applies if it has no offset."""
    from zoneinfo import ZoneInfo

    zone, text = ZoneInfo(timezone), text.strip()
    if _TIME_OF_DAY.fullmatch(text):
        text = f"{datetime.now(zone).date()}T{text}"
    for moment in _iterate_date_readings(text):
        elapsed = moment.replace(tzinfo=moment.tzinfo or zone) - datetime.fromtimestamp(0, UTC)
        return (elapsed.days * 86_400 + elapsed.seconds) * 1000 + elapsed.microseconds // 1000
    raise ValueError("not a date")


def _iterate_date_readings(text: str) -> Iterator[datetime]:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        if not text.isdecimal() or len(text) == 8:
            yield datetime.fromisoformat(text.replace(" +", "+").replace(" -", "-"))
    without_commas = " ".join(text.replace(",", " ").partition("(")[0].split())
    for date_format in _NUMERIC_DATE_FORMATS + _NAMED_DATE_FORMATS:
        for time_format in _TIME_FORMATS:
            with suppress(ValueError):
                yield datetime.strptime(without_commas, date_format + time_format)
    with suppress(ValueError):
        yield parsedate_to_datetime(text)


def _convert_to_string(value: Json) -> str:
    return stringify_json(value) if isinstance(value, dict | list) else coerce_to_string(value)


def _convert_to_number(value: Json) -> Json:
    number = coerce_to_number(value)
    if isinstance(number, float) and math.isnan(number):
        raise ValueError("not a number")
    return number


def _convert_to_boolean(value: Json) -> bool:
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if (isinstance(value, str) and not value.strip()) or coerce_to_number(value) not in (0, 1):
        raise ValueError("not a boolean")
    return coerce_to_number(value) == 1


def _convert_to_array(value: Json) -> Json:
    if isinstance(value, str):
        try:
            value = decode_json(value)
        except ValueError:
            value = decode_json(value.replace("'", '"'))
    if not isinstance(value, list):
        raise ValueError("not an array")
    return value


def _convert_to_object(value: Json) -> Json:
    if isinstance(value, str):
        try:
            value = decode_json(value)
        except ValueError:
            import json5

            value = json5.loads(value)
        if value is None:
            return None
    if not isinstance(value, dict):
        raise ValueError("not an object")
    return value


_CONVERTERS: dict[str, Callable[[Json], Json]] = {
    "string": _convert_to_string,
    "number": _convert_to_number,
    "boolean": _convert_to_boolean,
    "array": _convert_to_array,
    "object": _convert_to_object,
}
