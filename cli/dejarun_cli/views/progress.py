"""A terminal status line for long-running operations."""

from __future__ import annotations

import asyncio
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dejarun import format_duration
from dejarun_cli.terminal import escape_control_characters, is_color_enabled

_DISPLAY_DELAY_SECONDS = 0.3
_REFRESH_SECONDS = 0.1
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


@contextmanager
def show_status_line(describe: Callable[[], str]) -> Iterator[None]:
    """Show a spinner and the text of `describe` after a short delay, if stderr is a color
    terminal."""
    if not is_color_enabled(sys.stderr):
        yield
        return
    loop, start_time = asyncio.get_running_loop(), time.monotonic()
    timer: asyncio.TimerHandle

    def draw_line() -> None:
        nonlocal timer
        seconds = time.monotonic() - start_time
        line = (
            f"{_SPINNER[int(seconds * 10) % 10]} {format_duration(seconds)}"
            f"  {escape_control_characters(describe())}"
        )
        sys.stderr.write(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}")
        sys.stderr.flush()
        timer = loop.call_later(_REFRESH_SECONDS, draw_line)

    timer = loop.call_later(_DISPLAY_DELAY_SECONDS, draw_line)
    try:
        yield
    finally:
        timer.cancel()
        sys.stderr.write("\r\x1b[K")
        sys.stderr.flush()
