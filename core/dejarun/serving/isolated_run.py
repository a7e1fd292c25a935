"""The process that executes one segment of a run that has repeatedly lost its worker.

Its arguments are the project directory, the run id, the run's segment count and the environment.
It exits with status 0 unless it crashes.
"""

from __future__ import annotations

import asyncio
import signal
import sys

from dejarun.common.errors import Conflict, DejarunError
from dejarun.project import Project
from dejarun.runs.leg import Leg
from dejarun.runs.recovery import ISOLATED, stop_run_if_required
from dejarun.serving.reply_relay import build_segment_options
from dejarun.serving.settings import ServerSettings


async def execute_segment(project: Project, run_id: str, segment_count: int) -> None:
    loop, stop_requested = asyncio.get_running_loop(), asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, stop_requested.set)
    settings = project.settings.parse_section("server", ServerSettings)
    project.supervisor.failure_handlers.use_queue = True
    history = project.services.history
    assert history.job_queue
    state = (await history.job_queue.load_delivery_states([run_id])).get(run_id)
    if not (state and state.is_due and state.run.legs == segment_count):
        return
    record = await project.load_record(state.run)
    if await stop_run_if_required(history, record, state.stop_request):
        return
    options = build_segment_options(record, settings.longest_sleep, lambda: segment)
    segment: Leg = await project.supervisor.continue_queued_run(record, options, ISOLATED)

    async def hand_back_on_request() -> None:
        await stop_requested.wait()
        segment.hand_back()
        await asyncio.sleep(settings.shutdown_seconds)
        segment.hand_back(interrupt=True)

    hand_back_task = asyncio.create_task(hand_back_on_request())
    try:
        await segment.result()
    finally:
        hand_back_task.cancel()


async def run_process(root: str, run_id: str, segment_count: str, environment: str) -> None:
    async with Project(root, environment=environment or None) as project:
        try:
            await execute_segment(project, run_id, int(segment_count))
        except Conflict:
            pass  # another process has claimed or canceled the run
        except DejarunError as error:
            sys.stderr.write(project.secrets.mask_text(f"run {run_id[:8]}: {error.message}\n"))


if __name__ == "__main__":
    try:
        asyncio.run(run_process(*sys.argv[1:]))
    except DejarunError as project_error:  # the project cannot be opened or closed
        sys.stderr.write(f"{project_error.message}\n")
