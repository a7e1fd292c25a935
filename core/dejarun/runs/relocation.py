"""Finds the finished steps that a resume cannot reuse because a writing node has moved."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from dejarun.common import addresses
from dejarun.records.entries import ITERATION, Step
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import Workflow
from dejarun.workflow.outline import Outline, OutlineDiff


async def compare_attempts(
    record: RecordedRun, workflows: Mapping[Path, Workflow]
) -> dict[int, OutlineDiff]:
    """Return, by attempt, the diff between that attempt's workflows and `workflows`."""
    draft = Outline(workflows)
    return {
        attempt: OutlineDiff(Outline(await record.load_workflows(attempt)), draft)
        for attempt in {leg.attempt for leg in record.legs}
    }


def find_relocated_steps(
    record: RecordedRun, diffs: Mapping[int, OutlineDiff]
) -> tuple[set[str], list[Step]]:
    """Return the addresses to discard and the finished blocks to reopen.

    A step is discarded if its id now names another node. A finished loop, iteration or call is
    reopened if a writer has moved into it. Reusing either would lose that node's writes.
    """
    discarded: set[str] = set()
    reopened: dict[str, Step] = {}
    if not any(diff.added_writers for diff in diffs.values()):
        return discarded, []

    @cache
    def classify_node(attempt: int, path: str) -> tuple[bool, bool]:
        diff = diffs[attempt]
        return diff.is_replaced(path), diff.has_gained_writer(path)

    # Sorted, so that a block is classified before the steps inside it.
    for address, step in sorted(record.step_index.by_address.items()):
        ancestors = addresses.list_ancestors(address)
        if discarded.intersection(ancestors):
            discarded.add(address)
        elif not any(
            (block := record.find_step_at(ancestor)) and block.finished and ancestor not in reopened
            for ancestor in ancestors
        ):
            path = addresses.strip_iterations(address)
            is_replaced, has_gained_writer = classify_node(step.attempt, path)
            if not step.finished:
                # The finished steps inside a removed block must not account for their writes.
                if diffs[step.attempt].is_removed(path):
                    discarded.add(address)
            elif is_replaced and step.type != ITERATION:
                discarded.add(address)
            elif has_gained_writer:
                reopened[address] = step
    return discarded, list(reopened.values())
