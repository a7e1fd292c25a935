"""Selects the dispatcher for a project's history."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from dejarun.common.errors import UsageError
from dejarun.serving.dispatcher import Dispatcher
from dejarun.serving.settings import ServerSettings

if TYPE_CHECKING:
    from dejarun.project import Project


def create_dispatcher(
    project: Project,
    settings: ServerSettings,
    on_end: Callable[[str, str, float], None],
    on_worker_event: Callable[[str], None],
    *,
    accepts_runs: bool,
    is_worker: bool,
) -> Dispatcher:
    """Return a dispatcher. Raises UsageError if the roles are split but there is no job queue."""
    if project.services.history.job_queue is None:
        if accepts_runs and is_worker:
            return Dispatcher(project, settings, on_end)
        command = "serve --no-worker" if accepts_runs else "worker"
        raise UsageError(
            f"`dejarun {command}` needs a history on PostgreSQL, and this one is on SQLite. Set "
            "DEJARUN_HISTORY=postgresql://..., or let one server execute the runs.",
            hint="dejarun serve",
        )
    if find_spec("pgqueuer") is None:
        raise UsageError(
            "Servers and workers on PostgreSQL need the Python module `pgqueuer`.",
            hint="pip install 'dejarun[postgres]'",
        )
    from dejarun.serving.queue_dispatcher import QueueDispatcher

    return QueueDispatcher(
        project, settings, on_end, on_worker_event, accepts_runs=accepts_runs, is_worker=is_worker
    )
