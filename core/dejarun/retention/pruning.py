"""Deletes old runs, only on an explicit request or by the `[retention]` policy."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

import msgspec

from dejarun.common.errors import UsageError
from dejarun.config.settings import Settings
from dejarun.storage.store import PruneCandidate

if TYPE_CHECKING:
    from dejarun.project import Project

_DELETE_BATCH_SIZE = 500
# A delay between transactions, so that a server in another process can acquire the write lock.
_BATCH_DELAY_SECONDS = 0.003


class RetentionPolicy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The conditions that a run must all meet to be pruned, as in the `[retention]` table."""

    older_than: str | float | None = None
    """Ended at least this long ago: seconds, or a text such as `30d`."""
    keep: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """Keep this many of each workflow's newest runs that match `status`."""
    status: (
        Literal["completed", "failed", "canceled"]
        | tuple[Literal["completed", "failed", "canceled"], ...]
    ) = ()
    workflow: str | None = None

    def get_cutoff_time(self) -> float | None:
        if self.older_than is None:
            return None
        from dejarun.common.durations import to_seconds

        try:
            if (seconds := float(str(to_seconds(self.older_than)))) >= 0:
                return time.time() - seconds
        except ValueError:
            pass
        raise UsageError(f"`{self.older_than}` is not an age. Write one like `12h` or `30d`.")


class PruneGroupJson(TypedDict):
    workflow: str
    status: str
    runs: int


class PruneSelectionJson(TypedDict):
    runs: int
    """The number of selected runs."""
    spared: int
    """The number of matching runs that are kept because they are executing or await a decision."""
    groups: list[PruneGroupJson]


@dataclass(frozen=True)
class PruneSelection:
    runs: Sequence[PruneCandidate]
    spared: int
    """The number of runs that match the policy but are in progress or wait for a user."""
    rule: RetentionPolicy

    @property
    def total(self) -> int:
        return len(self.runs)

    @property
    def counts(self) -> list[tuple[str, str, int]]:
        """Tuples of workflow name, status and run count."""
        run_counts = Counter((run.workflow, run.status) for run in self.runs)
        return [(*key, count) for key, count in sorted(run_counts.items())]

    def to_json(self) -> PruneSelectionJson:
        groups: list[PruneGroupJson] = [
            {"workflow": workflow, "status": status, "runs": run_count}
            for workflow, status, run_count in self.counts
        ]
        return {"runs": self.total, "spared": self.spared, "groups": groups}


def get_retention_policy(project: Project) -> RetentionPolicy | None:
    """Return the project's `[retention]` policy, or None if it has none."""
    return read_retention(project.settings)


def read_retention(settings: Settings) -> RetentionPolicy | None:
    policy = settings.parse_section("retention", RetentionPolicy)
    if policy == RetentionPolicy():
        return None
    try:
        if policy.get_cutoff_time() is None and policy.keep is None:
            raise UsageError("give `older_than` or `keep`.")
    except UsageError as error:
        raise UsageError(f"{settings.file}: [retention]: {error.message}") from None
    return policy


async def select_runs(project: Project, policy: RetentionPolicy) -> PruneSelection:
    """Select the runs that `prune_runs` would delete under `policy`, without deleting them."""
    if policy == RetentionPolicy():
        raise UsageError(
            "Specify the runs to delete, or put a [retention] table in dejarun.toml.",
            hint="dejarun prune --older-than 30d",
        )
    await project.recover_orphaned_runs()
    statuses = [policy.status] if isinstance(policy.status, str) else policy.status
    candidates = await project.services.history.pruning.list_prune_candidates(
        policy.workflow,
        statuses,
        policy.get_cutoff_time(),
        policy.keep,
    )
    prunable_runs = [run for run in candidates if run.is_prunable]
    return PruneSelection(prunable_runs, len(candidates) - len(prunable_runs), policy)


async def prune_runs(
    project: Project, policy_or_selection: RetentionPolicy | PruneSelection
) -> PruneSelection:
    """Delete and return the selected runs, except those that were resumed since the selection."""
    selection = (
        policy_or_selection
        if isinstance(policy_or_selection, PruneSelection)
        else await select_runs(project, policy_or_selection)
    )
    history, deleted = project.services.history, []
    for start in range(0, selection.total, _DELETE_BATCH_SIZE):
        deleted += await history.pruning.delete_runs(
            selection.runs[start : start + _DELETE_BATCH_SIZE]
        )
        await asyncio.sleep(_BATCH_DELAY_SECONDS)
    await history.pruning.delete_expired_keys()
    if deleted:
        if before := selection.rule.get_cutoff_time():
            await history.pruning.delete_skipped_occurrences(selection.rule.workflow, before)
        while await history.reclaim_space():
            await asyncio.sleep(_BATCH_DELAY_SECONDS)
    return PruneSelection(
        deleted, selection.spared + selection.total - len(deleted), selection.rule
    )


async def get_history_size(project: Project) -> int:
    """Return the disk space that the history occupies, in bytes."""
    return await project.services.history.measure_size()
