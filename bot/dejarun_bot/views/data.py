"""Add values, errors and notes to a private message."""

from collections.abc import Sequence

import msgspec

from dejarun import Failure, Item, Json, encode_json
from dejarun_bot.slack.blocks import Bold, Message, parse_code_spans

_MAX_VALUES = 20
_MAX_BYTES = 50_000  # exceeds the message size limit, so the truncation notice still appears


def format_value(value: Json) -> str:
    if isinstance(value, Item) and not value.binary:
        value = value.json
    return msgspec.json.format(encode_json(value))[:_MAX_BYTES].decode(errors="ignore")


def add_values(message: Message, title: str, values: Sequence[Json]) -> None:
    count = f"{len(values):,}"
    if len(values) > _MAX_VALUES:
        count = f"shortened to the first {_MAX_VALUES} of {count}"
    message.add_line(Bold(title), f" ({count})" if len(values) != 1 else "")
    if values:
        message.add_code_block("\n".join(map(format_value, values[:_MAX_VALUES])))


def add_outputs(message: Message, title: str, outputs: dict[str, list[Item]]) -> None:
    for port, items in outputs.items():
        if items or len(outputs) == 1:
            add_values(message, title if port == "main" else f"{title}, port {port}", items)


def add_error(message: Message, title: str, error: Failure | None) -> None:
    if error:
        location = f" {error.file}, line {error.line}" if error.file and error.line else ""
        message.add_line(Bold(title), location).add_code_block(error.message)


def add_notes(message: Message, notes: Sequence[str]) -> None:
    for note in notes:
        message.add_line(*parse_code_spans(note))
