"""Compares the draft with the workflow version of each earlier attempt of a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dejarun.common import addresses
from dejarun.records.effects import Effect
from dejarun.records.entries import SegmentStarted
from dejarun.workflow.outline import OutlineDiff


class Revisions:
    def __init__(
        self,
        diffs: Mapping[int, OutlineDiff],
        legs: Sequence[SegmentStarted],
        *,
        has_variables: bool,
    ) -> None:
        """Store `diffs`, the diff between each attempt's workflow and the draft, by attempt.

        `legs` are the run's earlier segments. `has_variables` is true if this resume has a `--var`.
        """
        self._diffs = diffs
        self._segments = list(legs)
        self._has_variables = has_variables

    def get_diff(self, entry: Effect) -> OutlineDiff:
        """Return the diff between the version that recorded `entry` and the draft."""
        return self._diffs[min(entry.attempt, self._segments[-1].attempt)]

    def is_edited(self, entry: Effect) -> bool:
        """Whether the node of `entry`, or a variable, was edited after `entry` was recorded."""
        if entry.segment_number > len(self._segments):  # recorded by the current segment
            return False
        diff = self.get_diff(entry)
        return (
            diff.is_changed(addresses.strip_iterations(entry.step))
            or diff.recorded.variables != diff.draft.variables
            or self._has_variables
            or any(segment.variables for segment in self._segments[entry.segment_number :])
        )
