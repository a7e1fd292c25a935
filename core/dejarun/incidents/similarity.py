"""Decides which stopped runs failed alike: in the same workflow and node, with one error kind."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from dejarun.common import addresses
from dejarun.common.errors import Command, Failure, UsageError
from dejarun.records.entries import RunInfo, RunStatus

if TYPE_CHECKING:
    from dejarun.project import Project
    from dejarun.records.alerts import AlertDetails

STOPPED_STATUSES = (RunStatus.FAILED, RunStatus.CANCELED)
# These kinds end a resume without showing whether the previous error is fixed.
_INTERRUPTION_KINDS = ("died", "restored", "history", "in-doubt", "needs-decision")
_HTTP_STATUS_SUMMARY = re.compile(r"HTTP (\d{3})")


class FailureSignature(NamedTuple):
    workflow: str
    node: str
    """The failed step's address without iteration numbers."""
    kind: str
    http_status: int | None = None

    @classmethod
    def from_error(cls, workflow: str, error: Failure | AlertDetails) -> FailureSignature:
        match = _HTTP_STATUS_SUMMARY.fullmatch(error.summary)
        node = addresses.strip_iterations(error.step)
        return cls(workflow, node, error.kind, int(match[1]) if match else None)


def get_current_signature(run: RunInfo) -> FailureSignature | None:
    error = run.error
    return FailureSignature.from_error(run.workflow, error) if error else None


async def load_signature(project: Project, run: RunInfo) -> FailureSignature:
    """Return the signature of the latest failure of `run`, even if it has completed since.

    An interruption is used only if there is no other failure, so that the result is the same
    before and after an interrupted bulk resume.
    """
    endings = await project.services.history.search.list_segment_endings(run.id)
    errors = [ending.error for ending in endings if ending.error]
    if not errors:
        raise UsageError(
            f"Run {run.short_id} has never failed, so there is no error to compare with.",
            hint=Command("runs", ["--status", "failed"]),
        )
    error = (
        [candidate for candidate in errors if candidate.kind not in _INTERRUPTION_KINDS] or errors
    )[-1]
    return FailureSignature.from_error(run.workflow, error)


async def matches_signature(project: Project, run: RunInfo, signature: FailureSignature) -> bool:
    """Return whether `run` is stopped by a failure with `signature`, or was interrupted while
    resuming from such a failure."""
    if run.status not in STOPPED_STATUSES or run.workflow != signature.workflow:
        return False
    if get_current_signature(run) == signature:
        return True
    if run.attempt == 1 or (run.error and run.error.kind not in _INTERRUPTION_KINDS):
        return False
    for ending in reversed(await project.services.history.search.list_segment_endings(run.id)):
        if ending.status not in STOPPED_STATUSES:
            return False  # the run got past its earlier failures
        if error := ending.error:
            if FailureSignature.from_error(run.workflow, error) == signature:
                return True
            if error.kind not in _INTERRUPTION_KINDS:
                return False
    return False
