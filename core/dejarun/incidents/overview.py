"""The runs that need attention now: failed runs grouped by signature, and waiting runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dejarun.incidents.similarity import FailureSignature, get_current_signature
from dejarun.records.entries import RunInfo, RunStatus
from dejarun.records.search import RunFilter

if TYPE_CHECKING:
    from dejarun.project import Project


@dataclass
class FailureGroup:
    latest: RunInfo
    run_count: int = 0


@dataclass(frozen=True)
class Overview:
    failing: list[FailureGroup]
    waiting: list[RunInfo]
    """The runs that wait for a person: for an approval, or because they were paused."""


async def load_overview(project: Project) -> Overview:
    """Load the failed runs, grouped by failure signature, and the runs that wait for a person.

    Both lists are newest first. As for alerts, partial, debug and imported runs are excluded.
    """
    await project.recover_orphaned_runs()
    groups: dict[FailureSignature, FailureGroup] = {}
    waiting = []
    run_filter = RunFilter(statuses=(RunStatus.FAILED, RunStatus.PAUSED))
    async for match in project.services.history.search.iter_matches(run_filter):
        run = match.run
        if run.origin != "local" or run.until is not None:
            continue
        if signature := get_current_signature(run):
            groups.setdefault(signature, FailureGroup(run)).run_count += 1
        elif run.waiting and run.waiting.reason != "wait":
            waiting.append(run)
    return Overview(list(groups.values()), waiting)
