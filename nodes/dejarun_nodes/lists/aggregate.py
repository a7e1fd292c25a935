from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated

from dejarun.nodes import (
    UNDEFINED,
    Config,
    FieldOption,
    Item,
    Json,
    KeyPath,
    ListNode,
    Output,
    RawConfig,
    StepContext,
)
from dejarun_nodes.lists.fields import OneOrMany, Selector, select_values
from dejarun_nodes.values.coercions import is_nullish


class AggregateConfig(Config):
    into: str = "data"
    """The field that takes the list."""
    field: Annotated[str | None, FieldOption.DEFERRED] = None
    """What to list of each item: a field, a path or an expression. Default: all its fields."""
    fields: Annotated[dict[str, str], FieldOption.DEFERRED] = {}
    """Several lists instead: a `field` for each output name."""
    skip_null: bool = False
    """Leave out null and missing values, and the nulls in a value that is a list."""
    flatten: bool = False
    """Add the elements of a value that is a list, instead of the list."""
    include: Annotated[list[str], OneOrMany] = []
    """Without `field`: the only fields to list. An item that has none is left out."""
    exclude: Annotated[list[str], OneOrMany] = []
    """Without `field`: the fields to omit. An item that has no other is left out."""
    keep_binary: bool = False
    """Collect the items' binary data. Repeated names become `data_1`, `data_2` and so on."""


class Aggregate(ListNode[AggregateConfig]):
    """Combines all items into one item that holds a list.

    With `when_empty: run`, no items give an empty list.
    """

    config = AggregateConfig
    n8n_failure = "pass"
    example = "field: id\ninto: ids"

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        for key in ("field", "into") if "fields" in config else ():
            if key in config:
                yield (key,), f"`fields` names its own lists, so it does not go with `{key}`."

    async def execute(
        self, config: AggregateConfig, items: list[Item], step: StepContext
    ) -> Output:
        selectors = {name: Selector(text, ("fields", name)) for name, text in config.fields.items()}
        if config.field:
            selectors[config.into] = Selector(config.field, ("field",))
        selected = await select_values(step, list(selectors.values()))
        indexes = list(selected.indexes)
        if selectors:
            columns = zip(selectors, selected.columns, strict=True)
            json = {name: _collect_values(values, config) for name, values in columns}
        elif config.include or config.exclude:
            projected = [_project_fields(item.json, config) for item in items]
            indexes = [index for index in indexes if projected[index]]
            json = {config.into: list(filter(None, projected))}
        else:
            json = {config.into: [item.json for item in items]}
        binary = _collect_binary(items[index] for index in indexes) if config.keep_binary else None
        output = Output.from_items([Item(json, binary or None)], [indexes])
        return selected.append_failures(output, step)


def _collect_values(values: list[Json], config: AggregateConfig) -> list[Json]:
    if config.skip_null:
        values = [
            [element for element in value if element is not None] if type(value) is list else value
            for value in values
            if not is_nullish(value)
        ]
    if config.flatten:
        values = [e for value in values for e in (value if type(value) is list else [value])]
    return [None if value is UNDEFINED else value for value in values]


def _project_fields(json: dict[str, Json], config: AggregateConfig) -> dict[str, Json]:
    return {
        key: value
        for key, value in json.items()
        if key not in config.exclude and (not config.include or key in config.include)
    }


def _collect_binary(items: Iterable[Item]) -> dict[str, Json]:
    binary: dict[str, Json] = {}
    last_suffixes: dict[str, int] = {}
    for item in items:
        for name, entry in (item.binary or {}).items():
            unique_name = name
            while unique_name in binary:
                last_suffixes[name] = last_suffixes.get(name, 0) + 1
                unique_name = f"{name}_{last_suffixes[name]}"
            binary[unique_name] = entry
    return binary
