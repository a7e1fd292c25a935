"""The criteria and the results of a search for runs."""

from __future__ import annotations

from msgspec import Struct

from dejarun.records.entries import RunInfo, RunStatus


class RunFilter(Struct, frozen=True):
    """Conditions on the metadata of a run. Times are seconds since 1970."""

    workflow: str | None = None
    or_called: bool = False
    """Whether `workflow` also selects the runs that called it."""
    statuses: tuple[RunStatus, ...] = ()
    started_since: float | None = None
    started_before: float | None = None
    before_run: str | None = None
    """A run id. Only the runs that were recorded before that run are selected."""


class RunMatch(Struct, frozen=True):
    run: RunInfo
    step: str | None = None
    """The address of the first step whose data contains the search text, if there is a text."""
