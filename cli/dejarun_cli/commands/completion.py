"""The `dejarun completion` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dejarun_cli.terminal import EXIT_SUCCESS

EXAMPLES = """\
examples:
  eval "$(dejarun completion bash)"      in ~/.bashrc; likewise for zsh
  dejarun completion fish | source"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell")


def run_command(args: Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["dejarun"], shell=args.shell))
    return EXIT_SUCCESS
