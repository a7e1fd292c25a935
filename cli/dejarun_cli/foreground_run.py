"""Run in the foreground: show progress, handle Ctrl-C and report the result."""

from __future__ import annotations

import asyncio
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dejarun import Leg, Project, RunResult, Step, format_count, reports
from dejarun_cli.terminal import (
    EXIT_FAILURE,
    EXIT_SUCCESS,
    EXIT_WAITING,
    print_json,
    print_line,
    print_stderr,
)
from dejarun_cli.views.progress import show_status_line
from dejarun_cli.views.runs import show_run, show_stop
from dejarun_cli.views.values import show_items

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Progress:
    """An `on_step` callback that tracks the current step for the status line."""

    def __init__(self) -> None:
        self._current: Step | None = None
        self._iteration: Step | None = None
        self._finished_count = 0

    def __call__(self, step: Step) -> None:
        if step.type == "iteration":
            self._iteration = step
        elif step.status == "running":
            self._current = step
        else:
            self._finished_count += 1

    def format_status(self) -> str:
        location, iteration = (
            self._current.address if self._current else "starting",
            self._iteration,
        )
        if iteration and iteration.total and location.startswith(f"{iteration.address}/"):
            location += f" (of {format_count(iteration.total, 'iteration')})"
        return f"{location}, {format_count(self._finished_count, 'step')} done"


async def wait_and_report(
    project: Project,
    handle: Leg,
    progress: Progress,
    *,
    as_json: bool,
    pause_expected: bool = False,
) -> int:
    """Wait for the run of `handle` to stop, print its result, and return the exit status."""
    with cancel_on_signal(handle.cancel), show_status_line(progress.format_status):
        result = await handle.result()
    if as_json:
        print_json(reports.serialize_run_result(result))
    else:
        record = await handle.load_record()
        show_run(record, recorded=handle.is_recorded)
        if result.status == "completed":
            print_line((f"output: {format_count(len(result.output), 'item')}", "dim"))
            show_items(result.output)
        await show_stop(project, record, sys.stderr, recorded=handle.is_recorded)
        for run in await project.wait_for_failure_handlers():
            print_stderr(
                ("on_failure: ", "dim"), f"{run.workflow} {run.status}, run {run.short_id}"
            )
    return _get_exit_status(result, pause_expected)


def _get_exit_status(result: RunResult, pause_expected: bool) -> int:
    is_expected_pause = pause_expected and result.waiting and result.waiting.reason == "pause"
    if result.status == "completed" or is_expected_pause:
        return EXIT_SUCCESS
    return EXIT_WAITING if result.needs_decision else EXIT_FAILURE


@contextmanager
def cancel_on_signal(cancel: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    # `nohup` ignores SIGHUP, and that must be preserved.
    handled_signals = [
        signal_number
        for signal_number in _STOP_SIGNALS
        if signal_number != signal.SIGHUP or not signal.getsignal(signal_number)
    ]

    def cancel_run() -> None:
        cancel()
        for signal_number in handled_signals:
            loop.remove_signal_handler(signal_number)
            signal.signal(signal_number, signal.SIG_DFL)
        print_stderr(
            "\rCanceling: writes in flight finish first. Ctrl-C again leaves them in doubt."
        )

    for signal_number in handled_signals:
        loop.add_signal_handler(signal_number, cancel_run)
    try:
        yield
    finally:
        for signal_number in handled_signals:
            loop.remove_signal_handler(signal_number)
