from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Iterator, Sequence
from decimal import Context, Decimal, localcontext
from functools import reduce
from operator import add
from typing import Annotated, Any, Literal

from pydantic import Field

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
from dejarun_nodes.lists.comparison import (
    get_equality_key,
    get_type_name,
    is_empty,
    list_equality_keys,
    list_sort_keys,
    warn_of_mixed_types,
)
from dejarun_nodes.lists.fields import Selector, create_value_error, list_selectors, select_values
from dejarun_nodes.values.coercions import coerce_to_string, is_less, is_number, normalize_number
from dejarun_nodes.values.conversions import convert_value

_EXACT = Context(prec=1000)
_MAX_EXACT_FLOAT = 2**53
_MEASURE_OPTIONS = {"separator", "include_empty"}
_NUMERIC_OPERATIONS = ("sum", "average", "min", "max")

Compute = Callable[[list[int]], Json]
"""Computes a measure from those rows of a group that have a value."""


class Measure(Config):
    count: str | None = None
    """How many items have a value here."""
    count_unique: str | None = None
    """How many different values there are."""
    sum: str | None = None
    """Their sum, in decimal arithmetic: 0.1 and 0.2 make 0.3."""
    average: str | None = None
    """Their mean."""
    min: str | None = None
    """The value that `sort` would put first."""
    max: str | None = None
    """The value that `sort` would put last."""
    first: str | None = None
    """The first value."""
    last: str | None = None
    """The last value."""
    list: str | None = None
    """The values, as a list."""
    join: str | None = None
    """The values, as one text."""
    separator: str = ", "
    """What `join` puts between them."""
    include_empty: bool = False
    """Whether `count`, `count_unique`, `list` and `join` include null and empty text."""

    @property
    def operations(self) -> builtins.list[tuple[str, str]]:
        return [
            (name, text) for name, text in self if text is not None and name not in _MEASURE_OPTIONS
        ]


class SummarizeConfig(Config):
    by: Annotated[str | list[str] | dict[str, str], FieldOption.DEFERRED] = []
    """The fields or paths to group by. A mapping names each, and may hold expressions. Default:
    all items are one group."""
    fields: Annotated[dict[str, Measure | Literal["count"]], FieldOption.DEFERRED] = Field(
        {"count": "count"}
    )
    """The fields to compute. Each is `count`, the number of items, or one of the keys below with a
    field, a path or an expression."""
    skip_empty_keys: bool = False
    """Leave out each item for which a value of `by` is null, `false` or empty text."""
    text_keys: bool = False
    """Convert the values of `by` to text, so that `1` and `"1"` are one group."""
    nest: bool = False
    """Give a single item, with a level of objects for each of `by`, keyed by its values."""


class Summarize(ListNode[SummarizeConfig]):
    """Groups the items, and gives one item of counts, sums and the like for each group.

    Groups come in the order of their first items. Null and empty text are left out of every
    measure. `sum` and `average` take numbers only, so give `file.read` the `types` of a CSV file.
    `1` and `"1"` are different groups, so mixed types in `by` or `count_unique` give a warning.
    """

    config = SummarizeConfig
    n8n_failure = "pass"
    example = "by: region\nfields:\n  orders: count\n  revenue: {sum: total}"

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        fields = config.get("fields")
        for name, measure in fields.items() if isinstance(fields, dict) else ():
            if isinstance(measure, dict) and len(measure.keys() - _MEASURE_OPTIONS) != 1:
                yield ("fields", name), f"`{name}` needs one measure, such as `sum: total`."

    async def execute(
        self, config: SummarizeConfig, items: list[Item], step: StepContext
    ) -> Output:
        groupers = _build_group_selectors(config, step)
        measures = {name: m for name, m in config.fields.items() if isinstance(m, Measure)}
        measured = [
            Selector(text, ("fields", name, operation))
            for name, measure in measures.items()
            for operation, text in measure.operations[:1]
        ]
        selected = await select_values(step, [*groupers.values(), *measured])
        indexes, keys = selected.indexes, selected.columns[: len(groupers)]
        for selector, values in zip(groupers.values(), keys, strict=True):
            warn_of_mixed_types(step, selector, indexes, values)
        is_n8n = step.definition.is_n8n
        if config.text_keys or config.nest or is_n8n:
            keys = [[_convert_key(value, config) for value in values] for values in keys]
        groups: dict[Hashable, list[int]] = {} if groupers else {(): list(range(len(indexes)))}
        for row, key in enumerate(list_equality_keys(keys)):
            if not config.skip_empty_keys or not any(_is_empty_key(v[row]) for v in keys):
                groups.setdefault(key, []).append(row)
        if is_n8n:
            groups = _order_by_key_prefixes(groups)
        results = {
            name: [values[rows[0]] for rows in groups.values()]
            for name, values in zip(groupers, keys, strict=True)
        }
        results |= {name: [len(rows) for rows in groups.values()] for name in config.fields}
        for selector, values in zip(measured, selected.columns[len(groupers) :], strict=True):
            name = str(selector.at[1])
            separator = measures[name].separator
            if step.definition.is_expression("fields", name, "separator"):
                separator = convert_to_text(await step.evaluate_field("fields", name, "separator"))
            compute = _build_aggregator(selector, indexes, values, separator, step)
            include_empty = (
                measures[name].include_empty and selector.at[2] not in _NUMERIC_OPERATIONS
            )
            filled = [include_empty or not is_empty(value) for value in values]
            results[name] = [compute([r for r in rows if filled[r]]) for rows in groups.values()]
        jsons = [
            {name: values[i] for name, values in results.items() if values[i] is not UNDEFINED}
            for i in range(len(groups))
        ]
        output = Output()
        if config.nest and groupers:
            output.add(Item(_nest_groups(jsons, list(groupers))), list(indexes))
        else:
            for json, rows in zip(jsons, groups.values(), strict=True):
                output.add(Item(json), [indexes[row] for row in rows])
        return selected.append_failures(output, step)


def _convert_key(value: Json, config: SummarizeConfig) -> Json:
    is_converted = config.text_keys or isinstance(value, dict | list)
    return convert_value(value, "string") if is_converted else value


def _is_empty_key(value: Json) -> bool:
    return value is False or is_empty(value)


def _order_by_key_prefixes(groups: dict[Any, list[int]]) -> dict[Hashable, list[int]]:
    """Order `groups` so that those whose keys share a prefix are adjacent."""
    ranks: dict[Hashable, int] = {}
    sort_keys = {
        key: [ranks.setdefault(key[: depth + 1], len(ranks)) for depth in range(len(key))]
        for key in groups
    }
    return {key: groups[key] for key in sorted(groups, key=sort_keys.__getitem__)}


def _nest_groups(jsons: list[dict[str, Json]], key_names: list[str]) -> dict[str, Json]:
    root: dict[str, Json] = {}
    for json in jsons:
        level = root
        for name in key_names:
            level = level.setdefault(coerce_to_string(json.pop(name, UNDEFINED)), {})
        level.update(json)
    return root


def _build_group_selectors(config: SummarizeConfig, step: StepContext) -> dict[str, Selector]:
    if isinstance(config.by, dict):
        named = [(name, Selector(text, ("by", name))) for name, text in config.by.items()]
    else:
        texts = [config.by] if isinstance(config.by, str) else config.by
        named = [
            (selector.get_output_name(step), selector)
            for selector in list_selectors(step, "by", texts)
        ]
    used_names = set(config.fields)
    for name, selector in named:
        if name in used_names:
            message = f"Two output fields would be called `{name}`. Write `by` as a mapping."
            raise NodeError(message, kind="bad-config", field=selector.at, retryable=False)
        used_names.add(name)
    return dict(named)


def _build_aggregator(
    selector: Selector,
    indexes: Sequence[int],
    values: list[Json],
    separator: str,
    step: StepContext,
) -> Compute:
    if step.definition.is_n8n and selector.at[2] in (*_NUMERIC_OPERATIONS, "join"):
        return lambda rows: _aggregate_as_n8n(selector.at[2], [values[r] for r in rows], separator)
    match operation := selector.at[2]:
        case "count":
            return len
        case "count_unique":
            if step.definition.is_n8n:  # JavaScript's Set compares objects by identity
                values = [(i,) if isinstance(v, dict | list) else v for i, v in enumerate(values)]
            warn_of_mixed_types(step, selector, indexes, values)
            return lambda rows: len({get_equality_key(values[row]) for row in rows})
        case "list":
            return lambda rows: [None if values[row] is UNDEFINED else values[row] for row in rows]
        case "join":
            return lambda rows: separator.join([convert_to_text(values[row]) for row in rows])
        case "first" | "last":
            end = 0 if operation == "first" else -1
            return lambda rows: values[rows[end]] if rows else None
        case "min" | "max":
            key = list_sort_keys(step, selector, indexes, values).__getitem__
            choose = min if operation == "min" else max
            return lambda rows: values[choose(rows, key=key)] if rows else None
    numbers = _convert_to_exact_numbers(selector, indexes, values)

    def compute_total(rows: list[int]) -> Json:
        if operation == "average" and not rows:
            return None
        with localcontext(_EXACT):
            exact = Decimal(sum([numbers[row] for row in rows]))
            exact /= len(rows) if operation == "average" else 1
            if exact == exact.to_integral_value():
                return int(exact)
        if abs(exact) > _MAX_EXACT_FLOAT:
            line = step.definition.get_line_number(selector.at)
            step.warn(f"Line {line}: the {operation} was rounded to fit.")
            return round(exact)
        return float(exact)

    return compute_total


def _aggregate_as_n8n(operation: str | int, values: list[Json], separator: str) -> Json:
    """Aggregate in floating point and by JavaScript's `<`. A sum skips values of other types."""
    if operation == "join":
        return separator.join(convert_value(value, "string") for value in values)
    if operation in ("min", "max"):
        extreme = values[0] if values else None
        for value in values:
            if is_less(value, extreme) if operation == "min" else is_less(extreme, value):
                extreme = value
        return extreme
    numbers = list(filter(is_number, values))
    total = reduce(add, numbers, 0)  # `sum` compensates for rounding from Python 3.12 on
    if operation == "sum":
        return normalize_number(total)
    return normalize_number(total / len(numbers)) if numbers else None


def _convert_to_exact_numbers(
    selector: Selector, indexes: Sequence[int], values: list[Json]
) -> list[Json]:
    for index, value in zip(indexes, values, strict=True):
        if type(value) not in (int, float) and not is_empty(value):
            cause = (
                f"is {get_type_name(value)} in item {index},"
                f" not a number. Convert it with `types` in "
                "`file.read`, or with `={{ Number($json.field) }}`."
            )
            raise create_value_error(selector, index, cause)
    return [Decimal(repr(value)) if type(value) is float else value for value in values]
