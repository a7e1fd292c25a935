"""The `dejarun token` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, get_args

from dejarun.serving import Role, generate_token
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import TokenJson

EXAMPLES = """\
examples:
  dejarun token dana --role approve
  dejarun token on-call --role operate --role approve

Nothing is stored. Add the printed table to the server's dejarun.toml, and delete it to revoke the
token."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name that the history records")
    parser.add_argument(
        "--role",
        action="append",
        required=True,
        choices=get_args(Role),
        help="the token's role; can be repeated",
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    new_token = generate_token(args.name, args.role)
    if args.json:
        report: TokenJson = {"token": new_token.token, "declaration": new_token.declaration}
        print_json(report)
    else:
        print_line(f"Give this token to {args.name}. It is not shown again: {new_token.token}")
        print_line("Add this to dejarun.toml:")
        print(f"\n{new_token.declaration}")
    return EXIT_SUCCESS
