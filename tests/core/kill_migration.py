"""Usage: kill_migration.py PROJECT_DIRECTORY OUTPUT_DIRECTORY

For n = 1, 2, ..., opens a copy of the project and sends SIGKILL before its nth SQL statement.
Stops at the first copy whose migration has been committed.
"""

import asyncio
import itertools
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from dejarun import Project


async def open_history(directory):
    async with Project(directory) as project:
        await project.check_history_writable()


def install_kill_hook(statement_number):
    connect, counter = sqlite3.connect, itertools.count(1)

    def count_statement(_):
        if next(counter) == statement_number:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect_with_hook(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(count_statement)
        return connection

    sqlite3.connect = connect_with_hook


def read_format(directory, scratch_directory):
    """Read from a copy, because opening the database would recover its write-ahead log."""
    shutil.rmtree(scratch_directory, ignore_errors=True)
    shutil.copytree(directory / ".dejarun", scratch_directory)
    with closing(sqlite3.connect(scratch_directory / "history.db")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def main(project_directory, output_directory):
    for statement_number in itertools.count(1):
        directory = output_directory / f"killed-{statement_number}"
        shutil.copytree(project_directory, directory)
        if (pid := os.fork()) == 0:
            install_kill_hook(statement_number)
            asyncio.run(open_history(directory))
            os._exit(0)
        was_killed = os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        if read_format(directory, output_directory / "scratch") > 1:
            return
        assert was_killed, "the history was opened without a migration"


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
