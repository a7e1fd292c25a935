"""Print errors and failures with their cause, source line and suggested next command."""

from __future__ import annotations

import os
import shlex
import sys
from typing import TextIO

from dejarun import (
    DejarunError,
    Failure,
    HistoryError,
    InvalidWorkflow,
    NeedsDecision,
    Problem,
    Project,
    reports,
)
from dejarun_cli.terminal import EXIT_FAILURE, EXIT_USAGE, EXIT_WAITING, print_json, print_line


def format_shell_path(project: Project, file: str) -> str:
    """Return the project-relative `file` as a shell-quoted path from the working directory."""
    return shlex.quote(os.path.relpath(project.root / file))


def show_next_command(command: str, comment: str = "", to: TextIO | None = None) -> None:
    print_line(
        ("next: ", "dim"), (command, "cyan"), (f"   # {comment}" if comment else "", "dim"), to=to
    )


def show_problem(problem: Problem, to: TextIO | None = None) -> None:
    colour = "red" if problem.severity == "error" else "yellow"
    location = f"{problem.file}:{problem.line}:{problem.column}: "
    print_line((location, "bold"), (f"{problem.severity}: ", colour), problem.message, to=to)
    width = problem.end_column - problem.column if problem.end_line == problem.line else 1
    _print_source_line(problem.line, problem.quote, problem.column, width, to)


def show_failure(failure: Failure, line: str | None, to: TextIO | None = None) -> None:
    """Print `failure`. `line` is the text of the source line that it refers to, if known."""
    if failure.is_rejection:
        print_line((f"{failure.step} was not approved: ", "yellow"), failure.message, to=to)
        return
    title = f"{failure.step} failed: " if failure.step else "failed: "
    print_line((title, "red"), failure.message, to=to)
    if failure.line:
        print_line((f"  {failure.file}:{failure.line}", "dim"), to=to)
        _print_source_line(failure.line, line or "", failure.column, 1, to)


def read_failure_line(project: Project, failure: Failure) -> str | None:
    if not (failure.file and failure.line):
        return None
    try:
        lines = project.read_file(project.root / failure.file).split("\n")
    except DejarunError:
        return None
    return lines[failure.line - 1].rstrip("\r") if failure.line <= len(lines) else None


def report_error(error: DejarunError, *, as_json: bool) -> int:
    """Print the `error` that ended a command, and return the exit status."""
    if as_json:
        print_json(reports.serialize_error(error))
    sys.stdout.flush()
    if isinstance(error, InvalidWorkflow):
        for problem in error.problems:
            show_problem(problem, sys.stderr)
        print_line("Nothing was executed.", to=sys.stderr)
    else:
        needs_decision = isinstance(error, NeedsDecision)
        print_line(
            ("stopped: ", "yellow") if needs_decision else ("error: ", "red"),
            error.message,
            to=sys.stderr,
        )
    if error.hint:
        show_next_command(error.hint, to=sys.stderr)
    if isinstance(error, NeedsDecision):
        return EXIT_WAITING
    return EXIT_FAILURE if isinstance(error, HistoryError) else EXIT_USAGE


def _print_source_line(
    line_number: int, line: str, column: int | None, width: int, to: TextIO | None
) -> None:
    if not line.strip():
        return
    line = line[:300].replace("\t", " ")
    print_line((f"{line_number:>5} | ", "dim"), line, to=to)
    if column and column <= len(line) + 1:
        carets = "^" * max(1, min(width, len(line) - column + 1))
        print_line((f"{'':>5} | ", "dim"), " " * (column - 1), (carets, "red"), to=to)
