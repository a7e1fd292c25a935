"""Removes from a pin the fields that its node does not read.

Fields that the config references are kept. Any other field is removed only if the node produces
the same result without it, which preserves fields that static analysis cannot detect.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from dejarun.common.items import Item, Json
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.field_options import FieldOption
from dejarun.pins.format import NodeSnapshot, Pin
from dejarun.rerun.diff import iter_changes
from dejarun.rerun.result import RerunResult
from dejarun.workflow.model import Workflow

Field: TypeAlias = tuple[str, ...]
"""INPUT, VARIABLES or a node id, followed by object keys. List indexes are omitted."""

INPUT, VARIABLES = "$json", "$vars"
_BINARY, _MIDDLE_ITEMS = "\0binary", "\0between"
"""Sentinel keys for an item's binary data, and for a node's items except the first and last."""
_MAX_TRIALS = 64


class ReferencedFields:
    """The fields that a node references in any of the given versions of its workflow."""

    def __init__(self, node: str, versions: Sequence[Workflow]) -> None:
        self.paths: set[Field] = set()
        self.roots: set[str] = set()
        self._other_text: list[str] = []
        for workflow in versions:
            node_version = workflow.by_id[node]
            for expression in node_version.compiled_config.all_expressions:
                self._add_references(
                    expression.code, workflow, FieldOption.SCRIPT in expression.field_options
                )
            self._other_text += [
                *_iter_literal_names(node_version.config),
                workflow.modules.get(node_version.type, ""),
            ]
        self._text = "\n".join(self._other_text)

    def has_word(self, word: str) -> bool:
        return bool(word) and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", self._text))

    def is_fully_read(self, field: Field) -> bool:
        """Return whether the node references `field`, or one of its ancestors, as a complete
        value."""
        return any(field[:length] in self.paths for length in range(1, len(field) + 1))

    def is_referenced(self, field: Field) -> bool:
        return any(path[: len(field)] == field for path in self.paths) or self.has_word(field[-1])

    def _add_references(self, code: ScriptSource, workflow: Workflow, is_script: bool) -> None:
        position = 0
        for reference in code.references.references:
            source = {
                INPUT: INPUT,
                "$args": INPUT,
                VARIABLES: VARIABLES,
                "$input": reference.pick and INPUT,
            }.get(reference.root)
            if reference.pick and reference.node in workflow.by_name:
                source = workflow.by_name[reference.node].id
            # A script that references a complete item usually only passes it through.
            if source and (reference.field_path or not is_script):
                keys = (key for key in reference.field_path if isinstance(key, str))
                self.paths.add((source, *keys))
            self.roots.add(reference.root)
            self._other_text.append(code.text[position : reference.start])
            position = max(position, reference.end)
        self._other_text.append(code.text[position:])


def _iter_literal_names(value: Json) -> Iterator[str]:
    """Yield the strings in the config `value` that could be field names, as in `by: price`."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _iter_literal_names(inner)
    elif isinstance(value, str) and not re.search(r"[/={(\n]", value):
        yield value


async def minimize_pin(
    pin: Pin,
    referenced_fields: ReferencedFields,
    execute: Callable[[Pin], Awaitable[list[RerunResult]]],
) -> Pin:
    """Remove the unreferenced fields of `pin` whose removal does not change `execute`'s results."""
    baseline = await execute(pin)
    dropped: set[Field] = set()
    pending = [sorted(_find_unreferenced_fields(pin, referenced_fields))]
    for _ in range(_MAX_TRIALS):
        if not pending or not (fields := pending.pop(0)):
            break
        trial = dropped | set(fields)
        keys = {field[-1] for field in trial}
        results = await execute(_remove_fields(pin, trial))
        if all(
            _is_equivalent(expected, actual, keys)
            for expected, actual in zip(baseline, results, strict=True)
        ):
            dropped = trial
        elif half := len(fields) // 2:
            pending += [fields[:half], fields[half:]]
    return replace(_remove_fields(pin, dropped), trimmed=bool(dropped))


def list_leaf_fields(pin: Pin) -> list[Field]:
    """List the fields of `pin` that have no nested fields."""
    fields: dict[Field, None] = {}
    for source, json in _iter_objects(pin):
        fields |= dict.fromkeys(_iter_fields(json, (source,)))
    parents = {field[:-1] for field in fields}
    return [field for field in fields if field not in parents]


def _is_equivalent(baseline: RerunResult, minimized: RerunResult, dropped_keys: set[str]) -> bool:
    """Return whether the results are equal, ignoring removed fields that were passed through."""
    if (baseline.error and baseline.error.summary) != (minimized.error and minimized.error.summary):
        return False
    return baseline.executed == minimized.executed and all(
        baseline.executed
        and change.kind == "removed"
        and (change.path[-1] in dropped_keys or "$binary" in change.path)
        for change in iter_changes(baseline.after, minimized.after)
    )


def _find_unreferenced_fields(pin: Pin, referenced_fields: ReferencedFields) -> set[Field]:
    """Return the outermost fields of `pin` that the node does not reference."""
    all_fields = {
        field for source, json in _iter_objects(pin) for field in _iter_fields(json, (source,))
    }
    unreferenced = {
        field
        for field in all_fields
        if not (referenced_fields.is_fully_read(field) or referenced_fields.is_referenced(field))
    }
    fields = {
        f for f in unreferenced if not any(f[:length] in unreferenced for length in range(len(f)))
    }
    if not (referenced_fields.has_word("binary") or "$binary" in referenced_fields.roots):
        fields |= {(source, _BINARY) for source, item in _iter_items(pin) if item.binary}
    if not referenced_fields.has_word("all"):
        fields |= {
            (id, _MIDDLE_ITEMS)
            for id, snapshot in pin.nodes.items()
            if len(snapshot.items or ()) > 2
        }
    return fields


def _iter_items(pin: Pin) -> Iterator[tuple[str, Item]]:
    yield from ((INPUT, item) for item in pin.input)
    for id, snapshot in pin.nodes.items():
        for items in (snapshot.item, snapshot.items, *snapshot.ports.values()):
            yield from ((id, item) for item in items or () if isinstance(item, Item))


def _iter_objects(pin: Pin) -> Iterator[tuple[str, Json]]:
    yield from ((source, item.json) for source, item in _iter_items(pin))
    yield VARIABLES, pin.variables


def _iter_fields(value: Json, parent_path: Field) -> Iterator[Field]:
    if isinstance(value, list):
        for element in value:
            yield from _iter_fields(element, parent_path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield (*parent_path, key)
            yield from _iter_fields(inner, (*parent_path, key))


def _remove_fields(pin: Pin, dropped: set[Field]) -> Pin:
    def filter_value(json: Json, parent_path: Field) -> Json:
        if isinstance(json, list):
            return [filter_value(element, parent_path) for element in json]
        if isinstance(json, Item):
            return Item(
                filter_value(json.json, parent_path),
                None if (*parent_path, _BINARY) in dropped else json.binary,
            )
        if not isinstance(json, dict):
            return json
        kept = (key for key in json if (*parent_path, key) not in dropped)
        return {key: filter_value(json[key], (*parent_path, key)) for key in kept}

    def filter_snapshot(id: str, snapshot: NodeSnapshot) -> NodeSnapshot:
        items = snapshot.items
        if items and (id, _MIDDLE_ITEMS) in dropped:
            items = [items[0], items[-1]]
        ports = {
            port: filter_value(port_items, (id,)) for port, port_items in snapshot.ports.items()
        }
        return NodeSnapshot(
            filter_value(snapshot.item, (id,)), filter_value(items, (id,)), ports, snapshot.runs
        )

    return replace(
        pin,
        input=filter_value(pin.input, (INPUT,)),
        nodes={id: filter_snapshot(id, snapshot) for id, snapshot in pin.nodes.items()},
        variables=filter_value(pin.variables, (VARIABLES,)),
    )
