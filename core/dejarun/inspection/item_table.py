"""Builds searchable tables of a step's input or output items, with the failed items first."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import islice
from typing import Literal, NamedTuple

import msgspec

from dejarun.analysis.tracing import LineageTracer, Trace
from dejarun.common.errors import NotFound
from dejarun.common.items import Item, Json, KeyPath, encode_json, format_path, split_items
from dejarun.expressions.missing_paths import ABSENT, get_path_value
from dejarun.project import Project
from dejarun.records.entries import Step
from dejarun.runs.recorded import RecordedRun

BINARY_KEY = "$binary"

LazyItem = Item | msgspec.Raw
"""An item, or its JSON. Splitting a payload into items is far faster than decoding them."""

_ITEM_PREFIX_LENGTH = len('{"json":')


class TreeRow(NamedTuple):
    path: KeyPath
    """The item's index, followed by the keys inside the item."""
    value: Json


class ItemTable:
    """A list of items for display as a tree, filtered by a query and with the failed items first.

    A path into the table is an item's index followed by the keys inside that item.
    """

    def __init__(
        self, items: Sequence[LazyItem], errors: Mapping[int, str] | None = None, query: str = ""
    ) -> None:
        """Create a table of the `items` that contain `query`, ignoring letter case.

        `errors` maps an item's index to its failure message.
        """
        self.items = items
        self.errors = errors or {}
        indexes = _search_items(items, query) if query else range(len(items))
        self.indexes: Sequence[int] = (
            sorted(indexes, key=self.errors.__contains__, reverse=True) if errors else indexes
        )
        """The indexes of the matching items, in display order."""

    def get_fields(self, index: int) -> dict[str, Json]:
        """Return the JSON fields of item `index`, and its binary entries under `BINARY_KEY`."""
        item = _decode_item(self.items[index])
        return {**item.json, BINARY_KEY: item.binary} if item.binary else item.json

    def get_value(self, path: KeyPath) -> Json:
        """Return the value at `path`. Raises NotFound if there is none."""
        index = path[0] if path else None
        if not isinstance(index, int) or not 0 <= index < len(self.items):
            raise NotFound(f"There is no item {index} among {len(self.items):,} items.")
        value = get_path_value(self.get_fields(index), path[1:])
        if value is ABSENT:
            raise NotFound(f"Item {index} has no field `{format_path(path[1:])}`.")
        return value

    def is_binary_path(self, path: KeyPath) -> bool:
        return path[1:2] == (BINARY_KEY,) and bool(_decode_item(self.items[int(path[0])]).binary)

    def count_tree_rows(self, expanded_paths: Collection[KeyPath]) -> int:
        """Count the visible rows. Each ancestor of an expanded path must be expanded too."""
        return len(self.indexes) + self._count_child_rows(expanded_paths)

    def list_tree_rows(
        self, expanded_paths: Collection[KeyPath], offset: int, limit: int
    ) -> list[TreeRow]:
        # These items end before `offset` even if they contain every expanded path.
        skipped = self.indexes[: max(0, offset - self._count_child_rows(expanded_paths))]
        skipped_paths = [path for path in expanded_paths if path[0] in skipped]
        start = offset - len(skipped) - self._count_child_rows(skipped_paths)
        fields_by_index = (
            (index, self.get_fields(index)) for index in self.indexes[len(skipped) :]
        )
        rows = _iter_tree_rows((), fields_by_index, expanded_paths)
        return list(islice(rows, start, start + limit))

    def _count_child_rows(self, expanded_paths: Iterable[KeyPath]) -> int:
        values = map(self.get_value, expanded_paths)
        return sum(len(value) for value in values if isinstance(value, dict | list))


async def load_item_table(
    record: RecordedRun, step: Step, port: str | None, query: str = ""
) -> ItemTable:
    """Load the items of output `port` of `step`, or its input if `port` is None."""
    step_index = copy(record.step_index)
    step_index.decode_items = split_items
    if port is not None:
        items = await step_index.load_port_items(step, port)
        return ItemTable(items, _find_output_errors(step, items), query)
    errors: dict[int, str] = {}
    if step.messages and step.messages.failed_items:
        # `failed_items` is capped, but every failed item is in the output with its `error` field.
        for name, stored_port in step.outputs.items():
            items, parents = await step_index.load_port_items(step, name), stored_port.parents
            for index, message in _find_output_errors(step, items).items():
                if isinstance(parent := index if parents is None else parents[index], int):
                    errors[parent] = message
    if step.error and step.error.step == step.address and step.error.item is not None:
        errors[step.error.item] = step.error.message
    items = await (step_index.load_items(step.inputs) if step.inputs else record.input(step))
    return ItemTable(items, errors, query)


async def load_section_table(
    project: Project,
    record: RecordedRun,
    step: Step,
    section: Literal["config", "variables"],
    query: str = "",
) -> ItemTable:
    """Load the resolved config of `step` as one row for each item, or its variables as one row."""
    if section == "variables":
        return ItemTable([Item(await record.variables(step))], None, query)
    configs = await project.resolved_config(record, step) or []
    return ItemTable([Item(config or {}) for config in configs], None, query)


async def trace_item(record: RecordedRun, step: Step, port: str | None, path: KeyPath) -> Trace:
    """Trace the value at `path` of the table that `load_item_table` returns for `port`."""
    table = await load_item_table(record, step, port)
    table.get_value(path)
    index = int(path[0])
    field_path = None if table.is_binary_path(path) else path[1:] or None
    tracer = LineageTracer(record, field_path)
    if port is None and step.inputs:
        origin = tracer.find_input_origin(step, index)
    elif index < step.count_items(port or "main"):
        origin = step.id, port or "main", index
    else:
        raise NotFound(f"Item {index} of `{step.address}` is the input of the run.")
    return Trace(record.id, step.address, index, await tracer.trace_from_origin(origin), field_path)


def _find_output_errors(step: Step, items: Sequence[LazyItem]) -> dict[int, str]:
    """Return, by index, the error messages of the failed output `items` that `on_error` kept."""
    if not (step.messages and step.messages.failed_items):
        return {}
    errors = ((i, _decode_item(items[i]).json.get("error")) for i in _search_items(items, "error"))
    return {
        index: str(error.get("message"))
        for index, error in errors
        if isinstance(error, dict) and f"{error.get('step')}/".startswith(f"{step.address}/")
    }


def _decode_item(item: LazyItem) -> Item:
    return item if isinstance(item, Item) else msgspec.json.decode(item, type=Item)


def _iter_tree_rows(
    parent: KeyPath, members: Iterable[tuple[str | int, Json]], expanded_paths: Collection[KeyPath]
) -> Iterator[TreeRow]:
    for key, value in members:
        yield TreeRow(path := (*parent, key), value)
        if path in expanded_paths and isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            yield from _iter_tree_rows(path, children, expanded_paths)


def _search_items(items: Sequence[LazyItem], query: str) -> list[int]:
    """Return the indexes of the items that have `query` in a key or a value."""
    escaped_query = encode_json(query).decode()[1:-1].casefold()
    return [
        index
        for index, item in enumerate(items)
        if escaped_query in encode_json(item)[_ITEM_PREFIX_LENGTH:].decode().casefold()
    ]
