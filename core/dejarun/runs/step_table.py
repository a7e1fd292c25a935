"""Queries over the steps of a recorded run that decode only the journal pages that they need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from dejarun.common import addresses
from dejarun.engine.step_index import StepIndex, StepOverlay
from dejarun.records.entries import ITERATION, Step, StepsDiscarded, StepStatus
from dejarun.records.page_index import (
    JournalRow,
    has_own_failure,
    has_remarks,
    split_address,
    unpack_page_index,
)
from dejarun.records.usage import Usage
from dejarun.runs.journal_pages import (
    DecodedPages,
    JournalPage,
    StepSequence,
    StepSpan,
    find_span,
    overwrite_span,
)
from dejarun.storage.codec import decode_stored

_ID_BUCKET_SIZE = 512
# After this many lookups for each page, decoding all pages is cheaper than more lookups.
_LOOKUPS_PER_PAGE = 100
_MAX_DECODED_PAGES = 8
"""The limit for a live run, whose memory must not grow with its recorded steps."""
_get_id = attrgetter("id")


class IterationGroup(NamedTuple):
    first: int
    last: int
    status: StepStatus
    seconds: float


class StepTable:
    """An immutable snapshot of a run's steps.

    A step is *current* if it is the latest at its address and was not discarded. The pages are in
    memory, compressed, so every query is synchronous and outlives the connection to the history.
    """

    def __init__(self, pages: Sequence[JournalPage] = ()) -> None:
        self.pages = pages
        self._lookups_left = _LOOKUPS_PER_PAGE * sum(bool(page.stored_index) for page in pages)

    def add_rows(self, rows: Iterable[JournalRow], attempt: int | None = None) -> StepTable:
        """Return a table that also has `rows`. With `attempt`, later attempts are left out."""
        pages = list(self.pages)
        pending = list(pages.pop().rows) if pages and not pages[-1].stored_index else []
        for _, entries, page_index in rows:
            pending.append(entries)
            if page_index:
                pages.append(JournalPage(pending, decode_stored(page_index, unpack_page_index)))
                pending = []
        if pending:
            pages.append(JournalPage(pending, None))
        for number, page in enumerate(pages):
            if attempt is not None and (last_page := page.truncate_after(attempt)):
                return StepTable([*pages[:number], last_page])
        return StepTable(pages)

    @cached_property
    def all_steps(self) -> tuple[dict[int, Step], dict[str, Step]]:
        """Every step by id, and the current ones by address. This decodes the whole journal."""
        by_id: dict[int, Step] = {}
        by_address: dict[str, Step] = {}
        for page in self.pages:
            for entry in page.entries:
                if type(entry) is Step:
                    by_id[entry.id] = by_address[entry.address] = entry
                elif type(entry) is StepsDiscarded:
                    for address in entry.addresses:
                        by_address.pop(address, None)
        self._lookups_left = 0
        return by_id, by_address

    @cached_property
    def node_steps(self) -> list[Step]:
        """The latest undiscarded step at each address, in journal order.

        The records of iterations are excluded, but not the steps in them. Decodes the whole
        journal.
        """
        return [step for step in self.all_steps[1].values() if step.type != ITERATION]

    def find_step(self, address: str) -> Step | None:
        if not self._lookups_left:
            return self.all_steps[1].get(address)
        self._lookups_left -= 1
        return self._read_step(address)

    def find_step_by_id(self, id: int) -> Step | None:
        if not self._lookups_left:
            return self.all_steps[0].get(id)
        self._lookups_left -= 1
        return self._read_step_by_id(id)

    def attach_to_index(self, step_index: StepIndex) -> None:
        """Make `step_index` look up its steps in this table, without ever modifying the table."""
        step_index.by_id = StepOverlay(self.find_step_by_id, lambda: self.all_steps[0])
        step_index.by_address = StepOverlay(self.find_step, lambda: self.all_steps[1])

    def attach_to_live_index(self, step_index: StepIndex) -> None:
        """Make the `step_index` of a resumed run look up its earlier steps in this table.

        Lookups keep at most _MAX_DECODED_PAGES journal pages decoded, which bounds memory.
        """
        decoded = DecodedPages(_MAX_DECODED_PAGES)
        step_index.by_id = StepOverlay(
            partial(self._read_step_by_id, decoded=decoded), lambda: self.all_steps[0]
        )
        step_index.by_address = by_address = StepOverlay(
            partial(self._read_step, decoded=decoded), lambda: self.all_steps[1]
        )

        def count_reusable_iterations(loop_address: str) -> int:
            count, prefix = 0, f"{loop_address}/"
            for span in self.list_iterations(loop_address).spans:
                if span.first == count and span.is_finished:
                    count = span.last + 1
            for address in by_address.list_changed_keys():
                number = address.removeprefix(prefix).partition("/")[0]
                if address.startswith(prefix) and number.isdecimal():
                    count = min(count, int(number))
            return count

        step_index.count_reusable_iterations = count_reusable_iterations

    def iter_spans(self) -> Iterator[StepSpan]:
        """Yield spans that together hold every current step and iteration."""
        for by_suffix in self._spans.values():
            for spans in by_suffix.values():
                yield from spans

    def iter_matching_spans(self, matches: Callable[[int, str], bool]) -> Iterator[StepSpan]:
        """Yield the spans of node steps for which `matches(snapshot_number, address)` is true.

        The result of `matches` must not depend on the iteration numbers in `address`.
        """
        for by_suffix in self._spans.values():
            for suffix in filter(None, by_suffix):
                is_match_by_source: dict[int, bool] = {}
                for span in by_suffix[suffix]:
                    if (source := span.stored.source) not in is_match_by_source:
                        is_match_by_source[source] = matches(source, span.first_address)
                    if is_match_by_source[source]:
                        yield span

    def count_steps(self) -> int:
        """Return the number of current steps, without iterations, from the page indexes alone."""
        return sum(span.step_count for span in self.iter_spans() if span.stored.suffix)

    def list_iterations(self, loop_address: str) -> StepSequence:
        """Return a loop's iterations by number. Any other step has none."""
        return StepSequence(self._spans.get(f"{loop_address}/", {}).get("", ()))

    def group_iterations(
        self, loop_address: str, separate: Collection[int] = ()
    ) -> list[IterationGroup]:
        """Group a loop's consecutive iterations by status.

        Each iteration number in `separate` forms its own group.
        """
        spans = list(self.list_iterations(loop_address).spans)
        for number in separate:
            span = next(span for span in spans if span.first <= number <= span.last)
            overwrite_span(spans, span._replace(first=number, last=number))
        groups = []
        for (status, _), group in groupby(
            spans, lambda span: (span.stored.status, span.first if span.first in separate else None)
        ):
            assert status is not None
            merged = list(group)
            seconds = sum(span.sum_seconds() for span in merged)
            groups.append(IterationGroup(merged[0].first, merged[-1].last, status, seconds))
        return groups

    def list_children(self, address: str) -> Sequence[Step]:
        """Return the steps directly in a loop, iteration or call; for "", the top-level steps."""
        if iterations := self.list_iterations(address):
            return iterations
        prefix, number, parent_suffix = split_address(address)
        return [
            span.get_step(number)
            for suffix, spans in self._spans.get(prefix, {}).items()
            if suffix
            and addresses.get_parent(suffix) == parent_suffix
            and (span := find_span(spans, number))
        ]

    def list_failed_child_indexes(self, address: str) -> list[int]:
        """Return the indexes of the failed steps in `list_children(address)`."""
        children = self.list_children(address)
        indexes = self.list_iterations(address).list_unfinished_indexes()
        if not isinstance(children, StepSequence):
            indexes = list(range(len(children)))
        return [index for index in indexes if children[index].status is StepStatus.FAILED]

    def list_node_steps(
        self, node: str, sources: Collection[int], block: str = ""
    ) -> Sequence[Step]:
        """Return the current steps of `node` that ran from the snapshots numbered `sources`.

        With `block`, an address, return only the steps inside it.
        """
        spans = [
            span
            for prefix, suffix in self._keys_by_node.get(node, ())
            for span in self._spans[prefix][suffix]
            if span.stored.source in sources
        ]
        if block:
            spans = [clipped for span in spans if (clipped := span.clip_to_block(block))]
        if len({span.stored.suffix for span in spans if span.stored.prefix}) > 1:
            # Several calls in one loop reach the node, and only the journal has their order.
            ids = {step.id for step in StepSequence(spans)}
            return [step for step in self.node_steps if step.id in ids]
        if len({span.stored.prefix for span in spans}) > 1 and not all(
            span.stored.prefix for span in spans
        ):
            return sorted(StepSequence(spans), key=_get_id)
        return StepSequence(spans)

    def list_node_ids(self) -> list[str]:
        return list(self._keys_by_node)

    def list_unfinished_steps(self) -> list[Step]:
        """Return the current steps and iterations that are not finished, by id."""
        return sorted(StepSequence(self._unfinished_spans), key=_get_id)

    def list_failed_steps(self) -> list[Step]:
        """Return each step that raised an error itself, current or not, by id."""
        ids = sorted({id for page in self.pages for id in page.index.failure_ids})
        return [s for id in ids if (s := self.find_step_by_id(id)) and has_own_failure(s)]

    @cached_property
    def usage_by_address(self) -> dict[str, Usage]:
        """The usage of each step and those inside it, in all attempts. The run has the key `""`."""
        latest = {entry[0]: entry for page in self.pages for entry in page.index.step_usage}
        totals: dict[str, Usage] = {}
        for _, address, usage in latest.values():
            parts = address.split("/")
            for depth in range(len(parts) + 1):
                prefix = "/".join(parts[:depth])
                totals[prefix] = totals.get(prefix, Usage()) + usage
        return totals

    def list_steps_with_remarks(self) -> list[Step]:
        """Return the current steps that have a warning or a note, by id."""
        spans = [span for span in self.iter_spans() if span.page.index.has_remarks]
        return sorted(filter(has_remarks, StepSequence(spans)), key=_get_id)

    def iter_steps_from(self, first_id: int) -> Iterator[Step]:
        """Yield the current steps without iterations, in order of id, from `first_id` on."""
        return self._iter_current_steps(range(first_id, self.next_step_id))

    def iter_steps_before(self, stop_id: int) -> Iterator[Step]:
        """Yield the current steps without iterations that precede `stop_id`, latest first."""
        return self._iter_current_steps(reversed(range(stop_id)))

    @cached_property
    def next_step_id(self) -> int:
        return max((last + 1 for p in self.pages for _, last in p.index.id_ranges), default=0)

    def _iter_current_steps(self, ids: Iterable[int]) -> Iterator[Step]:
        for id in ids:
            step = self.find_step_by_id(id)
            if step and step.type != ITERATION and self.find_step(step.address) == step:
                yield step

    def _read_step(self, address: str, decoded: DecodedPages | None = None) -> Step | None:
        prefix, number, suffix = split_address(address)
        span = find_span(self._spans.get(prefix, {}).get(suffix, ()), number)
        if span and decoded is not None:
            decoded.use_page(span.page)
        return span.page.get_step(address) if span else None

    def _read_step_by_id(self, id: int, decoded: DecodedPages | None = None) -> Step | None:
        for first, last, page in reversed(self._id_buckets.get(id // _ID_BUCKET_SIZE, ())):
            if first <= id <= last:
                if decoded is not None:
                    decoded.use_page(page)
                return page.get_step_by_id(id)
        return None

    @cached_property
    def _spans(self) -> dict[str, dict[str, list[StepSpan]]]:
        """The current steps by the prefix and the suffix of their addresses."""
        by_prefix: dict[str, dict[str, list[StepSpan]]] = {}
        for page in self.pages:
            for stored in page.index.step_ranges:
                spans = by_prefix.setdefault(stored.prefix, {}).setdefault(stored.suffix, [])
                overwrite_span(spans, StepSpan(stored.first, stored.last, stored, page))
        return by_prefix

    @cached_property
    def _unfinished_spans(self) -> list[StepSpan]:
        return [span for span in self.iter_spans() if not span.is_finished]

    @cached_property
    def _keys_by_node(self) -> dict[str, list[tuple[str, str]]]:
        keys = defaultdict(list)
        for prefix, by_suffix in self._spans.items():
            for suffix in filter(None, by_suffix):
                keys[suffix.rpartition("/")[2]].append((prefix, suffix))
        return keys

    @cached_property
    def _id_buckets(self) -> dict[int, list[tuple[int, int, JournalPage]]]:
        buckets = defaultdict(list)
        for page in self.pages:
            for first, last in page.index.id_ranges:
                for bucket in range(first // _ID_BUCKET_SIZE, last // _ID_BUCKET_SIZE + 1):
                    buckets[bucket].append((first, last, page))
        return buckets
