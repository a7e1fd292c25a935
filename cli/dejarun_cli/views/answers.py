"""Print the old and new answers of a live replay side by side."""

from __future__ import annotations

import shutil
from itertools import zip_longest

import msgspec
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from dejarun import encode_json
from dejarun.replay import AnswerComparison, ModelAnswer, ReplayResult
from dejarun_cli.terminal import escape_control_characters, print_line
from dejarun_cli.views.values import format_value_preview

_MAX_LINES = 40
_MAX_WRITES = 10
_MIN_COLUMN_WIDTH = 30


def show_answers(result: ReplayResult) -> None:
    """Print the old and new model answers of one replayed run.

    Then print the later steps that would fail and the writes that would change.
    """
    print_line((f"Run {result.run[:8]}", "bold"), f": {result.verdict.replace('-', ' ')}")
    for comparison in result.answers:
        _show_comparison(comparison)
    for failure in result.failures[:_MAX_WRITES]:
        print_line("  ", (f"{failure.step} would fail: ", "red"), failure.message[:500])
    for write in result.writes[:_MAX_WRITES]:
        is_removed = write.change == "removed"
        print_line(
            "  ",
            (f"{write.step} would {'no longer ' * is_removed}send ", "yellow"),
            format_value_preview(write.request),
        )
    if (omitted_count := len(result.writes) - _MAX_WRITES) > 0:
        print_line((f"  … {omitted_count:,} more writes; --json has all", "dim"))
    print_line()


def _show_comparison(comparison: AnswerComparison) -> None:
    width = max(_MIN_COLUMN_WIDTH, (shutil.get_terminal_size((120, 24)).columns - 7) // 2)
    old = _format_column("old", comparison.old, "(no answer)", width)
    new = _format_column("new", comparison.new, f"(failed) {comparison.error}", width)
    print_line("  ", (f"{comparison.step}, item {comparison.item}", "cyan"))
    for number, (left, right) in enumerate(zip_longest(old, new, fillvalue="")):
        style = "" if number else "dim"
        padding = " " * (width - cell_len(left))
        print_line("    ", (left + padding, style), (" | ", "dim"), (right, style))


def _format_column(label: str, answer: ModelAnswer | None, fallback: str, width: int) -> list[str]:
    content = answer.answer if answer else fallback
    if not isinstance(content, str):
        content = msgspec.json.format(encode_json(content), indent=2).decode()
    text = Text(escape_control_characters(content.replace("\r\n", "\n")))
    lines = [line.plain.rstrip() for line in text.wrap(Console(), width, overflow="fold")]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"… {len(lines) - _MAX_LINES:,} more lines; --json has all"]
    return [f"{label}: {answer.usage.format_tokens()}" if answer else label, *lines]
