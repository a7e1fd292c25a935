"""Selection of a value from each item by field name, path or expression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from dejarun.common.suggestions import format_suggestion
from dejarun.nodes import UNDEFINED, FieldOption, Json, KeyPath, NodeError, Output, StepContext
from dejarun_nodes.values.paths import get_path_value, parse_path

_SAMPLE_SIZE = 50


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


OneOrMany = BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[str])
Selectors = Annotated[list[str], Field(min_length=1), OneOrMany, FieldOption.DEFERRED]


class Selector(NamedTuple):
    text: str
    at: KeyPath
    """The selector's path in the config."""

    def get_output_name(self, step: StepContext) -> str:
        """Return the field name for the selected value in an output item."""
        if step.definition.is_expression(*self.at):
            return "value"
        if any(self.text in item.json for item in step.items[:_SAMPLE_SIZE]):
            return self.text
        return next(
            (key for key in reversed(parse_path(self.text)) if isinstance(key, str)), "value"
        )


def list_selectors(step: StepContext, key: str, texts: Sequence[str]) -> list[Selector]:
    """Return a Selector for each of `texts`, the value or values of the config `key`."""
    if isinstance(step.definition.config.get(key), list):
        return [Selector(text, (key, index)) for index, text in enumerate(texts)]
    return [Selector(text, (key,)) for text in texts]


class SelectedValues(NamedTuple):
    indexes: Sequence[int]
    """The indexes of the items that have all their values. `on_error` handles the others."""
    columns: list[list[Json]]
    """For each selector, its value for each of `indexes`."""
    failures: dict[int, NodeError]

    def append_failures(self, output: Output, step: StepContext) -> Output:
        for index in sorted(self.failures):
            step.handle_item_error(output, index, self.failures[index])
        return output


async def select_values(
    step: StepContext, selectors: Sequence[Selector], indexes: Sequence[int] | None = None
) -> SelectedValues:
    """Evaluate `selectors` for the input items at `indexes`, by default all.

    A field missing in some items is null there, with a warning. One missing in all is an error.
    Under `expressions: n8n` a missing field is `UNDEFINED`, and one missing in all is a warning.
    """
    indexes = range(len(step.items)) if indexes is None else indexes
    columns, failures = [], dict[int, NodeError]()
    for selector in selectors:
        if not indexes or not step.definition.is_expression(*selector.at):
            columns.append(_get_field_values(step, selector, indexes))
            continue
        values = await step.evaluate_for_items(*selector.at, items=indexes)
        for index, value in zip(indexes, values, strict=True):
            if isinstance(value, NodeError):
                value.item = index
                if not step.is_error_handled(value):
                    raise value
                failures.setdefault(index, value)
        _reject_constant_field_name(step, selector, indexes, values)
        columns.append(values)
    if failures:
        rows = [row for row, index in enumerate(indexes) if index not in failures]
        indexes = [indexes[row] for row in rows]
        columns = [[column[row] for row in rows] for column in columns]
    return SelectedValues(indexes, columns, failures)


def create_value_error(selector: Selector, index: int, cause: str) -> NodeError:
    message = f"`{selector.text}` {cause}"
    error = NodeError(message, kind="bad-value", field=selector.at, retryable=False)
    error.item = index
    return error


def _get_field_values(step: StepContext, selector: Selector, indexes: Sequence[int]) -> list[Json]:
    items, text, path = step.items, selector.text, parse_path(selector.text)
    # A key that matches literally, including dots, takes precedence over a path.
    values = [items[index].json.get(text, UNDEFINED) for index in indexes]
    missing_rows = [row for row, value in enumerate(values) if value is UNDEFINED]
    if missing_rows and path != (text,):
        for row in missing_rows:
            values[row] = get_path_value(items[indexes[row]].json, path)
        missing_rows = [row for row in missing_rows if values[row] is UNDEFINED]
    if not missing_rows:
        return values
    line = step.definition.get_line_number(selector.at)
    if len(missing_rows) == len(values):
        error = build_missing_field_error(step, selector, indexes)
        if not step.definition.is_n8n:
            raise error
        step.warn(f"Line {line}: {error.message}")
    if step.definition.is_n8n:
        return values
    step.warn(
        f"Line {line}: `{text}` is missing in {len(missing_rows):,} of "
        f"{len(values):,} items, first in item {indexes[missing_rows[0]]}. It counts as null there."
    )
    return [None if value is UNDEFINED else value for value in values]


def build_missing_field_error(
    step: StepContext, selector: Selector, indexes: Sequence[int]
) -> NodeError:
    path = parse_path(selector.text)
    sample = [step.items[index].json for index in indexes[:_SAMPLE_SIZE]]
    candidates = {
        ".".join(map(str, (*path[:depth], key, *path[depth + 1 :]))): None
        for depth in range(len(path))
        for json in sample
        if isinstance(parent := get_path_value(json, path[:depth]), dict)
        for key in parent
    }
    candidates.pop(".".join(map(str, path)), None)
    where = "every input item" if len(indexes) == len(step.items) else "every item of one input"
    message = (
        f"`{selector.text}` is missing in {where}{format_suggestion(selector.text, candidates)}"
    )
    summary = "a field is missing"
    return NodeError(
        message, kind="missing-field", summary=summary, field=selector.at, retryable=False
    )


def _reject_constant_field_name(
    step: StepContext, selector: Selector, indexes: Sequence[int], values: list[Json]
) -> None:
    """Reject a constant expression that returns a field's name, as `={{ $vars.column }}` does."""
    first = values[0]
    is_name = isinstance(first, str) and first in step.items[indexes[0]].json
    if (
        is_name
        and not step.definition.reads_current_item(selector.at)
        and len(set(map(str, values))) == 1
    ):
        cause = (
            f"gives the name `{first}`, but an expression here must give the value itself: "
            "write `$json[...]` around it."
        )
        raise create_value_error(selector, indexes[0], cause)
