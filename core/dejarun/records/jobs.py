"""Jobs, which deliver the segments of runs to workers."""

from __future__ import annotations

from typing import NamedTuple

from dejarun.records.entries import RunInfo

JOB_OWNER_PREFIX = "queue:"
"""Starts the owner id of a run that a job executes. No lease exists for such an owner."""

BACKGROUND_ENTRYPOINT = "segment"
CALLER_ENTRYPOINT = "caller_segment"
"""The entrypoint of the jobs whose run has a waiting caller. Each entrypoint has its own slots."""


class Job(NamedTuple):
    id: int
    run_id: str
    consumer_id: str
    """Identifies the worker that received this delivery of the job."""
    lost_delivery_count: int = 0
    """How many earlier deliveries of the job ended because their worker was lost."""

    @property
    def owner_id(self) -> str:
        return f"{JOB_OWNER_PREFIX}{self.id}"


class DeliveryState(NamedTuple):
    """The state of a run, from which a worker decides what to do with a job for it."""

    run: RunInfo
    is_due: bool
    owner_id: str | None
    stop_request: str | None


class QueueStatistics(NamedTuple):
    depth: int = 0
    """The number of runs that are due, and wait for a worker."""
    oldest_wait_seconds: float = 0
