"""Numbers, dates and lists in a locale, by ICU, which is also what Node formats them with."""

from __future__ import annotations

import re
from ctypes import addressof, byref, c_int32, c_void_p
from decimal import Decimal
from functools import lru_cache

from icu4py.messageformat import MessageFormat

from dejarun.sandbox import icu
from dejarun.sandbox.icu import NUL_TERMINATED
from dejarun.sandbox.time_zones import get_offset_seconds

# Values of ICU's enumerations.
_STYLE_PATTERN = -2
_STYLES = {None: -1, "full": 0, "long": 1, "medium": 2, "short": 3}
_MATCH_HOUR_FIELD_LENGTH = 1 << 11
_GREGORIAN = 1
_FIRST_DAY_OF_WEEK, _MINIMAL_DAYS_IN_FIRST_WEEK = 1, 2
_ZONE_OFFSET, _DST_OFFSET = 15, 16
_CAPITALIZATION_NONE = 256
_DECIMAL, _MINIMUM_GROUPING_DIGITS, _GROUPING_OF_LOCALE = 1, 22, -2
_WIDTHS = ("long", "short", "narrow")
_LIST_TYPES = ("conjunction", "disjunction", "unit")
_RELATIVE_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
# The `formatToParts` type of each `UDateFormatField`.
_PART_TYPES = {
    field: part_type
    for part_type, fields in {
        "era": (0,),
        "year": (1, 20),
        "month": (2, 26),
        "day": (3,),
        "hour": (4, 5, 15, 16),
        "minute": (6,),
        "second": (7,),
        "fractionalSecond": (8,),
        "weekday": (9, 19, 25),
        "dayPeriod": (14, 35, 36),
        "timeZoneName": (17, 23, 24, 31),
    }.items()
    for field in fields
}
_MIN_TIMESTAMP_MS = -8.64e15


def _get_locale_id(locale: str) -> bytes:
    return locale.replace("-", "_").encode()


@lru_cache(maxsize=256)
def _open_number_format(locale: str, skeleton: str) -> MessageFormat:
    return MessageFormat(f"{{value, number, ::{skeleton}}}", locale.replace("-", "_"))


def format_number(locale: str, skeleton: str, digits: str) -> str:
    number = Decimal(digits)
    value = number if number.is_finite() and number else float(number)
    return _open_number_format(locale, skeleton).format({"value": value})


@lru_cache(maxsize=32)
def _open_pattern_generator(locale: str) -> icu.Handle:
    return icu.Handle("udatpg_open", _get_locale_id(locale))


def get_skeleton_pattern(locale: str, skeleton: str) -> str:
    """Returns the locale's date pattern for the fields in `skeleton`."""
    pattern = icu.call_for_text(
        "udatpg_getBestPatternWithOptions",
        *(_open_pattern_generator(locale), skeleton, NUL_TERMINATED, _MATCH_HOUR_FIELD_LENGTH),
    )
    if hour := re.search("[hHkK]", skeleton):
        # ICU substitutes the locale's preferred hour cycle. Quoted text is literal.
        return re.sub("('[^']*')|[hHkK]", lambda match: match[1] or hour[0], pattern)
    return pattern


def get_style_pattern(locale: str, date_style: str | None, time_style: str | None) -> str:
    styles = (_STYLES[time_style], _STYLES[date_style])
    formatter = icu.Handle("udat_open", *styles, _get_locale_id(locale), None, 0, None, 0)
    return icu.call_for_text("udat_toPattern", formatter, False)


@lru_cache(maxsize=256)
def _open_calendar(locale: str, zone: str) -> icu.Handle:
    calendar = icu.Handle("ucal_open", zone, NUL_TERMINATED, _get_locale_id(locale), _GREGORIAN)
    # JavaScript's calendar is proleptic Gregorian, and ICU's default is Julian before 1582.
    icu.call("ucal_setGregorianChange", calendar, _MIN_TIMESTAMP_MS)
    return calendar


def _select_icu_zone(locale: str, zone: str, timestamp_ms: float) -> str:
    """Returns `zone`, or a fixed offset where ICU's rules differ from the tz database's."""
    offset = get_offset_seconds(zone, int(timestamp_ms // 1000))
    calendar = _open_calendar(locale, zone)
    icu.call("ucal_setMillis", calendar, float(timestamp_ms))
    icu_offset_ms = sum(icu.call("ucal_get", calendar, key) for key in (_ZONE_OFFSET, _DST_OFFSET))
    if icu_offset_ms == offset * 1000:
        return zone
    minutes, seconds = divmod(abs(offset), 60)
    return f"GMT{'-' if offset < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


@lru_cache(maxsize=256)
def _open_date_format(locale: str, pattern: str, zone: str) -> icu.Handle:
    formatter = icu.Handle(
        "udat_open",
        *(_STYLE_PATTERN, _STYLE_PATTERN, _get_locale_id(locale)),
        *(None, 0, pattern, NUL_TERMINATED),
    )
    icu.get_function("udat_setCalendar", None)(formatter, _open_calendar(locale, zone))
    return formatter


def format_date(locale: str, pattern: str, zone: str, timestamp_ms: float) -> str:
    formatter = _open_date_format(locale, pattern, _select_icu_zone(locale, zone, timestamp_ms))
    return icu.call_for_text("udat_format", formatter, float(timestamp_ms), trailing=(None,))


def format_date_parts(
    locale: str, pattern: str, zone: str, timestamp_ms: float
) -> tuple[str, list[tuple[str, int, int]]]:
    """Format a timestamp by `pattern`. Return the text and each field's (type, start, end).

    `start` and `end` are UTF-16 indexes into the text.
    """
    formatter = _open_date_format(locale, pattern, _select_icu_zone(locale, zone, timestamp_ms))
    positions = icu.Handle("ufieldpositer_open")
    text = icu.call_for_text(
        "udat_formatForFields", formatter, float(timestamp_ms), trailing=(positions,)
    )
    fields = []
    start, end = c_int32(), c_int32()
    get_next_field = icu.get_function("ufieldpositer_next")
    while (field := get_next_field(positions, byref(start), byref(end))) >= 0:
        fields.append((_PART_TYPES.get(field, "literal"), start.value, end.value))
    return text, fields


def format_date_range(locale: str, pattern: str, zone: str, start_ms: float, end_ms: float) -> str:
    skeleton = icu.call_for_text("udatpg_getSkeleton", None, pattern, NUL_TERMINATED)
    icu_zones = {_select_icu_zone(locale, zone, timestamp) for timestamp in (start_ms, end_ms)}
    if len(icu_zones) > 1:
        raise ValueError(f"ICU has outdated rules for {zone}. Format `start` and `end` separately")
    formatter = icu.Handle(
        "udtitvfmt_open",
        *(_get_locale_id(locale), skeleton, NUL_TERMINATED, icu_zones.pop(), NUL_TERMINATED),
    )
    return icu.call_for_text(
        "udtitvfmt_format", formatter, float(start_ms), float(end_ms), trailing=(None,)
    )


def format_relative_time(locale: str, width: str, numeric: str, count: str, unit: str) -> str:
    """Format `count` times `unit` as a relative time, such as `in 3 days`.

    `count` is a string because JSON loses the sign of -0, which means the past.
    """
    locale_id = _get_locale_id(locale)
    address = icu.call("unum_open", _DECIMAL, None, 0, locale_id, None, result_type=c_void_p)
    number_format = c_void_p(address)  # owned and closed by `formatter`
    set_attribute = icu.get_function("unum_setAttribute", None)
    set_attribute(number_format, _MINIMUM_GROUPING_DIGITS, _GROUPING_OF_LOCALE)
    formatter = icu.Handle(
        "ureldatefmt_open", locale_id, number_format, _WIDTHS.index(width), _CAPITALIZATION_NONE
    )
    function = "ureldatefmt_format" if numeric == "auto" else "ureldatefmt_formatNumeric"
    return icu.call_for_text(function, formatter, float(count), _RELATIVE_UNITS.index(unit))


def format_list(locale: str, list_type: str, width: str, elements: list[str]) -> str:
    formatter = icu.Handle(
        "ulistfmt_openForType",
        *(_get_locale_id(locale), _LIST_TYPES.index(list_type), _WIDTHS.index(width)),
    )
    buffers = [icu.encode_text(element) for element in elements]
    pointers = (c_void_p * len(buffers))(*map(addressof, buffers))
    return icu.call_for_text("ulistfmt_format", formatter, pointers, None, len(buffers))


def get_week_info(locale: str) -> dict[str, int | list[int]]:
    """Returns `Intl.Locale`'s week data, in which Monday is 1. In ICU, Sunday is 1."""
    calendar = _open_calendar(locale, "UTC")
    get_attribute = icu.get_function("ucal_getAttribute")
    return {
        "firstDay": get_attribute(calendar, _FIRST_DAY_OF_WEEK) - 1 or 7,
        "minimalDays": get_attribute(calendar, _MINIMAL_DAYS_IN_FIRST_WEEK),
        "weekend": [
            day for day in range(1, 8) if icu.call("ucal_getDayOfWeekType", calendar, day % 7 + 1)
        ],
    }
