"""Print values, items, changes and step messages, truncated for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

import msgspec

from dejarun import Change, Item, Json, encode_json, format_path
from dejarun_cli.terminal import print_line

_MAX_ITEMS = 20
_MAX_LINES = 60
_MAX_CHANGES = 40
_LINE_WIDTH = 100


def format_value_preview(value: Json, max_length: int = 200) -> str:
    text = msgspec.json.format(encode_json(value), indent=0).decode()
    return text if len(text) <= max_length else f"{text[:max_length]}… ({len(text):,} characters)"


def show_value(value: Json, indent: str = "  ", *, in_full: bool = False) -> None:
    data = encode_json(value)
    lines = [msgspec.json.format(data, indent=0).decode()]
    if len(lines[0]) > _LINE_WIDTH:
        lines = msgspec.json.format(data, indent=2).decode().split("\n")
    for line in lines if in_full else lines[:_MAX_LINES]:
        print_line(indent, line if in_full or len(line) <= 500 else f"{line[:500]}…")
    if not in_full and len(lines) > _MAX_LINES:
        print_line(indent, (f"… {len(lines) - _MAX_LINES:,} more lines; --json has all", "dim"))


def show_items(items: Sequence[Item], indent: str = "  ") -> None:
    for item in items[:_MAX_ITEMS]:
        show_value(item if item.binary else item.json, indent)
    if len(items) > _MAX_ITEMS:
        print_line(indent, (f"… {len(items) - _MAX_ITEMS:,} more items; --json has all", "dim"))


def show_changes(changes: Iterable[Change]) -> None:
    displayed = list(islice(changes, _MAX_CHANGES + 1))
    for change in displayed[:_MAX_CHANGES]:
        path = format_path(change.path)
        if change.kind != "added":
            print_line((f"- {path}: {format_value_preview(change.before)}", "red"))
        if change.kind != "removed":
            print_line((f"+ {path}: {format_value_preview(change.after)}", "green"))
    if len(displayed) > _MAX_CHANGES:
        print_line(("… and more changes; --json has the whole output", "dim"))


def show_step_messages(logs: Sequence[str], warnings: Sequence[str], notes: Sequence[str]) -> None:
    for label, style, lines in (
        ("log", "dim", logs),
        ("warning", "yellow", warnings),
        ("note", "blue", notes),
    ):
        for line in lines[:_MAX_LINES]:
            print_line((f"{label}: ", style), line[:2000])
        if len(lines) > _MAX_LINES:
            print_line((f"… {len(lines) - _MAX_LINES:,} more lines; --json has all", "dim"))
