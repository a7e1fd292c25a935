"""Date & Time, as a `set` of one field."""

from __future__ import annotations

import json
import re
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
)
from dejarun_n8n.mappings.core.operands import format_operand

_DEFAULT_OUTPUT_NAMES = {
    "getCurrentDate": "currentDate",
    "addToDate": "newDate",
    "subtractFromDate": "newDate",
    "formatDate": "formattedDate",
    "roundDate": "roundedDate",
    "getTimeBetweenDates": "timeDifference",
    "extractDate": "datePart",
}
_DATE_TIME_GLOBAL = re.compile(r"\$now|\$today")
_MOMENT_TOKEN = re.compile(r"\[([^][']*)\]|([A-Za-z])\2*o?|[\\']")
_LUXON_TOKENS = {
    **{token: token for token in "M MM MMM MMMM H HH h hh m mm s ss SSS X x".split()},  # noqa: SIM905
    "YYYY": "yyyy",
    "YY": "yy",
    "D": "d",
    "DD": "dd",
    "ddd": "ccc",
    "dddd": "cccc",
    "A": "a",
    "Z": "ZZ",
    "ZZ": "ZZZ",
    "T": "'T'",
    "Q": "q",
    "W": "W",
    "WW": "WW",
}
"""By Moment's format token."""
_UNITS = ("quarters", "years", "months", "weeks", "days")
_EXACT_UNITS = ("hours", "minutes", "seconds", "milliseconds")
_SERVER_ZONE_WARNING = (
    "Date text without an offset is read as UTC. n8n reads it in its server's time zone."
)


def convert_date_time(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    operation = parameters.require("operation", "getCurrentDate", *_DEFAULT_OUTPUT_NAMES)
    name = parameters.get_literal("outputFieldName", _DEFAULT_OUTPUT_NAMES[operation])
    config = {
        "fields": {str(name): f"={{{{ {_build_date_code(context, operation)} }}}}"},
        "keep": bool(parameters.get_literal("options.includeInputFields", False)),
    }
    return ConvertedNode("set", config)


def convert_legacy_date_time(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    is_format = parameters.require("action", "format", "format", "calculate") == "format"
    code = _build_legacy_format_code(context) if is_format else _build_legacy_sum_code(context)
    context.add_warning("It uses UTC where n8n uses its server's time zone.")
    name = str(parameters.get_literal("dataPropertyName", "data"))
    return ConvertedNode("set", {"fields": {name: f"={{{{ {code} }}}}"}})


def _build_legacy_format_code(context: NodeContext) -> str:
    parameters = context.parameters
    default = "" if parameters.get_literal("custom") else "MM/DD/YYYY"
    if not (moment_format := parameters.get_literal("toFormat", default)):
        raise NotConvertible("`toFormat` is empty")
    source, target = (parameters.get_literal(f"options.{n}Timezone") for n in ("from", "to"))
    default_zone = "default" if source or target else "utc"
    text_zone = source or (target and default_zone)
    date = _format_parse_call(parameters.get("value", ""), textZone=text_zone)
    context.add_warning("An item without the date fails. n8n drops it.")
    luxon_format = _MOMENT_TOKEN.sub(_convert_format_token, moment_format)
    return (
        f"{date}.setZone({json.dumps(target or default_zone)}).toFormat({json.dumps(luxon_format)})"
    )


def _convert_format_token(match: re.Match[str]) -> str:
    if match[1] is not None:
        return f"'{match[1]}'" if match[1] else ""
    if match[0] not in _LUXON_TOKENS:
        raise NotConvertible(f"the token `{match[0]}` of `toFormat` has no equivalent")
    return _LUXON_TOKENS[match[0]]


def _build_legacy_sum_code(context: NodeContext) -> str:
    parameters = context.parameters
    method = parameters.get_choice("operation", "add", {"add": "plus", "subtract": "minus"})
    unit = parameters.require("timeUnit", "days", *_UNITS, *_EXACT_UNITS)
    duration = parameters.get("duration", 0)
    if unit in _UNITS and type(duration) is not int:
        raise NotConvertible("`duration` may be a fraction of a calendar unit, which n8n rounds")
    value = format_operand(parameters.get("value", ""))
    if not _DATE_TIME_GLOBAL.fullmatch(value):  # unlike elsewhere, a number is in milliseconds
        value = (
            f"(typeof ({value}) === 'number' ? DateTime.fromMillis({value}) : $parseDate({value}))"
        )
    return f"{value}.toUTC().{method}({{ {unit}: {_format_number(duration)} }}).toISO()"


def _build_date_code(context: NodeContext, operation: str) -> str:
    parameters = context.parameters

    def read_operand(path: str, default: object) -> str:
        return format_operand(parameters.get(path, default))

    if operation == "getCurrentDate":
        zone = parameters.get("options.timezone")
        code = f"$now.setZone({format_operand(zone)})" if zone else "$now"
        suffix = "" if parameters.get_literal("includeTime", True) else ".startOf('day')"
        return f"{code}{suffix}.toISO()"
    if operation in ("addToDate", "subtractFromDate"):
        method = "plus" if operation == "addToDate" else "minus"
        key = _format_key(read_operand("timeUnit", "days"))
        duration = _format_number(parameters.get("duration", 0))
        return f"{_read_date(context, 'magnitude')}.{method}({{ {key}: {duration} }}).toISO()"
    if operation == "getTimeBetweenDates":
        start, end = _read_date(context, "startDate"), _read_date(context, "endDate")
        method = "toISO" if parameters.get_literal("options.isoString") else "toObject"
        return f"{end}.diff({start}, {read_operand('units', ['day'])}).{method}()"
    if operation == "formatDate":
        return _build_format_code(context)
    date = _read_date(context, "date")
    if operation == "extractDate":
        part = parameters.get_literal("part", "month")
        return f"{date}.get({format_operand('weekNumber' if part == 'week' else part)})"
    if parameters.require("mode", "roundDown", "roundDown", "roundUp") == "roundDown":
        return f"{date}.startOf({read_operand('toNearest', 'month')}).toISO()"
    unit = read_operand("to", "month")
    return f"{date}.plus({{ {_format_key(unit)}: 1 }}).startOf({unit}).toISO()"


def _build_format_code(context: NodeContext) -> str:
    parameters = context.parameters
    zone = None if parameters.get_literal("options.timezone", False) else "offset"
    date = _read_date(context, "date", zone=zone, format=parameters.get("options.fromFormat"))
    is_custom = parameters.get_literal("format") == "custom"
    pattern = parameters.get("customFormat", "") if is_custom else parameters.get("format")
    code = f"{date}.toFormat({format_operand('MM/dd/yyyy' if pattern is None else pattern)})"
    value = format_operand(parameters.get("date", ""))
    return code if date == value else f"({value}) == null ? {value} : {code}"


def _read_date(context: NodeContext, path: str, **options: Any) -> str:
    code = _format_parse_call(context.parameters.get(path, ""), **options)
    if not (_DATE_TIME_GLOBAL.fullmatch(code) or options.get("format")):
        context.add_warning(_SERVER_ZONE_WARNING)
    return code


def _format_parse_call(value: Any, **options: Any) -> str:
    if _DATE_TIME_GLOBAL.fullmatch(operand := format_operand(value)):
        return operand
    entries = [f"{name}: {format_operand(option)}" for name, option in options.items() if option]
    suffix = f", {{ {', '.join(entries)} }}" if entries else ""
    return f"$parseDate({operand}{suffix})"


def _format_key(operand: str) -> str:
    return operand[1:-1] if re.fullmatch(r'"[a-z]+"', operand) else f"[{operand}]"


def _format_number(value: Any) -> str:
    return str(value) if type(value) in (int, float) else f"Number({format_operand(value)})"


MAPPINGS: MappingTable = {
    "dateTime": [
        NodeMapping(convert_legacy_date_time, max_version=1),
        NodeMapping(convert_date_time, min_version=2, max_version=2),
    ]
}
