"""Short text summaries of values, steps and runs."""

import re
import time
from collections.abc import Sequence
from itertools import islice

import msgspec

from dejarun import (
    Item,
    Json,
    RunInfo,
    Step,
    StepStatus,
    encode_json,
    format_count,
    format_duration,
)

STATUS_ICONS = {"completed": "✓", "failed": "✗", "running": "…", "paused": "‖", "waiting": "‖"}
_MAX_MEMBERS = 20
_PICKER_PREVIEW_WIDTH = 80


def format_status(status: str) -> str:
    return f"{STATUS_ICONS.get(status, '○')} {status}"


def summarize_step(step: Step) -> str:
    if step.status is StepStatus.SKIPPED:
        return f"{format_status(step.status)}: {step.reason}"
    if step.status is not StepStatus.COMPLETED:
        return format_status(step.status) + (
            f" · {format_duration(step.seconds)}" if step.elapsed else ""
        )
    ports = [f"{port.count:,} {name}" for name, port in step.outputs.items()]
    items = ", ".join(ports) if len(ports) > 1 else format_count(step.item_count, "item")
    failed = " · some failed" if step.messages and step.messages.failed_items else ""
    return f"✓ {items}{failed} · {format_duration(step.seconds)}"


def summarize_run(run: RunInfo) -> str:
    started = time.localtime(run.started)
    is_today = started[:3] == time.localtime()[:3]
    start_time = time.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M", started)
    step_suffix = f" at {run.error.step}" if run.error and run.error.step else ""
    partial = f" · up to {run.until}" if run.until else ""
    icon = STATUS_ICONS.get(run.status, "○")
    return f"{icon} {run.format_status()}{step_suffix}{partial} · {start_time}"


def describe_wait(run: RunInfo) -> str | None:
    """Describe what `run` waits for, or return None if it is not paused."""
    if (waiting := run.waiting) is None:
        return None
    until = waiting.until and time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(waiting.until))
    if waiting.reason == "approval":
        question = f": {' '.join(waiting.message[:200].split())}" if waiting.message else ""
        return f"waits for approval at {waiting.step}{question}"
    return f"waits until {until} at {waiting.step}" if until else f"paused at {waiting.step}"


def format_items_preview(items: Sequence[Item]) -> str:
    """Format the first of `items` on one line, with their count if there are several."""
    if not items:
        return "no items"
    preview = format_value_preview(items[0].json, _PICKER_PREVIEW_WIDTH)
    return preview if len(items) == 1 else f"{format_count(len(items), 'item')}: {preview}"


def format_value_preview(value: Json, width: int) -> str:
    """Format `value` on one line of at most `width` characters, in time independent of its size."""
    text = _format_compact(value, width)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _format_compact(value: Json, width: int) -> str:
    if not isinstance(value, dict | list):
        return encode_json(value[:width] if isinstance(value, str) else value).decode()
    text = ""
    for member in value:
        if len(text) >= width:
            break
        key, child = (f"{member}: ", value[member]) if isinstance(value, dict) else ("", member)
        child_text = _format_compact(child, width - len(text) - 1)
        text += f"{', ' * bool(text)}{' '.join(key.splitlines())}{child_text}"
    return f"{{{text}}}" if isinstance(value, dict) else f"[{text}]"


def truncate_value(value: Json, depth: int = 5) -> Json:
    """Return a copy of `value` with strings, lists, mappings and nesting cut to fit a pop-up."""
    if isinstance(value, str):
        return value if len(value) <= 300 else f"{value[:300]}…"
    if not isinstance(value, dict | list) or not value:
        return value
    if depth == 0:
        return "…"
    if isinstance(value, list):
        ellipsis = [f"… {len(value) - 3:,} more"] * (len(value) > 3)
        return [truncate_value(element, depth - 1) for element in value[:3]] + ellipsis
    members = {key: truncate_value(value[key], depth - 1) for key in islice(value, _MAX_MEMBERS)}
    return members | (
        {"…": f"{len(value) - len(members):,} more"} if len(value) > len(members) else {}
    )


def format_json(value: Json) -> str:
    return msgspec.json.format(encode_json(value), indent=2).decode()


def format_code_block(text: str, language: str = "json") -> str:
    """Wrap `text` in a Markdown code fence that is longer than any backtick run in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
