from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import Annotated, Literal, cast, get_args

from dejarun.common.suggestions import format_suggestion
from dejarun.nodes import (
    UNDEFINED,
    Config,
    FieldOption,
    Item,
    Json,
    KeyPath,
    ListNode,
    NodeError,
    Output,
    RawConfig,
    StepContext,
    convert_to_text,
)
from dejarun_nodes.lists import joins
from dejarun_nodes.lists.combination import ClashRules, combine_rows
from dejarun_nodes.lists.comparison import (
    get_type_name,
    is_empty,
    list_equality_keys,
    warn_of_mixed_types,
)
from dejarun_nodes.lists.fields import (
    OneOrMany,
    SelectedValues,
    Selector,
    build_missing_field_error,
    list_selectors,
    select_values,
)

_MODES_BY_KEY = {
    "by": ("fields",),
    "right_by": ("fields",),
    "join": ("fields", "position"),
    "clash": ("fields", "position", "pairs"),
    "deep": ("fields", "position", "pairs"),
    "skip_empty": ("fields", "position", "pairs"),
    "pass_single_input": ("fields", "position", "pairs"),
    "first_match": ("fields",),
    "require_keys": ("fields",),
    "input": ("choose",),
}


class MergeConfig(Config):
    mode: Annotated[
        Literal["append", "position", "fields", "pairs", "choose"], FieldOption.STATIC
    ] = "append"
    """`append` gives one input after the other. `position` combines the first items, then the
    second, and so on; `fields` those that agree in `by`; `pairs` each with each. `choose` passes
    one input on."""
    by: Annotated[list[str], OneOrMany, FieldOption.DEFERRED] = []
    """For `fields`: the fields, paths or expressions to match. Empty values match nothing. Keys
    that differ only in type, such as `1` and `"1"`, are an error."""
    right_by: Annotated[list[str], OneOrMany, FieldOption.DEFERRED] = []
    """For `fields`: what to match in the inputs after the first, if that differs from `by`."""
    join: joins.Join | joins.SemiJoin | None = None
    """For `fields` and `position`: which items without a partner are kept. `inner` keeps none,
    `left` those of the first input, `right` those of the last, and `outer` all. `left_only` and
    `right_only` give only those. Default: `inner` for `fields`; for `position`, inputs of
    different lengths are an error. For `fields` alone, `left_matched` and `right_matched` give one
    input's items that have a partner, and `unmatched` all that have none, with their input, such as
    `input1`, in `_source`."""
    first_match: bool = False
    """For `fields`: combine an item with only its first partner."""
    require_keys: bool = False
    """For `fields` under `expressions: n8n`: fail if no item of an input has a field to match, as
    other workflows always do."""
    clash: Literal["last", "first", "suffix"] | None = None
    """Whose value is kept if several inputs have a field; `suffix` keeps all, as `name_1` and
    `name_2`.
    Default: the last, with a warning if a different value is lost."""
    deep: bool = False
    """Merge the objects and arrays of a field that several inputs have, recursively."""
    skip_empty: bool = False
    """Null and empty text do not replace another input's value."""
    pass_single_input: bool = False
    """If only one input has items, pass them on unchanged."""
    input: str | None = None
    """For `choose`: an entry of `from`. Default: the first that has items."""


class Merge(ListNode[MergeConfig]):
    """Combines the items of the nodes that `from` lists.

    A combined item descends from each of its parts, so `$('x').item` reaches into every input.
    """

    config = MergeConfig
    n8n_failure = "pass_first_input"
    example = "mode: fields\nby: customer_id\nright_by: id\njoin: left\nclash: first"

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        mode = config.get("mode", "append")
        for key, modes in _MODES_BY_KEY.items():
            if key in config and mode not in modes:
                yield (key,), f"`{key}` goes with `mode: {'` or `'.join(modes)}`."
        if mode == "position" and config.get("join") in get_args(joins.SemiJoin):
            yield ("join",), f"`join: {config['join']}` goes with `mode: fields`."
        if mode == "fields" and not config.get("by"):
            yield ("mode",), "`mode: fields` needs `by`, the fields to match."
        if config.get("right_by") and _count_entries(config["right_by"]) != _count_entries(
            config.get("by")
        ):
            yield ("right_by",), "`right_by` needs one entry for each of `by`."

    def is_item_wise(self, config: RawConfig) -> bool:
        return bool(config.get("mode", "append") == "append")

    async def execute(self, config: MergeConfig, items: list[Item], step: StepContext) -> Output:
        if config.mode == "append":
            return Output.from_items(items)
        inputs = [range(*ends) for ends in pairwise([0, *accumulate(step.input_sizes)])]
        if config.mode == "choose":
            chosen = _choose_input(config, inputs, step)
            if step.definition.is_n8n and config.input and not all(inputs[:2]):
                chosen = range(0)
            return Output.from_items(items[chosen.start : chosen.stop], chosen)
        if len(inputs) < 2:
            message = f"`mode: {config.mode}` needs two inputs or more: list them in `from`."
            raise NodeError(message, kind="bad-config", field=("mode",), retryable=False)
        if config.pass_single_input and sum(map(bool, inputs)) == 1:
            return Output.from_items(items)
        if config.mode == "pairs":
            step.check_item_count(math.prod(map(len, inputs)))
            return _combine_rows(product(*inputs), config, step)
        if config.mode == "position":
            if config.join is None:
                _check_lengths(inputs, step)
            return _combine_rows(
                joins.join_by_position(inputs, cast(joins.Join, config.join or "inner")),
                config,
                step,
            )
        return await _merge_by_fields(config, inputs, step)


def _count_entries(raw_value: Json) -> int:
    return len(raw_value) if isinstance(raw_value, list) else 1


def _choose_input(config: MergeConfig, inputs: Sequence[range], step: StepContext) -> range:
    if config.input is None:
        return next(filter(None, inputs), range(0))
    names = step.input_names
    for candidates in names, [name.partition(".")[0] for name in names]:
        if candidates.count(config.input) == 1:
            return inputs[candidates.index(config.input)]
    message = f"`{config.input}` is not an entry of `from`{format_suggestion(config.input, names)}"
    raise NodeError(message, kind="bad-config", field=("input",), retryable=False)


def _check_lengths(inputs: Sequence[range], step: StepContext) -> None:
    if len(set(map(len, inputs))) > 1:
        sizes = zip(step.input_names, inputs, strict=True)
        size_text = ", ".join(f"`{name}` has {len(indexes):,}" for name, indexes in sizes)
        raise NodeError(
            f"The inputs have different numbers of items ({size_text}), so positions may not "
            "match. Merge by fields, or set `join` to say what becomes of the rest.",
            kind="bad-input",
            summary="the inputs differ in length",
            field=("mode",),
            retryable=False,
        )


async def _merge_by_fields(
    config: MergeConfig, inputs: Sequence[range], step: StepContext
) -> Output:
    left = list_selectors(step, "by", config.by)
    right = list_selectors(step, "right_by", config.right_by) or left
    sides = [
        await select_values(step, right if position else left, indexes)
        for position, indexes in enumerate(inputs)
    ]
    is_n8n = step.definition.is_n8n
    for position, side in enumerate(sides if config.require_keys else ()):
        for selector, values in zip(right if position else left, side.columns, strict=True):
            if values and all(value is UNDEFINED for value in values):
                raise build_missing_field_error(step, selector, side.indexes)
    for column, selector in enumerate(left):
        try:
            if column == 0:
                _check_key_types(sides, config, step)
            _check_mixed_keys(sides, column, selector, step)
        except NodeError as error:
            if not is_n8n:
                raise
            step.warn(error.message)
    keys = [
        {
            index: None if UNDEFINED in key or (not is_n8n and (None in key or "" in key)) else key
            for index, key in zip(side.indexes, list_equality_keys(side.columns), strict=True)
        }
        for side in sides
    ]
    is_semi_join = config.join in get_args(joins.SemiJoin)
    join = cast(joins.Join, "outer" if is_semi_join else config.join or "inner")
    rows = joins.join_by_keys(keys, join, step.check_item_count, config.first_match)
    if is_semi_join:
        rows = joins.select_semi_join(rows, cast(joins.SemiJoin, config.join))
    if is_n8n:
        rows.sort(key=lambda row: None in row)
    output = _combine_rows(rows, config, step)
    if config.join == "unmatched":
        for row, item in zip(rows, output.ports["main"][0], strict=True):
            item.json["_source"] = "input2" if row[0] is None else "input1"
    for side in sides:
        side.append_failures(output, step)
    return output


def _check_key_types(
    sides: Sequence[SelectedValues], config: MergeConfig, step: StepContext
) -> None:
    """Fail if the keys of two inputs share no type, such as CSV text and API numbers."""
    for position, text in enumerate(config.by):
        type_names = [
            {get_type_name(v) for v in side.columns[position] if not is_empty(v)} for side in sides
        ]
        for name, others in zip(step.input_names[1:], type_names[1:], strict=True):
            if type_names[0] and others and not type_names[0] & others:
                raise NodeError(
                    f"`{text}` is {min(type_names[0])} in `{step.input_names[0]}`, and its "
                    f"partner in `{name}` is {min(others)}, so nothing can match. Convert one "
                    "with an expression, such as `={{ String($json.id) }}`.",
                    kind="bad-input",
                    summary="the fields to match differ in type",
                    field=("by",),
                    retryable=False,
                )


def _check_mixed_keys(
    sides: Sequence[SelectedValues], column: int, selector: Selector, step: StepContext
) -> None:
    """Fail if two inputs have keys that differ only in type. Warn of any other mix of types."""
    values = [value for side in sides for value in side.columns[column]]
    if len(set(map(type, values)) - {type(None)}) < 2:
        return
    earlier: dict[tuple[str, bool], tuple[str, int, Json]] = {}
    for name, side in zip(step.input_names, sides, strict=True):
        current = {
            (convert_to_text(value).strip(), type(value) is str): (name, index, value)
            for index, value in zip(side.indexes, side.columns[column], strict=True)
            if not is_empty(value)
        }
        for (text, is_text), (_, index, value) in current.items():
            if partner := earlier.get((text, not is_text)):
                raise NodeError(
                    f"`{selector.text}` is {get_type_name(partner[2])} in item {partner[1]}, from "
                    f"`{partner[0]}`, and the same key is"
                    f" {get_type_name(value)} in item {index}, from "
                    f"`{name}`, so they would not match. Convert both with an expression, such as "
                    "`={{ String($json.id) }}`.",
                    kind="bad-input",
                    summary="the fields to match differ in type",
                    field=("by",),
                    retryable=False,
                )
        earlier |= current
    warn_of_mixed_types(step, selector, [i for side in sides for i in side.indexes], values)


def _combine_rows(rows: Iterable[joins.Row], config: MergeConfig, step: StepContext) -> Output:
    equal_names = config.by if config.mode == "fields" and not config.right_by else []
    rules = ClashRules(config.clash, config.deep, config.skip_empty, equal_names)
    return combine_rows(rows, rules, step)
