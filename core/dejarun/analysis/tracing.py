"""Traces the lineage of one item back through the steps that produced it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, NotRequired, TypedDict, cast

from dejarun.common import addresses
from dejarun.common.errors import NotFound, UsageError
from dejarun.common.items import Item, Json, KeyPath, decode_json, format_path
from dejarun.common.text_formatting import format_count
from dejarun.engine.lineage import LineageResolver, Origin
from dejarun.expressions.missing_paths import ABSENT, get_path_value
from dejarun.records.entries import ITERATION, PortRef, Step, StepStatus
from dejarun.rerun.diff import iter_changes
from dejarun.runs.recorded import RecordedRun

if TYPE_CHECKING:
    from dejarun.project import Project

_KEY = r"""\.?([^.\[\]]+)|\[(\d+|"(?:[^"\\]|\\.)*")\]|\['([^']*)'\]"""
_MAX_PARENTS_SEARCHED = 1000


@dataclass
class TraceEntry:
    """One entry of a lineage trace: a step, and the traced item as it was in that step's output."""

    step: str
    node: str
    type: str
    port: str
    index: int
    item: Item
    file: str
    """The workflow file that has the node, relative to the project."""
    changed: list[str] = field(default_factory=list)
    """The top-level fields that differ from the previous entry."""
    note: str | None = None


class TraceEntryJson(TypedDict):
    step: str
    node: str
    type: str
    port: str
    index: int
    """The item's index on `port`."""
    item: Item
    file: str
    changed: list[str]
    """The top-level fields that differ from the previous entry."""
    note: str | None
    present: NotRequired[bool]
    """Whether the item has the traced field."""
    value: NotRequired[Json]
    """The value of the traced field."""


class TraceJson(TypedDict):
    run: str
    step: str
    item: int
    """The index of the traced input item."""
    trace: list[TraceEntryJson]
    field: str | None
    """The traced field."""
    changed_at: str | None
    """The step at which the field last changed."""
    conclusion: str | None


@dataclass
class Trace:
    run: str
    step: str
    item: int
    entries: list[TraceEntry]
    """The entries from the item's origin to the traced step, in execution order."""
    path: KeyPath | None = None
    """The path of the traced field."""

    def has_field(self, entry: TraceEntry) -> bool:
        return get_path_value(entry.item.json, self.path or ()) is not ABSENT

    def get_value(self, entry: TraceEntry) -> Json:
        """Return the value of the traced field in `entry`, or None if the field is absent.

        If the trace has no `path`, return the item's whole JSON.
        """
        return get_path_value(entry.item.json, self.path or ()) if self.has_field(entry) else None

    @property
    def changed_at(self) -> TraceEntry | None:
        """The last entry that added, changed or removed the field; None if it never existed."""
        last, previous = None, ABSENT
        for entry in self.entries if self.path is not None else ():
            current = get_path_value(entry.item.json, self.path or ())
            if next(iter_changes(previous, current), None):
                last = entry
            previous = current
        return last

    @property
    def conclusion(self) -> str:
        """A one-sentence summary that contains no data values."""
        first, entry = self.entries[0], self.changed_at
        if not self.path:
            return f"The item goes back to `{first.step}`."
        name = f"`{format_path(self.path)}`"
        if entry is None:
            return f"{name} is in none of these items, back to `{first.step}`."
        if not self.has_field(entry):
            return f"{name} was dropped at `{entry.step}`."
        if entry is first:
            return f"{name} has not changed since `{entry.step}` gave it."
        return f"{name} last changed at `{entry.step}`."

    def to_json(self) -> TraceJson:
        changed_entry = self.changed_at
        entries = [cast("TraceEntryJson", dict(vars(entry))) for entry in self.entries]
        if self.path is not None:
            for serialized, entry in zip(entries, self.entries, strict=True):
                serialized.update(
                    {"present": self.has_field(entry), "value": self.get_value(entry)}
                )
        return {
            "run": self.run,
            "step": self.step,
            "item": self.item,
            "trace": entries,
            "field": None if self.path is None else format_path(self.path),
            "changed_at": changed_entry.step if changed_entry else None,
            "conclusion": self.conclusion,
        }


async def trace(
    project: Project,
    run: str | RecordedRun,
    step: str,
    item: int | None = None,
    field: str | None = None,
) -> Trace:
    """Trace input item `item` of `step` through each node that produced it, and the step's output.

    `item` defaults to the failed item, else the first. `field` defaults to the field that the step
    reported as missing.
    """
    record = await project.record(run) if isinstance(run, str) else run
    traced_step = record.step(step)
    index = select_item_index(traced_step, item)
    error = (
        traced_step.error
        if traced_step.error and traced_step.error.step == traced_step.address
        else None
    )
    if field is None and error and error.kind == "missing-path" and error.item in (None, index):
        details = error.details or {}
        field = None if "root" in details else details.get("path")
    path = None if field is None else parse_path(field)
    tracer = LineageTracer(record, path)
    start = _find_derived_output(traced_step, index) or tracer.find_input_origin(traced_step, index)
    return Trace(record.id, traced_step.address, index, await tracer.trace_from_origin(start), path)


def select_item_index(step: Step, item: int | None) -> int:
    if item is not None:
        return item
    return (step.error.item or 0) if step.error and step.error.step == step.address else 0


def parse_path(text: str) -> KeyPath:
    """Parse a field path as `format_path` writes it. A leading `$json` is allowed."""
    path_text = text.removeprefix("$json")
    if not re.fullmatch(f"(?:(?>{_KEY}))+", path_text):
        raise UsageError(f"`{text}` is not a field. Write one like `topic.tags[0]`.")
    try:
        return tuple(
            decode_json(json) if json else name or quoted
            for name, json, quoted in re.findall(_KEY, path_text)
        )
    except ValueError:
        raise UsageError(f"`{text}` has a key in brackets that is not valid JSON.") from None


def _find_derived_output(step: Step, index: int) -> Origin | None:
    """Return the origin of the first output item of `step` that derives only from input item
    `index`. For a trigger, that is output item `index`."""
    for name, port in step.outputs.items() if step.type != ITERATION else ():
        if port.parents is None:
            if 0 <= index < port.count:
                return step.id, name, index
        elif index in port.parents:
            return step.id, name, port.parents.index(index)
    return None


class LineageTracer:
    """Follows item lineage backwards one step at a time, including inside loops and calls."""

    def __init__(self, record: RecordedRun, path: KeyPath | None) -> None:
        self._record = record
        self._path = path
        self._steps = record.step_index.by_id
        self._resolver = LineageResolver(record.step_index, lambda _: True)

    def find_input_origin(self, step: Step, index: int) -> Origin:
        count = sum(self._steps[id].count_items(port) for id, port in step.inputs)
        if not 0 <= index < count:
            count = count if step.inputs else step.item_count
            count_text = (
                f"{format_count(count, 'input item')}, counted from 0"
                if count
                else "no input items"
            )
            raise NotFound(f"`{step.address}` has no item {index}: it had {count_text}.")
        return self.find_origin(step.inputs, index)

    async def trace_from_origin(self, start: Origin) -> list[TraceEntry]:
        entries: list[TraceEntry] = []
        origin: Origin | None = start
        while origin:
            step, port, index = self._steps[origin[0]], origin[1], origin[2]
            if inside := self._find_origin_in_block(step, port, index):
                origin = inside
                continue
            item = await self.load_item(origin)
            origin, note = await self._find_parent_origin(step, port, index, item)
            if step.type != ITERATION or origin is None:
                file = self._record.get_snapshot(step).file
                entries.append(
                    TraceEntry(step.address, step.node, step.type, port, index, item, file)
                )
                entries[-1].note = note
        entries.reverse()
        for before, entry in pairwise(entries):
            changes = iter_changes(before.item, entry.item)
            entry.changed = list(dict.fromkeys(str(change.path[0]) for change in changes))
        return entries

    def find_origin(self, port_refs: tuple[PortRef, ...] | list[PortRef], index: int) -> Origin:
        [origin] = self._resolver.find_origins(port_refs, index)
        assert origin is not None
        return origin

    async def load_item(self, origin: Origin) -> Item:
        return (await self._record.step_index.load_port_items(self._steps[origin[0]], origin[1]))[
            origin[2]
        ]

    def _find_origin_in_block(self, step: Step, port: str, index: int) -> Origin | None:
        """Return the inner step, port and index that produced an output item of the loop or call
        `step`. `port` and `index` identify the output item."""
        if step.type == ITERATION and port not in ("main", "carry"):
            return self._find_carried_origin(step, index)
        port_refs = step.carry if port == "carry" else step.ends if port == "main" else None
        if port_refs is None and port == "main" and step.state and "digest" in step.state:
            port_refs = self._find_call_outputs(step)
        count = sum(self._steps[id].count_items(name) for id, name in port_refs or ())
        return (
            self.find_origin(port_refs, index)
            if port_refs and count == step.count_items(port)
            else None
        )

    def _find_carried_origin(self, iteration: Step, index: int) -> Origin | None:
        """Return the origin of a `while` iteration's item in the previous iteration's `carry`."""
        loop, _, number = iteration.address.rpartition("/")
        before = self._record.find_step_at(f"{loop}/{int(number) - 1}")
        return self.find_origin(before.carry, index) if before and before.carry else None

    def _find_call_outputs(self, call: Step) -> list[PortRef] | None:
        inside = (
            step
            for step in reversed(self._record.steps)
            if step.status is StepStatus.COMPLETED
            and addresses.get_parent(step.address) == call.address
        )
        last = next(inside, None)
        return [(last.id, port) for port in last.outputs] if last else None

    async def _find_parent_origin(
        self, step: Step, port: str, index: int, item: Item
    ) -> tuple[Origin | None, str | None]:
        parents = step.outputs[port].parents
        parent = index if parents is None else parents[index]
        if not step.inputs or parent == []:
            return None, None
        if parent is None:
            return (
                None,
                "The node did not record which input item this came from, so the trace ends here.",
            )
        if isinstance(parent, int):
            return self.find_origin(step.inputs, parent), None
        origins = [
            self.find_origin(step.inputs, parent_index)
            for parent_index in parent[:_MAX_PARENTS_SEARCHED]
        ]
        if len(parent) == 1:
            return origins[0], None
        made_from = f"Made from {len(parent):,} items; the trace follows"
        if self._path and (value := get_path_value(item.json, self._path)) is not ABSENT:
            for origin in origins:
                if get_path_value((await self.load_item(origin)).json, self._path) == value:
                    return origin, f"{made_from} the one that brought this field."
        return origins[0], f"{made_from} the first."
