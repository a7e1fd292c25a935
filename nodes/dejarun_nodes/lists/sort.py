from __future__ import annotations

from functools import cmp_to_key
from typing import Literal, Self

from pydantic import model_validator

from dejarun.nodes import UNDEFINED, Config, Item, Json, ListNode, Output, RawConfig, StepContext
from dejarun_nodes.lists.comparison import get_equality_key, list_sort_keys
from dejarun_nodes.lists.fields import (
    Selectors,
    build_missing_field_error,
    list_selectors,
    select_values,
)
from dejarun_nodes.values.coercions import coerce_to_number, is_less

Order = Literal["asc", "desc"]


class SortConfig(Config):
    by: Selectors
    """A field, a path such as `customer.name`, or an expression that gives each item's value. In a
    list, later ones break ties."""
    order: Order | list[Order] = "asc"
    """One for all of `by`, or one for each."""

    @model_validator(mode="after")
    def _validate_order_count(self) -> Self:
        if isinstance(self.order, list) and len(self.order) != len(self.by):
            raise ValueError("`order` needs one entry for each of `by`")
        return self


class Sort(ListNode[SortConfig]):
    """Sorts the items. Those that tie keep their order.

    Text is compared without regard to case or accents, and as numbers if all of it is digits, as
    in a column of a CSV file. Null and empty text come last in either order. Values of mixed
    types are an error. Numerals among other text are ordered by value, before it, with a warning.
    """

    config = SortConfig
    n8n_failure = "pass"
    example = "by: [total, customer.name]\norder: [desc, asc]"

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    async def execute(self, config: SortConfig, items: list[Item], step: StepContext) -> Output:
        selectors = list_selectors(step, "by", config.by)
        orders = config.order if isinstance(config.order, list) else [config.order] * len(selectors)
        selected = await select_values(step, selectors)
        rows = list(range(len(selected.indexes)))
        columns = [*zip(selectors, selected.columns, orders, strict=True)]
        if step.definition.is_n8n:
            for selector, values, _ in columns:
                if values and all(value is UNDEFINED for value in values):
                    raise build_missing_field_error(step, selector, selected.indexes)
            _sort_as_n8n(rows, selected.columns, orders)
        else:
            # The sort is stable, so one pass for each key, the last first, sorts by them all.
            for selector, values, order in reversed(columns):
                keys = list_sort_keys(step, selector, selected.indexes, values)
                empty = [row for row in rows if keys[row] is None]
                rows = [row for row in rows if keys[row] is not None]
                rows.sort(key=keys.__getitem__, reverse=order == "desc")
                rows += empty
        indexes = [selected.indexes[row] for row in rows]
        return selected.append_failures(
            Output.from_items([items[index] for index in indexes], indexes), step
        )


def _sort_as_n8n(rows: list[int], columns: list[list[Json]], orders: list[Order]) -> None:
    """Sort `rows` by lower-cased text, and other pairs as numbers, which is not a total order."""
    columns = [[v.lower() if isinstance(v, str) else v for v in values] for values in columns]

    def compare_rows(left: int, right: int) -> int:
        for values, order in zip(columns, orders, strict=True):
            if get_equality_key(values[left]) != get_equality_key(values[right]):
                pair = values[left], values[right]
                if not (isinstance(pair[0], str) and isinstance(pair[1], str)):
                    pair = coerce_to_number(pair[0]), coerce_to_number(pair[1])
                return -1 if is_less(*pair) == (order == "asc") else 1
        return 0

    rows.sort(key=cmp_to_key(compare_rows))
