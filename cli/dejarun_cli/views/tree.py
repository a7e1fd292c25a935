"""A run as a tree, with a time bar for each step and completed iterations collapsed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dejarun import RecordedRun, Step, StepStatus, format_count, format_duration
from dejarun_cli.terminal import print_line

STATUS_STYLES = {
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("–", "dim"),
    "canceled": ("■", "yellow"),
    "waiting": ("‖", "yellow"),
    "paused": ("‖", "yellow"),
    "running": ("▸", "blue"),
    "pending": ("·", "blue"),
}
_BAR_WIDTH = 20
_MAX_EXPANDED_ITERATIONS = 3


class _Row(NamedTuple):
    depth: int
    status: str
    label: str
    detail: str
    seconds: float


def show_tree(record: RecordedRun) -> None:
    rows = list(_iter_block_rows(record, "", 0))
    max_seconds = max((row.seconds for row in rows), default=0) or 1
    label_width = max((2 * row.depth + len(row.label) for row in rows), default=0)
    detail_width = max((len(row.detail) for row in rows), default=0)
    for row in rows:
        indent = "  " * row.depth
        bar = "█" * round(_BAR_WIDTH * row.seconds / max_seconds) or "▏"
        has_duration = row.status not in ("skipped", "running")
        print_line(
            indent,
            STATUS_STYLES[row.status],
            f" {row.label:<{label_width - len(indent)}}  ",
            (f"{row.detail:<{detail_width if has_duration else 0}}", "dim"),
            f"  {format_duration(row.seconds):>8} " if has_duration else "",
            (bar if has_duration else "", "blue"),
        )


def _iter_block_rows(record: RecordedRun, address: str, depth: int) -> Iterator[_Row]:
    if record.step_table.list_iterations(address):
        yield from _iter_iteration_rows(record, address, depth)
        return
    for step in record.step_table.list_children(address):
        label = step.address.rpartition("/")[2]
        yield _Row(depth, step.status, label, _format_detail(record, step), step.seconds)
        yield from _iter_block_rows(record, step.address, depth + 1)


def _iter_iteration_rows(record: RecordedRun, address: str, depth: int) -> Iterator[_Row]:
    """Yield the tree rows for the iterations of the block at `address`.

    Only the first few incomplete iterations are expanded into steps or, if all completed, the last
    iteration.
    """
    groups = record.step_table.group_iterations(address)
    unfinished = [
        number
        for group in groups
        if group.status is not StepStatus.COMPLETED
        for number in range(group.first, group.last + 1)
    ]
    expanded = unfinished[:_MAX_EXPANDED_ITERATIONS] or [groups[-1].last]
    for first, last, status, seconds in record.step_table.group_iterations(address, expanded):
        label = f"iteration {first}" if first == last else f"iterations {first}–{last}"
        yield _Row(depth, status, label, "", seconds)
        if first in expanded:
            yield from _iter_block_rows(record, f"{address}/{first}", depth + 1)


def _format_detail(record: RecordedRun, step: Step) -> str:
    if step.reason:
        return f"{step.type}, {step.reason}"
    parts = [step.type]
    if len(step.outputs) > 1:
        parts += [f"{name} {port.count:,}" for name, port in step.outputs.items()]
    elif step.finished:
        parts.append(format_count(step.item_count, "item"))
    if usage := record.sum_usage(step.address):
        parts.append(format_count(usage.input_tokens + usage.output_tokens, "token"))
    if step.messages and step.messages.failed_items:
        parts.append("with failures")
    return ", ".join(parts)
