from __future__ import annotations

from collections.abc import Hashable, Sequence
from hashlib import sha256
from itertools import islice
from typing import Annotated, Literal

import msgspec
from pydantic import Field

from dejarun.nodes import (
    UNDEFINED,
    Config,
    Duration,
    FieldOption,
    Item,
    Json,
    ListNode,
    Output,
    RawConfig,
    StepContext,
)
from dejarun_nodes.lists.comparison import (
    get_equality_key,
    get_type_name,
    is_empty,
    list_equality_keys,
    warn_of_mixed_types,
)
from dejarun_nodes.lists.fields import (
    OneOrMany,
    Selector,
    create_value_error,
    list_selectors,
    select_values,
)
from dejarun_nodes.values.paths import remove_path, resolve_path

_MAX_LOGGED_REPEATS = 20


class DedupeConfig(Config):
    by: Annotated[list[str], OneOrMany, FieldOption.DEFERRED] = []
    """The fields, paths or expressions that tell items apart. Default: the whole item."""
    ignore: Annotated[list[str], OneOrMany] = []
    """Without `by`: the fields or paths that are left out of the comparison."""
    keep: Literal["first", "last"] = "first"
    """Which of several equal items is kept. It keeps its position."""
    across_runs: Annotated[Duration, Field(gt=0)] | None = None
    """Also drops an item whose key this node passed within this time, in any run."""


class Dedupe(ListNode[DedupeConfig]):
    """Drops items that repeat another.

    Values are compared exactly: `1` is not `"1"`, and `a` is not `A`. An item in which all of `by`
    is null or empty is never a duplicate.
    """

    config = DedupeConfig
    n8n_failure = "pass"
    example = "by: ={{ $json.email.toLowerCase() }}"

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    async def execute(self, config: DedupeConfig, items: list[Item], step: StepContext) -> Output:
        is_n8n = step.definition.is_n8n
        selectors = list_selectors(step, "by", config.by)
        selected = await select_values(step, selectors)
        for selector, values in zip(selectors, selected.columns, strict=True):
            if is_n8n:
                _check_uniform_type(selector, selected.indexes, values)
            warn_of_mixed_types(step, selector, selected.indexes, values)
        keys: Sequence[Hashable]
        if config.by:
            keys = [
                row if not is_n8n and all(map(is_empty, key)) else key
                for row, key in enumerate(list_equality_keys(selected.columns))
            ]
        else:
            contents = [
                [_remove_fields(item.json, config.ignore), None if is_n8n else item.binary]
                for item in items
            ]
            keys = list(map(get_equality_key, contents))
        direction = -1 if config.keep == "first" else 1  # the entry that is made last wins
        kept = dict(zip(keys[::direction], selected.indexes[::direction], strict=True))
        indexes = sorted(kept.values())
        if config.across_runs is not None:
            rows = {index: row for row, index in enumerate(selected.indexes)}
            values_by_index = {
                index: [column[rows[index]] for column in selected.columns]
                if config.by
                else contents[index]
                for index in indexes
                if not isinstance(keys[rows[index]], int)  # an empty key repeats nothing
            }
            repeated = await _claim_values(step, values_by_index, config.across_runs)
            indexes = [index for index in indexes if index not in repeated]
        return selected.append_failures(
            Output.from_items([items[index] for index in indexes], indexes), step
        )


def _remove_fields(json: Json, names: list[str]) -> Json:
    for name in names:
        json = remove_path(json, resolve_path(json, name))
    return json


def _check_uniform_type(selector: Selector, indexes: Sequence[int], values: list[Json]) -> None:
    """Fail if a value is missing, or if the values other than null differ in type."""
    first_type = next((get_type_name(value) for value in values if value is not None), "")
    for index, value in zip(indexes, values, strict=True):
        if value is UNDEFINED:
            raise create_value_error(selector, index, f"is missing in item {index}.")
        if value is not None and get_type_name(value) != first_type:
            cause = f"is {get_type_name(value)} in item {index}, and {first_type} before it."
            raise create_value_error(selector, index, cause)


async def _claim_values(
    step: StepContext, values_by_index: dict[int, Json], seconds: float
) -> set[int]:
    """Reserve each value across runs for `seconds`, and return the indexes of the duplicates.

    A duplicate is a value for which an earlier reservation is still valid.
    """
    keys = {
        index: sha256(msgspec.json.encode(_normalize_numbers(value), order="sorted")).hexdigest()
        for index, value in values_by_index.items()
    }
    holders = await step.claim_keys(list(keys.values()), seconds)
    repeated = {index: holders[key] for index, key in keys.items() if key in holders}
    for index, run_id in islice(repeated.items(), _MAX_LOGGED_REPEATS):
        step.log(f"Item {index} was dropped: run {run_id[:8]} has passed its key.")
    return set(repeated)


def _normalize_numbers(value: Json) -> Json:
    """Return `value` with whole floats converted to integers, so that `1.0` encodes as `1`."""
    if isinstance(value, dict):
        return {key: _normalize_numbers(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_normalize_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
