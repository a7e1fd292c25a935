"""The `dejarun auth` command."""

from __future__ import annotations

import sys
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dejarun import Project
from dejarun.authorization import authorize_credential
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, is_interactive, print_json, print_line, print_stderr

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import AuthorizationJson

EXAMPLES = """\
examples:
  dejarun auth sheets

NAME is an oauth2 credential of dejarun.toml with `grant = "refresh_token"` and an `authorize_url`.
The browser must reach this machine's loopback interface: on a server, set the credential's
`redirect_url` and forward its port with `ssh -L`."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the credential to authorize")
    parser.add_argument("--no-browser", action="store_true", help="only print the URL")
    parser.add_argument(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="how long to wait for the browser; default: 600",
    )
    arguments.add_environment_option(parser)
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    def open_url(url: str) -> None:
        print_stderr("Open this URL in a browser, and grant access:")
        print(url, file=sys.stderr, flush=True)
        if is_interactive() and not args.no_browser:
            # A terminal browser blocks until it exits, and the redirect must be served before that.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    async with Project(environment=args.env) as project:
        file = await authorize_credential(project, args.name, open_url, args.timeout)
    if args.json:
        report: AuthorizationJson = {"credential": args.name, "file": str(file)}
        print_json(report)
    else:
        print_line(f"Authorized `{args.name}`. Its tokens are in {file}.")
    return EXIT_SUCCESS
