"""Alerts about stopped runs, and the run changes that update them."""

from __future__ import annotations

from msgspec import Struct

from dejarun.records.entries import RunStatus

NOT_IMPORTED = "not-imported"


class AlertDetails(Struct, frozen=True):
    """The location and cause of a run's stop. It contains no value from the run's data."""

    run: str
    attempt: int
    step: str
    kind: str
    summary: str = ""
    file: str | None = None
    line: int | None = None
    item: int | None = None
    shape_change: str = ""
    """How the field names of the failed input differ from those of successful inputs."""
    swallowed_error: str = ""
    """The location and summary of an error that `expressions: n8n` swallowed for the item."""
    execution: str = ""
    """For a failure on a followed server: its id there. dejarun cannot resume it."""

    @property
    def has_record(self) -> bool:
        """False if the execution could not be imported, so that `run` names no run."""
        return self.kind != NOT_IMPORTED


class Alert(Struct, frozen=True):
    id: int
    workflow: str
    recovered_by: str | None
    revision: int
    runs: int
    unresolved: int
    """The number of its runs that have not been resumed, approved or rejected."""
    stop: AlertDetails
    """The details of the latest unresolved run or, if there is none, of the latest run."""


class PendingNotification(Struct, frozen=True):
    """An alert whose latest revision is not posted yet, or an unposted note of an alert."""

    alert: int
    workflow: str
    channel: str | None
    """The channel's name when the alert was first posted."""
    channel_id: str | None
    message: str | None
    note: int | None = None
    who: str | None = None
    text: str = ""


class RunStopped(Struct, frozen=True):
    workflow: str
    cause: str
    """The grouping key: stops of one workflow with equal causes share an alert."""
    stop: AlertDetails


class RunStatusChanged(Struct, frozen=True):
    workflow: str
    run: str
    attempt: int
    to: RunStatus
