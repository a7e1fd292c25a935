"""Print the trace of one item through the nodes that processed it."""

from __future__ import annotations

from dejarun import format_path
from dejarun.analysis import Trace
from dejarun_cli.terminal import print_line
from dejarun_cli.views.values import format_value_preview


def show_trace(trace: Trace) -> None:
    field = f", field {format_path(trace.path)}" if trace.path else ""
    print_line((f"Item {trace.item} of {trace.step}", "bold"), f" in run {trace.run[:8]}{field}")
    names = [
        entry.step if entry.port == "main" else f"{entry.step}.{entry.port}"
        for entry in trace.entries
    ]
    width, changed_at = max(map(len, names)), trace.changed_at
    for name, entry in zip(names, trace.entries, strict=True):
        is_change = entry is changed_at
        marker = ("> ", "yellow") if is_change else "  "
        print_line(
            marker,
            (name.ljust(width), "bold"),
            (f"  item {entry.index}  ", "dim"),
            format_value_preview(entry.item.json),
        )
        indent = " " * (width + 4)
        if trace.path:
            value = (
                format_value_preview(trace.get_value(entry)) if trace.has_field(entry) else "absent"
            )
            print_line(
                indent, (f"{format_path(trace.path)}: {value}", "yellow" if is_change else "dim")
            )
        elif entry.changed:
            print_line(indent, (f"changed: {', '.join(entry.changed)}"[:300], "yellow"))
        if entry.note:
            print_line(indent, (entry.note, "blue"))
    print_line(trace.conclusion)
