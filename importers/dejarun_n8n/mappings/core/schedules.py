"""Schedule Trigger, Cron and Interval."""

from __future__ import annotations

from dejarun.common.cron import check_cron
from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
)

_PERIOD_LENGTHS = {"seconds": 60, "minutes": 60, "hours": 24, "days": 1, "weeks": 1, "months": 12}
"""A cron expression can step only by a divisor of its unit's entry."""
_DEFAULT_INTERVALS = {"seconds": 30, "minutes": 5}
_EVERY_PREFIX = "every "


def convert_schedule_trigger(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("rule", "skipDurableScheduler")
    rules = parameters.get_groups("rule.interval") or [parameters.get_group("rule")]
    return _build_schedule([_convert_rule(rule) for rule in rules])


def convert_cron(context: NodeContext) -> ConvertedNode:
    context.parameters.ignore("triggerTimes")
    entries = context.parameters.get_groups("triggerTimes.item")
    return _build_schedule([_convert_trigger_time(entry) for entry in entries])


def convert_interval(context: NodeContext) -> ConvertedNode:
    unit = context.parameters.require("unit", "seconds", "seconds", "minutes", "hours")
    interval = float(context.parameters.get_literal("interval", 1))
    return _create_schedule(every=f"{interval:g}{unit[0]}")


def _convert_rule(rule: Parameters) -> str:
    """Return a cron expression, or `_EVERY_PREFIX` and a duration."""
    unit = rule.require("field", "days", "cronExpression", *_PERIOD_LENGTHS)
    if unit == "cronExpression":
        return str(rule.get_literal("expression", ""))
    interval = int(rule.get_literal(f"{unit}Interval", _DEFAULT_INTERVALS.get(unit, 1)))
    if interval < 1 or _PERIOD_LENGTHS[unit] % interval:
        # n8n counts such an interval from the first fire, so its phase is arbitrary there too.
        if interval > 0 and unit in ("seconds", "minutes", "hours"):
            return f"{_EVERY_PREFIX}{interval}{unit[0]}"
        raise NotConvertible(f"it fires every {interval} {unit}, counted from its last fire")
    step = _format_step(interval)
    minute, hour = rule.get_literal("triggerAtMinute", 0), rule.get_literal("triggerAtHour", 0)
    days = rule.get_literal("triggerAtDay", [0])
    weekdays = ",".join(map(str, days if isinstance(days, list) else [days])) or "*"
    return {
        "seconds": f"{step} * * * * *",
        "minutes": f"{step} * * * *",
        "hours": f"{minute} {'0' if interval == 24 else step} * * *",
        "days": f"{minute} {hour} * * *",
        "weeks": f"{minute} {hour} * * {weekdays}",
        "months": f"{minute} {hour} {rule.get_literal('triggerAtDayOfMonth', 1)} {step} *",
    }[unit]


def _convert_trigger_time(entry: Parameters) -> str:
    minute, hour = entry.get_literal("minute", 0), entry.get_literal("hour", 14)
    step = _format_step(entry.get_literal("value", 2))
    is_in_hours = entry.get_literal("unit", "hours") == "hours"
    expressions = {
        "everyMinute": "* * * * *",
        "everyHour": f"{minute} * * * *",
        "everyDay": f"{minute} {hour} * * *",
        "everyWeek": f"{minute} {hour} * * {entry.get_literal('weekday', 1)}",
        "everyMonth": f"{minute} {hour} {entry.get_literal('dayOfMonth', 1)} * *",
        "everyX": f"0 {step} * * *" if is_in_hours else f"{step} * * * *",
        "custom": str(entry.get_literal("cronExpression", "* * * * * *")),
    }
    return entry.get_choice("mode", "everyDay", expressions)


def _create_schedule(**config: str) -> ConvertedNode:
    # n8n fires even while the previous execution is running.
    return ConvertedNode("schedule", {**config, "overlap": True})


def _format_step(interval: int) -> str:
    return "*" if interval == 1 else f"*/{interval}"


def _build_schedule(rules: list[str]) -> ConvertedNode:
    """Return one schedule for `rules`, which may differ from each other in one cron field."""
    if len(rules) == 1 and rules[0].startswith(_EVERY_PREFIX):
        return _create_schedule(every=rules[0].removeprefix(_EVERY_PREFIX))
    rows = [rule.split() for rule in rules]
    columns = [list(dict.fromkeys(column)) for column in zip(*rows, strict=False)]
    if len(set(map(len, rows))) != 1 or sum(len(column) > 1 for column in columns) > 1:
        raise NotConvertible("its rules do not form one cron expression")
    cron = " ".join(",".join(column) for column in columns)
    try:
        return _create_schedule(cron=check_cron(cron))
    except ValueError as error:
        raise NotConvertible(f"the cron expression `{cron}` is not valid here: {error}") from None


MAPPINGS: MappingTable = {
    "scheduleTrigger": NodeMapping(
        convert_schedule_trigger,
        max_version=1.4,
        defaults={"misfirePolicy": "skip", "misfireGraceSeconds": 0},
    ),
    "cron": NodeMapping(convert_cron, max_version=1),
    "interval": NodeMapping(convert_interval, max_version=1),
}
