"""The index of a journal page: which steps it holds, as ranges of loop iterations.

A page is a sequence of consecutive journal rows of one run. Its index is derived from its entries
and is stored by position, so a new field goes at the end, with a default.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import msgspec
from msgspec import Struct

from dejarun.records.entries import (
    Entry,
    SegmentEnded,
    SegmentStarted,
    Step,
    StepsDiscarded,
    StepStatus,
    WorkflowSnapshot,
)
from dejarun.records.usage import Usage

RunEntry: TypeAlias = SegmentStarted | WorkflowSnapshot | SegmentEnded

_PAGE_STEP_COUNT = 512
_match_innermost_iteration = re.compile(r"(.*/)(0|[1-9][0-9]{0,17})(/.*|)").fullmatch


class StepRange(Struct, array_like=True, gc=False):
    """The steps of one node in the consecutive loop iterations `first` to `last`.

    Each step's address is `prefix`, the iteration number and `suffix`.
    """

    prefix: str
    suffix: str
    first: int
    last: int
    status: StepStatus | None
    """COMPLETED also stands for SKIPPED. None means that the steps were discarded."""
    source: int
    elapsed: int
    """The sum over the steps, in microseconds."""


class PageIndex(Struct, array_like=True):
    run_entries: list[RunEntry]
    step_ranges: list[StepRange]
    id_ranges: list[tuple[int, int]]
    failure_ids: list[int]
    """The ids of the steps for which `has_own_failure` is true."""
    has_remarks: bool
    """Whether a step has a warning or a note."""
    step_usage: list[tuple[int, str, Usage]] = []
    """The id, address and usage of each step that called a model."""


JournalRow: TypeAlias = tuple[int, bytes, bytes | None]
"""A row's id, its compressed entries and, if it ends a page, the compressed `PageIndex`."""

unpack_page_index = msgspec.msgpack.Decoder(PageIndex).decode


def split_address(address: str) -> tuple[str, int, str]:
    """Split a step address into (prefix, innermost iteration number, suffix).

    Outside a loop, return `("", 0, address)`.
    """
    match = _match_innermost_iteration(address)
    return (match[1], int(match[2]), match[3]) if match else ("", 0, address)


def join_address(prefix: str, number: int, suffix: str) -> str:
    return f"{prefix}{number}{suffix}" if prefix else suffix


def has_own_failure(step: Step) -> bool:
    """Return whether `step` itself failed, as opposed to a step nested in it."""
    return step.error is not None and step.error.step == step.address


def has_remarks(step: Step) -> bool:
    return step.messages is not None and bool(step.messages.notes or step.messages.list_warnings())


def completes_page(entries: Iterable[Entry]) -> bool:
    """Return whether the journal row with `entries` is the last row of a page.

    Step ids are consecutive within a run, so a page ends at each `_PAGE_STEP_COUNT` steps.
    """
    return any(type(entry) is Step and (entry.id + 1) % _PAGE_STEP_COUNT == 0 for entry in entries)


def list_run_entries(entries: Iterable[Entry]) -> list[RunEntry]:
    return [entry for entry in entries if not isinstance(entry, (Step, StepsDiscarded))]


def collect_steps(entries: Iterable[Entry]) -> tuple[dict[int, Step], dict[str, Step | None]]:
    """Return the latest entry of each step, by id and by address. A discarded address is None."""
    by_id: dict[int, Step] = {}
    by_address: dict[str, Step | None] = {}
    for entry in entries:
        if type(entry) is Step:
            by_id[entry.id] = by_address[entry.address] = entry
        elif type(entry) is StepsDiscarded:
            by_address.update(dict.fromkeys(entry.addresses))
    return by_id, by_address


def build_page_index(entries: Sequence[Entry]) -> PageIndex:
    by_id, by_address = collect_steps(entries)
    ranges: defaultdict[tuple[str, str], list[StepRange]] = defaultdict(list)
    completed, skipped = StepStatus.COMPLETED, StepStatus.SKIPPED
    for address, step in by_address.items():
        prefix, number, suffix = split_address(address)
        status, source, elapsed = (step.status, step.source, step.elapsed) if step else (None, 0, 0)
        if status is skipped:
            status = completed
        siblings = ranges[prefix, suffix]
        if (
            siblings
            and (previous := siblings[-1]).last == number - 1
            and previous.status is status
            and previous.source == source
        ):
            previous.last = number
            previous.elapsed += elapsed
        else:
            siblings.append(StepRange(prefix, suffix, number, number, status, source, elapsed))
    return PageIndex(
        list_run_entries(entries),
        [step_range for siblings in ranges.values() for step_range in siblings],
        list(
            zip(
                sorted([id for id in by_id if id - 1 not in by_id]),
                sorted([id for id in by_id if id + 1 not in by_id]),
                strict=True,
            )
        ),
        [step.id for step in by_id.values() if step.error and has_own_failure(step)],
        any(has_remarks(step) for step in by_id.values() if step.messages),
        [
            (s.id, s.address, s.messages.usage)
            for s in by_id.values()
            if s.messages and s.messages.usage
        ],
    )
