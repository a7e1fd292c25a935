"""Journal pages that are decoded on first use, and sequences of steps that are backed by them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple, overload

from cachetools import LRUCache

from dejarun.records.entries import Entry, SegmentStarted, Step, StepStatus, unpack_entries
from dejarun.records.page_index import (
    PageIndex,
    RunEntry,
    StepRange,
    build_page_index,
    collect_steps,
    join_address,
    list_run_entries,
    split_address,
)
from dejarun.storage.codec import decode_stored


class JournalPage:
    """A group of compressed journal rows whose entries are decoded on first use.

    Without a `stored_index`, the page's index is built from the entries.
    """

    def __init__(self, rows: list[bytes], stored_index: PageIndex | None) -> None:
        self.rows = rows
        self.stored_index = stored_index

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for row in self.rows for entry in decode_stored(row, unpack_entries)]

    @property
    def index(self) -> PageIndex:
        return self.stored_index or self._derived_index

    @cached_property
    def _derived_index(self) -> PageIndex:
        return build_page_index(self.entries)

    @cached_property
    def _steps(self) -> tuple[dict[int, Step], dict[str, Step | None]]:
        return collect_steps(self.entries)

    def release_entries(self) -> None:
        """Free the decoded entries. The next use decodes `rows` again."""
        if self.rows:
            vars(self).pop("entries", None)
            vars(self).pop("_steps", None)

    def get_step_by_id(self, id: int) -> Step:
        return self._steps[0][id]

    def get_step(self, address: str) -> Step:
        step = self._steps[1][address]
        assert step is not None
        return step

    def list_run_entries(self) -> list[RunEntry]:
        return self.index.run_entries if self.stored_index else list_run_entries(self.entries)

    def truncate_after(self, attempt: int) -> JournalPage | None:
        """Return this page cut at the end of `attempt`, or None if it has no later attempt."""
        for entry in self.list_run_entries():
            if isinstance(entry, SegmentStarted) and entry.attempt > attempt:
                page = JournalPage([], None)
                page.entries = self.entries[: self.entries.index(entry)]
                return page
        return None


class StepSpan(NamedTuple):
    """The steps of one node, or a loop's iterations, over the iteration numbers `first` to `last`.

    It is the part of the range `stored`, in `page`, that no later page has replaced.
    """

    first: int
    last: int
    stored: StepRange
    page: JournalPage

    @property
    def step_count(self) -> int:
        return self.last - self.first + 1

    @property
    def is_finished(self) -> bool:
        return self.stored.status is StepStatus.COMPLETED

    @property
    def first_address(self) -> str:
        return join_address(self.stored.prefix, self.first, self.stored.suffix)

    def get_step(self, number: int) -> Step:
        return self.page.get_step(join_address(self.stored.prefix, number, self.stored.suffix))

    def iter_steps(self) -> Iterator[Step]:
        return map(self.get_step, range(self.first, self.last + 1))

    def clip_to_block(self, block: str) -> StepSpan | None:
        """Return the part of this span that is inside the step or iteration at address `block`."""
        if self.stored.prefix.startswith(f"{block}/"):
            return self
        number = split_address(block)[1]
        address = join_address(self.stored.prefix, number, self.stored.suffix)
        is_inside = self.first <= number <= self.last and address.startswith(f"{block}/")
        return self._replace(first=number, last=number) if is_inside else None

    def sum_seconds(self) -> float:
        if (self.first, self.last) == (self.stored.first, self.stored.last):
            return self.stored.elapsed / 1e6
        return sum(step.seconds for step in self.iter_steps())


_get_first, _get_last = attrgetter("first"), attrgetter("last")


def overwrite_span(spans: list[StepSpan], span: StepSpan) -> None:
    """Insert `span` into the sorted, disjoint `spans`, trimming those that it overlaps.

    If `span` holds discarded steps, it trims the others and is not inserted.
    """
    if span.stored.status and (not spans or spans[-1].last < span.first):
        spans.append(span)
        return
    start = bisect_left(spans, span.first, key=_get_last)
    stop = bisect_right(spans, span.last, key=_get_first)
    replacement = [span] if span.stored.status else []
    if start < stop and spans[start].first < span.first:
        replacement.insert(0, spans[start]._replace(last=span.first - 1))
    if start < stop and spans[stop - 1].last > span.last:
        replacement.append(spans[stop - 1]._replace(first=span.last + 1))
    spans[start:stop] = replacement


def find_span(spans: Sequence[StepSpan], number: int) -> StepSpan | None:
    index = bisect_left(spans, number, key=_get_last)
    return spans[index] if index < len(spans) and spans[index].first <= number else None


class DecodedPages(LRUCache[JournalPage, None]):
    """Limits the number of decoded pages, by releasing the least recently used one."""

    def use_page(self, page: JournalPage) -> None:
        self[page] = None

    def popitem(self) -> tuple[JournalPage, None]:
        page, _ = super().popitem()
        page.release_entries()
        return page, None


class StepSequence(Sequence[Step]):
    """A lazy sequence of the steps in `spans`. `len` decodes no journal page, and indexing one."""

    def __init__(self, spans: Sequence[StepSpan]) -> None:
        self.spans = spans
        self._offsets = [0, *accumulate(span.step_count for span in spans)]

    def __len__(self) -> int:
        return self._offsets[-1]

    def __iter__(self) -> Iterator[Step]:
        return (step for span in self.spans for step in span.iter_steps())

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | list[Step]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        span_index = bisect_right(self._offsets, index) - 1
        span = self.spans[span_index]
        return span.get_step(span.first + index - self._offsets[span_index])

    def list_unfinished_indexes(self) -> list[int]:
        return [
            index
            for span, offset in zip(self.spans, self._offsets, strict=False)
            if not span.is_finished
            for index in range(offset, offset + span.step_count)
        ]

    def list_default_candidates(self, preferred_addresses: Iterable[str]) -> list[Step]:
        """Return, in order, the candidates for the step that a bare node id refers to.

        They are the unfinished ones, those at `preferred_addresses`, the last one, and the last
        one that was not skipped for lack of items.
        """
        preferred = [split_address(address) for address in preferred_addresses]
        indexes = set(self.list_unfinished_indexes())
        for span, offset in zip(self.spans, self._offsets, strict=False):
            indexes.update(
                offset + number - span.first
                for prefix, number, suffix in preferred
                if (prefix, suffix) == (span.stored.prefix, span.stored.suffix)
                and span.first <= number <= span.last
            )
        for index in reversed(range(len(self))):
            indexes.add(index)
            if self[index].status is not StepStatus.SKIPPED or self[index].item_count:
                break
        return [self[index] for index in sorted(indexes)]
