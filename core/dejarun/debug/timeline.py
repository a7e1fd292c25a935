"""The order in which the debugger walks the steps of a recorded run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from dejarun.common import addresses
from dejarun.records.entries import SKIPPED_IN_DEBUGGER, Step
from dejarun.runs.recorded import RecordedRun


class Position(NamedTuple):
    step: Step
    depth: int
    """The number of loops and calls that enclose the step."""
    path: tuple[int, ...]
    """The index of each enclosing step and iteration among its siblings, then that of the step."""


class Timeline:
    """The steps of a recorded run, in the order in which the debugger visits them.

    A block precedes its steps, and iterations are in order, even if they ran concurrently.
    A retried step appears once for each failed try. Steps that never ran are left out.
    """

    def __init__(self, record: RecordedRun) -> None:
        self._table = record.step_table
        self._failed_tries: defaultdict[str, list[Step]] = defaultdict(list)
        self._failed_iterations: defaultdict[str, set[int]] = defaultdict(set)
        for step in self._table.list_failed_steps():
            if self._table.find_step(step.address) is not step:
                self._failed_tries[step.address].append(step)
            for ancestor in addresses.list_ancestors(step.address):
                loop_address, _, name = ancestor.rpartition("/")
                if name.isdecimal():
                    self._failed_iterations[loop_address].add(int(name))

    def iter_positions(
        self, start: Position | None, direction: int, max_depth: int | None = None
    ) -> Iterator[Position]:
        """Yield the positions after `start` (`direction` 1) or before it (-1).

        If `start` is None, begin at the run's first position (1) or at its last (-1).
        Iterations deeper than `max_depth` are omitted, unless a step in them failed.
        """
        return self._walk_block("", 0, (), start.path if start else (), direction, max_depth)

    def _walk_block(
        self,
        address: str,
        depth: int,
        path: tuple[int, ...],
        start: tuple[int, ...],
        direction: int,
        max_depth: int | None,
    ) -> Iterator[Position]:
        """Yield the positions inside the block at `address`, forwards (`direction` 1) or backwards
        (-1).

        `start` is the remainder of the starting path, and is empty if that lies outside.
        """
        if iterations := self._table.list_iterations(address):
            numbers: Sequence[int] = range(iterations.spans[-1].last + 1)
            if max_depth is not None and depth > max_depth:
                numbers = sorted(self._failed_iterations[address])
            if start and isinstance(numbers, range):
                numbers = numbers[start[0] :] if direction > 0 else numbers[: start[0] + 1]
            for number in numbers[::direction]:
                if not start or (number - start[0]) * direction >= 0:
                    rest = start[1:] if start and number == start[0] else ()
                    yield from self._walk_block(
                        f"{address}/{number}", depth, (*path, number), rest, direction, max_depth
                    )
            return
        for index, (step, is_current) in list(enumerate(self._list_steps(address)))[::direction]:
            if start and (index - start[0]) * direction < 0:
                continue
            is_on_path = bool(start) and index == start[0]
            rest = start[1:] if is_on_path else ()
            position = Position(step, depth, (*path, index))
            if direction > 0 and not is_on_path:
                yield position
            if direction < 0 and is_on_path and not rest:
                continue
            if is_current:
                yield from self._walk_block(
                    step.address, depth + 1, position.path, rest, direction, max_depth
                )
            if direction < 0:
                yield position

    def _list_steps(self, address: str) -> list[tuple[Step, bool]]:
        """Return `(step, is_latest_try)` for each try of each step in the block at `address`."""
        steps = []
        for step in sorted(self._table.list_children(address), key=attrgetter("id")):
            if step.reason is None or step.reason == SKIPPED_IN_DEBUGGER:
                steps += [(failed, False) for failed in self._failed_tries.get(step.address, ())]
                steps.append((step, True))
        return steps
