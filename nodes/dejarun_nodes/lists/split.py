from __future__ import annotations

from itertools import zip_longest
from typing import Annotated, Self

from pydantic import model_validator

from dejarun.nodes import UNDEFINED, Config, Item, Json, ListNode, Output, RawConfig, StepContext
from dejarun_nodes.lists.comparison import get_type_name
from dejarun_nodes.lists.fields import (
    OneOrMany,
    Selectors,
    create_value_error,
    list_selectors,
    select_values,
)
from dejarun_nodes.values.paths import get_path_value, remove_path, resolve_path


class SplitConfig(Config):
    field: Selectors
    """The list to split: a field, a path, or an expression that gives it. Several are split side
    by side, so the first item has the first element of each."""
    into: Annotated[list[str], OneOrMany] | None = None
    """The field that takes each element, one for each of `field`. Default: an object becomes the
    item itself, unless `keep` is set or there are several lists; any other element goes under the
    list's own name, or `value` for an expression."""
    keep: bool | list[str] = False
    """Give each new item the old one's other fields, or those that this lists."""
    keep_binary: bool | None = None
    """Give each new item the old one's binary data. Default: only with `keep`."""

    @model_validator(mode="after")
    def _validate_name_count(self) -> Self:
        if self.into and len(self.into) != len(self.field):
            raise ValueError("`into` needs one entry for each of `field`")
        return self


class Split(ListNode[SplitConfig]):
    """Outputs one item for each element of a list. An empty list, or null, gives none."""

    config = SplitConfig
    n8n_failure = "pass"
    example = "field: lines\ninto: line\nkeep: true"

    def is_item_wise(self, config: RawConfig) -> bool:
        return True

    async def execute(self, config: SplitConfig, items: list[Item], step: StepContext) -> Output:
        selectors = list_selectors(step, "field", config.field)
        selected = await select_values(step, selectors)
        is_n8n = step.definition.is_n8n
        paths = [s.text for s in selectors if not step.definition.is_expression(*s.at)]
        names = config.into or [
            s.text if is_n8n and s.text in paths else s.get_output_name(step) for s in selectors
        ]
        as_items = not (config.into or config.keep or len(names) > 1)
        keep_binary = bool(config.keep) if config.keep_binary is None else config.keep_binary
        output_items: list[Item] = []
        parents: list[int] = []
        for index, *lists in zip(selected.indexes, *selected.columns, strict=True):
            lists = [_list_elements(value, is_n8n) for value in lists]
            for selector, value in zip(selectors, lists, strict=True):
                if not isinstance(value, list):
                    cause = _describe_non_list(value, index)
                    selected.failures[index] = create_value_error(selector, index, cause)
            if index in selected.failures:
                continue
            step.check_item_count(len(output_items) + max(map(len, lists)))
            if as_items:
                jsons = [
                    e if type(e) is dict else _wrap_element(e, names[0], is_n8n) for e in lists[0]
                ]
            else:
                jsons = _zip_elements(config, items[index].json, paths, names, lists)
            binary = items[index].binary if keep_binary else None
            output_items += [Item(json, binary) for json in jsons]
            parents += [index] * len(jsons)
        return selected.append_failures(Output.from_items(output_items, parents), step)


def _list_elements(value: Json, is_n8n: bool) -> Json:
    """Return the elements of `value`, or `value` itself if it cannot be split."""
    if not is_n8n:
        return [] if value is None else value
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else [] if value is UNDEFINED else [value]


def _wrap_element(element: Json, name: str, is_n8n: bool) -> dict[str, Json]:
    if is_n8n and isinstance(element, list):
        return {str(index): value for index, value in enumerate(element)}
    return {name: element}


def _zip_elements(
    config: SplitConfig, json: Json, paths: list[str], names: list[str], lists: list[list[Json]]
) -> list[dict[str, Json]]:
    """Return the fields of each item that `lists`, which are at `paths` in `json`, split into."""
    other_fields = json if config.keep is True else {}
    for text in paths:
        other_fields = remove_path(other_fields, resolve_path(json, text))
    listed_fields = {
        name: value
        for name in (config.keep if isinstance(config.keep, list) else ())
        if (value := get_path_value(json, resolve_path(json, name))) is not UNDEFINED
    }
    return [
        other_fields
        | {name: e for name, e in zip(names, row, strict=True) if e is not UNDEFINED}
        | listed_fields
        for row in zip_longest(*lists, fillvalue=UNDEFINED)
    ]


def _describe_non_list(value: Json, index: int) -> str:
    cause = f"is {get_type_name(value)} in item {index}, not a list."
    if isinstance(value, dict):
        return cause + " To split its values, write `={{ Object.values($json.field) }}`."
    if isinstance(value, str):
        return cause + " To split text, write `={{ $json.field.split(',') }}`."
    return cause
