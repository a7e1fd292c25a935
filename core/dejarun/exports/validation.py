"""Validation of an export's referential integrity, which readers of the history assume."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

from dejarun.common.items import Item, Json, decode_json, encode_json
from dejarun.engine.deltas import DELTA_PREFIX, unpack_delta
from dejarun.exports.format import CorruptExportError, Export
from dejarun.nodes.results import Effects
from dejarun.records.entries import (
    ITERATION,
    PayloadRef,
    Port,
    PortRef,
    RunStatus,
    SegmentEnded,
    SegmentStarted,
    Step,
    WorkflowSnapshot,
    unpack_refs,
)
from dejarun.records.reads import unpack_read_batch
from dejarun.records.shared_state import parse_previous_version, unpack_state_access
from dejarun.storage.payloads import compute_ref

T = TypeVar("T")

_MAX_TIMESTAMP_SECONDS = 2**36  # the year 4147
_MAX_INTEGER = 2**53
_MAX_DELTA_DEPTH = 64
_decode_configs = msgspec.json.Decoder(list[Json]).decode
_decode_items = msgspec.json.Decoder(list[Item]).decode


def validate_export(export: Export) -> None:
    """Raise CorruptExportError if `export` is inconsistent."""
    _ExportValidator(export).validate()


def _require_valid(condition: object, message: str) -> None:
    if not condition:
        raise CorruptExportError(message)


def _check_times(*times: float | None) -> None:
    _require_valid(
        all(t is None or 0 <= t < _MAX_TIMESTAMP_SECONDS for t in times), "a time is impossible"
    )


def _count_items(data: bytes) -> int:
    return len(_decode_items(data))


class _ExportValidator:
    def __init__(self, export: Export) -> None:
        self._export = export
        self._payloads = {compute_ref(data): data for data in export.payloads}
        self._steps = {e.id: e for e in export.entries if isinstance(e, Step)}
        self._snapshots = {e.number: e for e in export.entries if isinstance(e, WorkflowSnapshot)}
        self._item_counts: dict[PayloadRef, int] = {}
        self._valid_state_refs: set[PayloadRef] = set()
        self._valid_variable_refs: set[PayloadRef] = {b""}
        self._valid_value_refs: set[PayloadRef] = set()
        self._read_counts: dict[PayloadRef | None, int] = {None: 0}
        self._valid_delta_refs: set[PayloadRef] = set()

    def validate(self) -> None:
        self._check_run()
        for entry in self._export.entries:
            if isinstance(entry, Step):
                self._check_step(entry)
            elif isinstance(entry, SegmentStarted):
                _check_times(entry.at, entry.decision.at if entry.decision else None)
                if entry.input:
                    self._count_payload_items(entry.input)
                for ref in entry.variables.values():
                    self._parse_payload(ref, decode_json)
            elif isinstance(entry, WorkflowSnapshot):
                _require_valid(
                    "\0" not in "".join([entry.file, *entry.modules]), "a path is impossible"
                )
                for ref in (entry.text, *entry.modules.values()):
                    self._parse_payload(ref, bytes.decode)
            elif isinstance(entry, SegmentEnded):
                _check_times(entry.at, entry.waiting.until if entry.waiting else None)
        for effect in self._export.effects:
            _check_times(effect.at, effect.clock / 1000)
            _require_valid(0 <= effect.item < _MAX_INTEGER, "a write has no item")
            for ref in (effect.request, effect.reply or effect.request):
                self._parse_payload(ref, decode_json)

    def _check_run(self) -> None:
        run, entries = self._export.run, self._export.entries
        _require_valid(re.fullmatch("[0-9a-f]{20}", run.id), "the run has no id")
        _require_valid(
            0 < run.attempt <= run.legs <= len(entries), "the run's attempts are not all there"
        )
        _check_times(run.started)
        _require_valid(isinstance(entries[0], SegmentStarted), "the run has no beginning")
        last = entries[-1]
        is_inactive = run.status not in (RunStatus.RUNNING, RunStatus.PENDING)
        ends = isinstance(last, SegmentEnded) and (last.status, last.attempt) == (
            run.status,
            run.attempt,
        )
        _require_valid(ends and is_inactive, "the run has no end")
        _require_valid(
            any(t.file == run.file for t in self._snapshots.values()), "the workflow is missing"
        )
        try:
            encode_json(entries)
        except (TypeError, ValueError, RecursionError, msgspec.EncodeError):
            raise CorruptExportError("it holds a value that is not JSON") from None

    def _check_step(self, step: Step) -> None:
        _require_valid(step.source in self._snapshots, "a step's workflow is missing")
        _require_valid(step.effects in list(Effects), "a step's effects are unknown")
        _require_valid(0 <= step.id < _MAX_INTEGER, "a step has no id")
        _check_times(step.started / 1e6, step.clock / 1000, step.elapsed / 1e6)
        # Only `step.ends` may reference later steps, which rules out cycles in look-ups.
        _require_valid(
            all(id < step.id for id, _ in step.inputs), "a step takes input from a later one"
        )
        _require_valid(all(id >= 0 for id, _ in step.ends or ()), "a block has no end")
        input_count = sum(map(self._count_port_items, step.inputs))
        for port_ref in (*(step.ends or ()), *(step.carry or ())):
            self._count_port_items(port_ref)
        inner_ports = {"main": step.ends, "carry": step.carry} if step.type == ITERATION else {}
        for name, port in step.outputs.items():
            inner_count = None
            if name in inner_ports:
                inner_count = sum(map(self._count_port_items, inner_ports[name] or ()))
            self._check_port(port, input_count if step.inputs else None, inner_count)
        for snapshot in {step.variables, step.variables_after or b""} - self._valid_variable_refs:
            self._check_variables(snapshot)
            self._valid_variable_refs.add(snapshot)
        if step.config:
            self._parse_payload(step.config, _decode_configs)
        self._check_reads(step.reads)
        if step.state_access is not None:
            for entry in self._parse_payload(
                step.state_access, unpack_state_access
            ).namespaces.values():
                for ref in (entry.base, entry.view, entry.update):
                    self._check_state_version(ref)

    def _check_state_version(self, ref: PayloadRef | None) -> None:
        while ref is not None and ref not in self._valid_state_refs:
            self._valid_state_refs.add(ref)
            ref = self._parse_payload(ref, parse_previous_version)

    def _check_reads(self, head: PayloadRef | None) -> None:
        batches = []
        while head not in self._read_counts:
            assert head is not None
            batches.append((head, batch := self._parse_payload(head, unpack_read_batch)))
            head = batch.previous
        for ref, batch in reversed(batches):
            read_count = self._read_counts[batch.previous] + len(batch.reads)
            for read in batch.reads:
                _require_valid(0 <= read.item < _MAX_INTEGER, "a read has no item")
                self._check_json(read.request)
                if read.response is not None:
                    self._check_json(read.response)
            for indexes in batch.finished_items.values():
                _require_valid(
                    all(0 <= index < read_count for index in indexes), "a read is missing"
                )
            self._read_counts[ref] = read_count

    def _check_json(self, ref: PayloadRef) -> None:
        if ref not in self._valid_value_refs and ref not in self._item_counts:
            self._parse_payload(ref, decode_json)
            self._valid_value_refs.add(ref)

    def _apply_deltas(self, ref: PayloadRef) -> bytes:
        deltas = []
        while ref.startswith(DELTA_PREFIX):
            deltas.append(self._parse_payload(ref[1:], unpack_delta))
            _require_valid(len(deltas) <= _MAX_DELTA_DEPTH, "a variable has too many deltas")
            ref = deltas[-1].base
        data = self._parse_payload(ref, bytes)
        for delta in reversed(deltas):
            ranges = [part for part in delta.parts if not isinstance(part, bytes)]
            are_in_range = all(0 <= start <= end <= len(data) for start, end in ranges)
            _require_valid(are_in_range, "a variable's delta does not fit its base")
            copied_bytes = sum(end - start for start, end in ranges)
            _require_valid(copied_bytes <= len(data), "a variable's delta does not fit its base")
            data = delta.apply_to(data)
        return data

    def _check_variables(self, snapshot: PayloadRef) -> None:
        for ref in self._parse_payload(snapshot, unpack_refs).values():
            if not ref.startswith(DELTA_PREFIX):
                self._check_json(ref)
            elif ref not in self._valid_delta_refs:
                self._parse_payload(b"=" + self._apply_deltas(ref), decode_json)
                self._valid_delta_refs.add(ref)

    def _count_port_items(self, port_ref: PortRef) -> int:
        _require_valid(port_ref[0] in self._steps, "a step's input is missing")
        return self._steps[port_ref[0]].count_items(port_ref[1])

    def _check_port(self, port: Port, inputs: int | None, inner_count: int | None) -> None:
        """Check `port`. `inner_count` is set if it has the items of steps inside its iteration."""
        parents = port.parents
        _require_valid(
            parents is None or len(parents) == port.count, "a port's items have no origin"
        )
        if port.payload:
            _require_valid(
                self._count_payload_items(port.payload) == port.count,
                "a port's items are not all there",
            )
        elif inner_count is not None:
            _require_valid(port.count == inner_count, "a port's items are missing")
        else:
            sources = range(port.count) if parents is None else parents
            are_in_range = all(
                type(index) is int and 0 <= index < (inputs or 0) for index in sources
            )
            _require_valid(are_in_range and port.count >= 0, "a port's items are missing")

    def _count_payload_items(self, ref: PayloadRef) -> int:
        if ref not in self._item_counts:
            self._item_counts[ref] = self._parse_payload(ref, _count_items)
        return self._item_counts[ref]

    def _parse_payload(self, ref: PayloadRef, parse: Callable[[bytes], T]) -> T:
        data = ref[1:] if ref[:1] == b"=" else self._payloads.get(ref)
        if data is None:
            raise CorruptExportError("some of its data is missing")
        try:
            return parse(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise CorruptExportError("some of its data cannot be read") from None
