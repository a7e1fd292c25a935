"""Links the runs of an execution and its sub-executions, in whichever order they are imported.

A link is a further segment of each run, with a note that names the other. If the caller's step is
a `call`, that segment also has the steps of the sub-execution, as those of the called workflow.
"""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from dejarun.common.items import decode_items, encode_json
from dejarun.engine.step_index import StepIndex
from dejarun.nodes.binary import is_content_missing
from dejarun.records.entries import (
    Entry,
    Port,
    PortRef,
    SegmentEnded,
    SegmentStarted,
    Step,
    WorkflowSnapshot,
    pack_value,
)
from dejarun.records.reads import unpack_read_batch
from dejarun.storage.codec import decode_stored
from dejarun.storage.payloads import PayloadBuffer, compute_ref
from dejarun.storage.store import History
from dejarun_n8n.executions.format import Execution
from dejarun_n8n.executions.run_builder import BuiltRun, derive_run_id
from dejarun_n8n.executions.steps import SUB_EXECUTION_KEY

_RETENTION_SECONDS = 366 * 24 * 3600
_MAX_START_DELAY_SECONDS = 3600
"""How long after its parent ended a sub-execution that nothing waits for can leave the queue."""


class _Member(Struct):
    """An imported execution, as its parent or its sub-executions find it."""

    execution_id: str
    run_id: str
    started: float
    stopped: float


async def link_execution(history: History, execution: Execution) -> None:
    """Link the imported `execution` with its parent and sub-executions, if those are imported."""
    parent = execution.data.parent_execution if execution.data else None
    own_key = f"{execution.workflow_id}:{execution.id}"
    parent_key = f"{parent.workflow_id}:{parent.execution_id}" if parent else None
    own = _Member(
        str(execution.id), derive_run_id(execution), execution.start_seconds, execution.stop_seconds
    )
    store = history.key_values
    await store.put_value(f"n8n-execution:{own_key}:{own.run_id}", own, _RETENTION_SECONDS)
    children = await store.list_by_prefix(f"n8n-children:{own_key}:", _Member)
    await _link_runs(history, own, [c for c in children if _is_child(c, own)])
    if parent_key:
        await store.put_value(f"n8n-children:{parent_key}:{own.run_id}", own, _RETENTION_SECONDS)
        for caller in await store.list_by_prefix(f"n8n-execution:{parent_key}:", _Member):
            if _is_child(own, caller) and not await _has_parent_note(history, own, caller):
                await _link_runs(history, caller, [own])


def _is_child(child: _Member, parent: _Member) -> bool:
    """Return whether the times agree, which they do not for equal ids on another server."""
    return parent.started - 60 <= child.started <= parent.stopped + _MAX_START_DELAY_SECONDS


async def _has_parent_note(history: History, child: _Member, parent: _Member) -> bool:
    """Return whether `child` is linked, without reading `parent`, which has all its siblings."""
    entries, _ = await history.journal.read_entries(child.run_id)
    prefix = f"Its parent execution {parent.execution_id} is run "
    return any(note.startswith(prefix) for note in _collect_notes(entries))


def _collect_notes(entries: list[Entry]) -> set[str]:
    return {note for entry in entries for note in getattr(entry, "notes", ())}


class _RunExtension:
    """Appends link segments to `run`, each in time proportional to its own entries."""

    def __init__(self, history: History, run: BuiltRun) -> None:
        self.run = run._replace(entries=[])
        self.step_index = StepIndex(PayloadBuffer(history.payloads))
        self.next_step_id = self.snapshot_count = 0
        self._add_entries(run.entries)

    def append_segment(self, note: str, entries: list[Entry]) -> None:
        info, end = self.run.info, self.run.entries[-1]
        assert isinstance(end, SegmentEnded)
        start = SegmentStarted(1, "link", info.started, self.next_step_id, notes=[note])
        self._add_entries([start, *entries, end])
        self.run = self.run._replace(info=replace(info, legs=info.legs + 1))

    def _add_entries(self, entries: list[Entry]) -> None:
        self.run.entries.extend(entries)
        for entry in entries:
            if isinstance(entry, Step):
                self.step_index.add_step(entry)
                self.next_step_id = max(self.next_step_id, entry.id + 1)
            self.snapshot_count += isinstance(entry, WorkflowSnapshot)


async def _link_runs(history: History, caller: _Member, callees: list[_Member]) -> None:
    if not callees or (parent := await _load_run(history, caller.run_id)) is None:
        return
    notes, extension = _collect_notes(parent.entries), _RunExtension(history, parent)
    calls = {
        step.state.get(SUB_EXECUTION_KEY): step
        for step in parent.entries
        if isinstance(step, Step) and step.state and step.source == 0
    }
    for callee in callees:
        if (child := await _load_run(history, callee.run_id)) is None:
            continue
        call = calls.get(callee.execution_id)
        note = f"Its sub-execution {callee.execution_id} is run {child.info.short_id}"
        note += f", which `{call.address}` started." if call else "."
        if note in notes:
            continue
        copied = []
        if call and call.type == "call":
            copied = await _copy_steps(history, extension, child, call)
        extension.append_segment(note, copied)
        note = f"Its parent execution {caller.execution_id} is run {parent.info.short_id}."
        child_extension = _RunExtension(history, child)
        child_extension.append_segment(note, [])
        await history.imports.import_run(*child_extension.run)
    await history.imports.import_run(*extension.run)


async def _load_run(history: History, run_id: str) -> BuiltRun | None:
    entries, _ = await history.journal.read_entries(run_id)
    if not entries:  # it was pruned
        return None
    info = await history.runs.find_run(run_id)
    return BuiltRun(info, entries, await history.effects.list_effects(run_id), {})


async def _copy_steps(
    history: History, extension: _RunExtension, child: BuiltRun, call: Step
) -> list[Entry]:
    """Return the entries of `child` as those of `call`. Add its other data to `extension`."""
    parent, step_index = extension.run, extension.step_index
    stored = await history.payload_store.list_run_payloads(child.info.id)
    payloads = parent.payloads
    payloads.update((compute_ref(d), d) for d in (decode_stored(each, bytes) for each in stored))
    first_id, prefix = extension.next_step_id, f"{call.address}/"
    replacements = await _map_recomputed_binary(step_index, call, child)
    first_source = extension.snapshot_count

    def move_ports(ports: list[PortRef] | None) -> list[PortRef] | None:
        return ports and [(first_id + id, port) for id, port in ports]

    def put_payload(data: bytes) -> bytes:
        payloads[ref := compute_ref(data)] = data
        return ref

    def restore_binary(port: Port) -> Port:
        if not (replacements and port.payload):
            return port
        data = payloads.get(port.payload) or port.payload[1:]
        for old, new in replacements.items():
            data = data.replace(old, new)
        return replace(port, payload=put_payload(data))

    def move_reads(ref: bytes) -> bytes:
        batch = unpack_read_batch(payloads.get(ref) or ref[1:])
        reads = [replace(read, step_id=first_id + read.step_id) for read in batch.reads]
        return put_payload(pack_value(replace(batch, reads=reads)))

    entries: list[Entry] = []
    for entry in child.entries:
        if isinstance(entry, WorkflowSnapshot):
            entries.append(replace(entry, number=first_source + entry.number))
        elif isinstance(entry, Step):
            inputs = tuple(move_ports(list(entry.inputs)) or ())
            entries.append(
                replace(
                    entry,
                    id=first_id + entry.id,
                    address=prefix + entry.address,
                    source=first_source + entry.source,
                    inputs=call.inputs if entry.address == child.info.trigger else inputs,
                    outputs={name: restore_binary(port) for name, port in entry.outputs.items()},
                    ends=move_ports(entry.ends),
                    carry=move_ports(entry.carry),
                    reads=entry.reads and move_reads(entry.reads),
                    error=entry.error and replace(entry.error, step=prefix + entry.error.step),
                )
            )
    scope = step_index.get_effect_scope(call.address)
    parent.effects.extend(
        replace(e, run=parent.info.id, place=f"{scope}/{e.place}", step=prefix + e.step)
        for e in child.effects
    )
    return entries


async def _map_recomputed_binary(
    step_index: StepIndex, call: Step, child: BuiltRun
) -> dict[bytes, bytes]:
    """Map each binary entry without content in the input of `child` to that of `call`, as JSON."""
    start = child.entries[0]
    assert isinstance(start, SegmentStarted) and start.input
    received = await step_index.payloads.load_payload(start.input, decode_items)
    if not any(item.binary for item in received):
        return {}
    return {
        encode_json(entry): encode_json(sent.binary[name])
        for item, sent in zip(received, await step_index.load_items(call.inputs), strict=False)
        for name, entry in (item.binary or {}).items()
        if is_content_missing(entry["id"]) and sent.binary and name in sent.binary
    }
