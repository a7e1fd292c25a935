"""Case-insensitive matching of a text in stored bytes, and in the steps of one run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import zstandard

from dejarun.common.items import encode_json
from dejarun.records.entries import ITERATION, Entry, PayloadRef, SegmentStarted, Step
from dejarun.records.page_index import has_own_failure
from dejarun.storage.codec import build_damage_error, decode_stored

_GROUP_COMPRESSED_BYTES = 2**15
_MAX_GROUP_BYTES = 2**18
# A payload references another in MessagePack (reads, variables), or in hexadecimal (attachments).
_PACKED_REF = re.compile(rb"(?:\xc4\x15|\xc4\x16\+)(#.{20})", re.DOTALL)
_HEXADECIMAL_REF = re.compile(rb'"(23[0-9a-f]{40})"')


class TextMatcher:
    """Searches stored bytes for `text`, ignoring case, both as typed and JSON-escaped."""

    def __init__(self, text: str) -> None:
        self._needs_unicode_case = any(not c.isascii() and c.lower() != c.upper() for c in text)
        self._needles = {self._fold_case(v) for v in (text.encode(), encode_json(text)[1:-1])}
        self._decompressor = zstandard.ZstdDecompressor()

    def is_in(self, data: bytes) -> bool:
        folded = self._fold_case(data)
        return any(needle in folded for needle in self._needles)

    def select_keys(self, rows: Iterable[tuple[Any, bytes]]) -> list[Any]:
        """Return the keys of the `(key, compressed value)` rows whose value contains the text.

        It buffers at most _GROUP_COMPRESSED_BYTES and one more row.
        """
        keys, group, byte_count = [], [], 0
        for row in rows:
            group.append(row)
            if (byte_count := byte_count + len(row[1])) >= _GROUP_COMPRESSED_BYTES:
                keys += self._select_in_group(group)
                group, byte_count = [], 0
        return keys + self._select_in_group(group)

    def _select_in_group(self, rows: Sequence[tuple[Any, bytes]]) -> list[Any]:
        # One call decompresses all frames. Most groups have no match, and need no call per row.
        if len(rows) > 1 and len(rows[-1][1]) < _GROUP_COMPRESSED_BYTES:
            frames = b"".join([compressed for _, compressed in rows])
            reader = self._decompressor.stream_reader(frames, read_across_frames=True)
            try:
                data = reader.read(_MAX_GROUP_BYTES)
            except zstandard.ZstdError as error:
                raise build_damage_error(error) from error
            if len(data) < _MAX_GROUP_BYTES and not self.is_in(data):
                return []
        return [key for key, compressed in rows if decode_stored(compressed, self.is_in)]

    def _fold_case(self, data: bytes) -> bytes:
        if self._needs_unicode_case:
            return data.decode(errors="replace").casefold().encode()
        return data.lower()


def find_matching_step(
    matcher: TextMatcher,
    trigger: str,
    entries: Iterable[Entry],
    writes: Iterable[tuple[str, PayloadRef, PayloadRef | None]],
    load_payload: Callable[[PayloadRef], bytes],
) -> str | None:
    """Return the address of the first step, in any attempt, whose data `matcher` matches.

    `writes` holds the step address, request and reply of each ledger entry. The run's input and
    variables count as data of `trigger`. The workflow's text and the names of nodes are not data.
    """
    write_refs = defaultdict[str, list[PayloadRef | None]](list)
    for address, request, reply in writes:
        write_refs[address] += request, reply
    visited: set[PayloadRef] = set()

    def is_in_payloads(refs: Iterable[PayloadRef | None]) -> bool:
        pending = list(refs)
        while pending:
            if (ref := pending.pop()) and ref not in visited:
                visited.add(ref)
                data = load_payload(ref) if ref[:1] == b"#" else ref[1:]
                if matcher.is_in(data):
                    return True
                pending += _PACKED_REF.findall(data)
                pending += [bytes.fromhex(h.decode()) for h in _HEXADECIMAL_REF.findall(data)]
        return False

    for entry in entries:
        if isinstance(entry, SegmentStarted):
            if is_in_payloads([entry.input, *entry.variables.values()]):
                return trigger
        elif isinstance(entry, Step) and entry.type != ITERATION:
            refs = [port.payload for port in entry.outputs.values()]
            step_refs = [entry.config, entry.reads, entry.variables_after]
            if is_in_payloads([*refs, *step_refs, *write_refs.pop(entry.address, ())]) or any(
                matcher.is_in(text.encode(errors="replace")) for text in _iter_step_texts(entry)
            ):
                return entry.address
    # A confirmed re-run may have written at an address that the journal does not have.
    return next((address for address, refs in write_refs.items() if is_in_payloads(refs)), None)


def _iter_step_texts(step: Step) -> Iterator[str]:
    failures = [step.error] if step.error and has_own_failure(step) else []
    if messages := step.messages:
        yield from (*messages.logs, *messages.warnings)
        failures += (*messages.tries, *messages.failed_items)
    yield from (failure.message for failure in failures)
