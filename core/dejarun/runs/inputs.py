"""Converts and validates the input items and variables of a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import msgspec

from dejarun.common.errors import UsageError
from dejarun.common.garbage_collection import pause_collections
from dejarun.common.items import Item, Json, decode_items, decode_json, encode_json
from dejarun.common.suggestions import format_suggestion

if TYPE_CHECKING:
    from dejarun.engine.services import Services
    from dejarun.workflow.model import Workflow

Input: TypeAlias = Mapping[str, Json] | Sequence[Mapping[str, Json] | Item]


class RawVariable(str):
    """A variable's value as the user typed it, before parsing.

    It is parsed as JSON, unless it is invalid JSON or the variable's default is a string.
    """

    __slots__ = ()


class InputItems(list[Item]):
    """A list of input items for a run or re-run, with the bytes of their attachments."""

    attached: Sequence[bytes] = ()
    """The content of the items' attachments, which the consumer of the items must store."""


def get_attachments(items: list[Item] | None) -> Sequence[bytes]:
    return items.attached if isinstance(items, InputItems) else ()


@pause_collections()
def convert_input_items(raw_input: Input, services: Services) -> list[Item]:
    """Return `raw_input` as a deep copy with only JSON types, and with secrets masked."""
    values = [raw_input] if isinstance(raw_input, Mapping) else raw_input
    if len(values) > (max_items := services.limits.items):
        raise UsageError(
            f"The input has {len(values):,} items; the limit is {max_items:,} (`limits.items`)."
        )
    for index, value in enumerate(values):
        if not isinstance(value, Mapping | Item):
            raise UsageError(f"Item {index} of the input is not an object.")
    items = [value if isinstance(value, Item) else Item(dict(value)) for value in values]
    attached = []
    for index, item in enumerate(items):
        for name, value in (item.binary or {}).items():
            from dejarun.nodes.binary import Attachment, prepare_attachment  # imports pydantic

            if isinstance(value, Attachment):
                entry, data = prepare_attachment(value, services.secrets)
                items[index] = Item(item.json, {**(items[index].binary or {}), name: entry})
                attached.append(data)
    copied = _copy_as_json(items, "The input", decode_items)
    masked = services.secrets.mask_json(copied)
    result = InputItems(copied if masked is copied else msgspec.convert(masked, list[Item]))
    result.attached = attached
    return result


def parse_variables(pairs: Sequence[str]) -> dict[str, Json]:
    """Parse `pairs`, each in the form `NAME=VALUE`."""
    for pair in pairs:
        if "=" not in pair[1:]:
            raise UsageError(f"Write a variable as NAME=VALUE, not `{pair}`.")
    return {name: RawVariable(value) for name, _, value in (pair.partition("=") for pair in pairs)}


def convert_variables(workflow: Workflow, variables: Mapping[str, Json]) -> dict[str, Json]:
    known = workflow.variable_names
    values = {}
    for name, value in variables.items():
        if known is not None and name not in known:
            suggestion = format_suggestion(name, known)
            raise UsageError(f"{workflow.source.name} has no variable `{name}`{suggestion}")
        if isinstance(value, RawVariable):
            value = (
                str(value)
                if isinstance(workflow.variables.get(name), str)
                else _parse_json_or_text(value)
            )
        values[name] = _copy_as_json(value, f"The variable `{name}`")
    return values


def _parse_json_or_text(text: str) -> Json:
    try:
        return decode_json(str(text))
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return str(text)


def _copy_as_json(
    value: object, subject: str, decode: Callable[[bytes], Json] = decode_json
) -> Json:
    try:
        return decode(encode_json(value))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"{subject} cannot be written as JSON: {error}.") from None
