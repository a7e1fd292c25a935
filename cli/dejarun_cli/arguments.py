"""Arguments that several commands share."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from dejarun import Json, Project, parse_variables
from dejarun_cli.terminal import print_stderr

RUN_HELP = "a run's id, a unique prefix of it, last or last-failed"


def parse_workflow_path(text: str) -> Path:
    return Path(text).absolute()


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def add_file_argument(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=parse_workflow_path, help="a workflow file")


def add_run_argument(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_variable_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--var",
        action="append",
        default=[],
        metavar="K=V",
        help="set a variable; V is a string if the default is one or V is not valid JSON",
    )


def add_environment_option(parser: ArgumentParser, default: str = "DEJARUN_ENV") -> None:
    parser.add_argument(
        "--env", metavar="NAME", help=f"an environment of dejarun.toml; default: {default}"
    )


def add_input_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        metavar="FILE",
        help="the input items, as JSON, JSON Lines, CSV, xlsx or XML; - for standard input",
    )
    parser.add_argument(
        "--input-option",
        action="append",
        default=[],
        metavar="K=V",
        help="how to read --input where it is ambiguous, such as encoding=utf-16 or delimiter=tab",
    )


def get_variables(args: Namespace) -> dict[str, Json]:
    return parse_variables(args.var)


def read_input_items(args: Namespace, project: Project) -> list[Json] | None:
    if args.input is None:
        return None
    from dejarun.formats import parse_input_options, read_input

    return read_input(
        sys.stdin.buffer if args.input == "-" else Path(args.input),
        project.limits,
        parse_input_options(args.input_option),
        lambda warning: print_stderr((project.secrets.mask_text(warning), "yellow")),
    )
