"""The `dejarun demo` command."""

from __future__ import annotations

import asyncio
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from urllib.parse import urlsplit

from dejarun import Project, UsageError
from dejarun_cli.demo.blog import Blog
from dejarun_cli.demo.scenario import (
    WORKFLOW,
    DemoScenario,
    create_demo_directory,
    list_published_titles,
)
from dejarun_cli.terminal import EXIT_FAILURE, EXIT_SUCCESS, print_line
from dejarun_cli.views.errors import show_next_command

EXAMPLES = """\
examples:
  dejarun demo
  cd dejarun-demo && dejarun demo --blog      serve the blog, to try it yourself"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        metavar="DIR",
        nargs="?",
        type=Path,
        help="the demo's directory; default: dejarun-demo",
    )
    parser.add_argument(
        "--blog", action="store_true", help="only serve the blog of a demo directory"
    )


async def run_command(args: Namespace) -> int:
    if args.blog:
        return await _serve_blog(args.directory or Path())
    try:
        directory = create_demo_directory((args.directory or Path("dejarun-demo")).absolute())
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be written: {error.strerror}.") from None
    os.environ.pop("DEJARUN_HISTORY", None)  # the demo's runs do not belong in a real history
    blog = Blog()
    async with blog.run_server(), Project(directory) as project:
        scenario = DemoScenario(project, blog)
        succeeded = await scenario.run_scenario()
        await scenario.restore_broken_workflow()
    display_path = os.path.relpath(directory)
    print_line()
    print_line(
        ("Your turn. ", "bold"),
        f"{display_path} has the broken workflow again, with a new failed run.",
    )
    print_line(f"Open {WORKFLOW} there in your editor, or stay in the terminal:")
    show_next_command(f"cd {shlex.quote(display_path)} && dejarun show last")
    show_next_command("dejarun demo --blog &", "the blog, for when you resume")
    return EXIT_SUCCESS if succeeded else EXIT_FAILURE


async def _serve_blog(directory: Path) -> int:
    async with Project(directory) as project:
        site_url = (await project.load(WORKFLOW)).variables.get("site", "")
        blog = Blog(await list_published_titles(project))
    async with blog.run_server(urlsplit(site_url).port or 0):
        print_line(f"The blog is at {blog.url}, which shows its calls and posts. Ctrl-C ends it.")
        sys.stdout.flush()
        await asyncio.Event().wait()
    return EXIT_SUCCESS
