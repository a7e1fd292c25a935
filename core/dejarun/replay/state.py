"""The mutable state of one replay: which values are unknown, and which steps correspond."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from dejarun.engine.state import Frame
from dejarun.engine.step_index import StepIndex
from dejarun.engine.variables import Variables
from dejarun.nodes.results import Parents
from dejarun.records.entries import PortRef, Step
from dejarun.replay.answers import AnswerComparison
from dejarun.replay.dependencies import NodeDependencies
from dejarun.replay.source import ReplaySource

Gaps = Sequence[int]
"""The gaps of a list: for each missing item, the index of the next present item. Sorted."""


class ReplayState:
    """Tracks which values of one replay are unknown, and how its steps map to recorded ones.

    A step is *partial* if it may lack output items, because they failed or are unverified.
    """

    def __init__(
        self, source: ReplaySource, step_index: StepIndex, *, is_estimate: bool = False
    ) -> None:
        self.source = source
        self.step_index = step_index
        self.is_estimate = is_estimate
        """Whether a live read gets its item's recorded response, to count calls without sending."""
        self.answers: list[AnswerComparison] = []
        self.partial_steps: dict[int, Gaps] = {}
        """By step id, the gaps of the port `main`, as far as they are known."""
        self.unknown_variables: defaultdict[Variables, set[str]] = defaultdict(set)
        self.unknown_handles: set[tuple[int, str]] = set()
        """The nodes without any known output, as the `id` of the workflow and the node id."""
        self.uncertain_addresses: set[str] = set()
        """The addresses and effect scopes at which more writes may follow than were seen."""
        self.renumbered_prefixes: set[str] = set()
        """The iterations whose `$loop` is unknown, because their loop has partial input."""
        self.uncertainty_count = 0
        """Increases whenever an unknown value is read or produced."""
        self.recorded_prefixes = {"": ""}
        """The corresponding block prefix in the recorded run, by block prefix in the replay."""
        self.unchanged_feeds: set[int] = set()
        """The ids of the iterations that have the same items as in the recorded run."""
        self.clock = int(source.run.started * 1000)
        """The clock for a step that has no recorded one: the latest that was used."""

    def find_recorded_step(self, address: str) -> Step | None:
        record = self.source.record
        return record.find_step_at(address) if record else None

    def is_partial(self, port_refs: Sequence[PortRef]) -> bool:
        partial_steps = self.partial_steps
        return bool(partial_steps) and any(id in partial_steps for id, _ in port_refs)

    def collect_missing_item_indexes(self, port_refs: Sequence[PortRef]) -> list[int]:
        """Return where the concatenated items of `port_refs` lack failed or unverified items.

        Each entry is the index of the present item that follows a missing one.
        """
        gaps: list[int] = []
        offset = 0
        for id, port in port_refs:
            if port == "main":
                gaps += [offset + gap for gap in self.partial_steps.get(id, ())]
            offset += self.step_index.by_id[id].count_items(port)
        return gaps

    def reads_unknown_variable(self, frame: Frame, dependencies: NodeDependencies) -> bool:
        unknown = self.unknown_variables.get(frame.variables)
        if not unknown:
            return False
        return dependencies.variables is None or not unknown.isdisjoint(dependencies.variables)


def get_full_index(index: int, gaps: Gaps) -> int:
    """Return the index that the item at `index` would have if no item were missing."""
    return index + bisect_right(gaps, index)


def map_missing_item_indexes(input_indexes: Sequence[int], parents: Sequence[Parents]) -> Gaps:
    """Map the missing inputs at `input_indexes` to the output indexes at which items are missing.

    `parents` is the lineage of the output. Each missing input is assumed to give one item.
    """
    indexes = [parent for parent in parents if isinstance(parent, int)]
    if len(indexes) < len(parents):
        return ()
    return [bisect_left(indexes, index) for index in sorted(input_indexes)]
