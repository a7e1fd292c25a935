# PYTHON_ARGCOMPLETE_OK
"""Dispatch to a command, and convert its errors to messages and exit statuses."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import NoReturn

# Each command's module in `commands` and its summary. Only the selected module is imported.
COMMANDS = {
    "run": ("run", "run a workflow"),
    "rerun": ("rerun", "re-run one node on its recorded input, with the current config"),
    "replay": ("replay", "execute a workflow on the data of recorded runs, sending nothing"),
    "fix": ("fix", "derive an edit for a failed run, and verify it by replays"),
    "resume": ("resume", "continue a failed or canceled run, sending nothing twice"),
    "runs": ("runs", "list recorded runs"),
    "show": ("show", "show a run, or one of its steps"),
    "diff": ("diff", "show where two runs diverge"),
    "graph": ("graph", "draw a workflow as Mermaid"),
    "check": ("check", "find the errors in workflow files"),
    "pause": ("run_control", "stop a run before its next step"),
    "step": ("run_control", "execute one step of a paused run"),
    "continue": ("run_control", "continue a paused run"),
    "cancel": ("run_control", "cancel a run; it can be resumed"),
    "approve": ("run_control", "approve a run's pending approval, and continue the run"),
    "reject": ("run_control", "reject a run's pending approval"),
    "pin": ("pin", "save a recorded step or run as a test"),
    "test": ("test", "run the pinned tests"),
    "events": ("events", "print events as JSON Lines"),
    "export": ("export", "export a run to a file"),
    "import": ("import_", "import an exported run, or an n8n workflow or execution"),
    "pull": ("pull", "fetch a run from a dejarun or n8n server"),
    "prune": ("prune", "delete old runs"),
    "backup": ("backup", "copy a SQLite history to a file, even while a server runs"),
    "history": ("history", "move a SQLite history to PostgreSQL"),
    "token": ("token", "generate a named API token with a role"),
    "auth": ("auth", "authorize an OAuth2 credential in a browser"),
    "nodes": ("nodes", "list the node types, or describe one"),
    "init": ("init", "create a project with an example workflow"),
    "demo": ("demo", "fix a broken example workflow, with no account or network"),
    "serve": ("serve", "serve schedules, webhooks and the HTTP API"),
    "worker": ("worker", "execute the queued runs of a history on PostgreSQL"),
    "bot": ("bot", "run the Slack bot"),
    "lsp": ("lsp", "run the language server"),
    "dap": ("dap", "run the debug adapter"),
    "completion": ("completion", "print a shell completion script"),
}

# For these modules `--env` sets DEJARUN_ENV, since an environment can have its own history.
_HISTORY_MODULES = frozenset(
    {"backup", "diff", "events", "export", "fix", "graph", "import_", "pin", "prune", "pull"}
    | {"run_control", "runs", "show"}
)

_EPILOG = """\
examples:
  dejarun demo
  dejarun run blog.flow.yaml
  dejarun rerun blog.flow.yaml title      check a fix on the step that failed
  dejarun resume last-failed

exit status: 0 success, 1 failure, 2 invalid arguments or file, 3 a user must decide"""


def build_parser(command_name: str | None) -> argparse.ArgumentParser:
    formatter_class = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="dejarun",
        description="Run workflows, re-run one node on its recorded input, and resume failed runs.",
        epilog=_EPILOG,
        formatter_class=formatter_class,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name in [command_name] if command_name else COMMANDS:
        module_name, summary = COMMANDS[name]
        command = commands.add_parser(name, help=summary, formatter_class=formatter_class)
        if name == command_name:
            module = importlib.import_module(f"dejarun_cli.commands.{module_name}")
            command.description = f"{summary[0].upper()}{summary[1:]}."
            command.epilog = getattr(module, "EXAMPLES", None)
            command.set_defaults(execute=module.run_command, command=name)
            module.add_arguments(command)
            if module_name in _HISTORY_MODULES:
                command.add_argument(
                    "--env",
                    dest="history_environment",
                    metavar="NAME",
                    help="the environment whose history to use; default: DEJARUN_ENV",
                )
    return parser


def main() -> NoReturn:
    # Imports make many objects and no garbage, and they are most of a short command's time.
    gc.disable()
    is_completing = "_ARGCOMPLETE" in os.environ
    argv = os.environ["COMP_LINE"].split()[1:] if is_completing else sys.argv[1:]
    parser = build_parser(argv[0] if argv and argv[0] in COMMANDS else None)
    if is_completing:
        import argcomplete

        argcomplete.autocomplete(parser)
    try:
        status = _execute_command(parser, argv)
        sys.stdout.flush()
    except BrokenPipeError:
        status = 141  # the SIGPIPE status: the reader, such as `head`, closed the pipe
    except KeyboardInterrupt:
        status = 130
    except OSError as error:  # such as a standard output on a full disk
        status = 1
        subject = f"{error.filename}: " if error.filename else ""
        with suppress(OSError):
            print(f"error: {subject}{error.strerror or error}.", file=sys.stderr)
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # everything is closed, so skip the slow interpreter shutdown


def _execute_command(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    from dejarun import DejarunError, format_suggestion

    if argv and not argv[0].startswith("-") and argv[0] not in COMMANDS:
        parser.error(f"there is no command `{argv[0]}`{format_suggestion(argv[0], COMMANDS)}")
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"dejarun {version('dejarun')}")
        return 0
    if args.command is None:
        parser.print_help()
        return 2
    if environment := getattr(args, "history_environment", None):
        os.environ["DEJARUN_ENV"] = environment
    gc.set_threshold(100_000, 20, 100)
    gc.enable()
    try:
        result = args.execute(args)
        if isinstance(result, Coroutine):
            import asyncio

            result = asyncio.run(result)
    except DejarunError as error:
        from dejarun_cli.views.errors import report_error

        return report_error(error, as_json=getattr(args, "json", False))
    return int(result)
