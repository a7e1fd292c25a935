"""The `dejarun init` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from codecs import BOM_UTF8
from fnmatch import fnmatchcase
from pathlib import Path

from dejarun import UsageError
from dejarun_cli.terminal import EXIT_SUCCESS, print_line
from dejarun_cli.views.errors import show_next_command

_FILES = {
    "dejarun.toml": """\
# This file marks the project directory. Runs are recorded in .dejarun/ beside it.

# A credential's value stays in the environment or in .env, and goes only to its hosts.
# [credentials.blog]
# type = "bearer"
# env = "BLOG_TOKEN"
# hosts = ["blog.example.com"]
""",
    "hello.flow.yaml": """\
variables:
  greeting: Hello
nodes:
  start:
    type: manual
  greet:
    type: set
    config:
      fields:
        message: "{{ $vars.greeting }}, {{ $json.name ?? 'world' }}!"
""",
    ".gitignore": ".env\n",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        metavar="DIR",
        nargs="?",
        type=Path,
        default=Path(),
        help="the project's directory; default: the current one",
    )


def _add_env_to_gitignore(gitignore: Path) -> bool:
    """Append `.env` to `gitignore` unless it is already ignored. Return whether it was added."""
    content = gitignore.read_bytes()
    rules = [line.rstrip() for line in content.removeprefix(BOM_UTF8).splitlines()]
    matching = [
        rule
        for rule in rules
        if fnmatchcase(b".env", rule.removeprefix(b"!").removeprefix(b"**/").removeprefix(b"/"))
    ]
    if matching and not matching[-1].startswith(b"!"):
        return False
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    separator = newline if content and not content.endswith(b"\n") else b""
    with gitignore.open("ab") as stream:
        stream.write(separator + b".env" + newline)
    return True


def run_command(args: Namespace) -> int:
    for name, text in _FILES.items():
        file = args.directory / name
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            if name == ".gitignore" and file.exists() and _add_env_to_gitignore(file):
                print_line(f"Added .env to {file}.")
            elif file.exists():
                print_line(f"Kept {file}, which is already there.")
            else:
                file.write_text(text, encoding="utf-8")
                print_line(f"Wrote {file}.")
        except OSError as error:
            raise UsageError(f"{file} cannot be written: {error.strerror}.") from None
    show_next_command(f"dejarun run {args.directory / 'hello.flow.yaml'}")
    return EXIT_SUCCESS
