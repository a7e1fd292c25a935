"""Build Block Kit messages that keep user text literal and stay within Slack's size limits.

Prose and data are `rich_text` elements, which Slack does not parse: mrkdwn has no escape for
backticks, `*` or `_`, so it is never used.
"""

import html
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

Block = dict[str, Any]

MAX_OPTIONS = 50  # Slack allows 100, but that many can exceed the message size limit
MAX_INPUT = 3000
MAX_BLOCK_ID = 255
_MAX_BLOCKS = 50
_MAX_LABEL = 75
_MAX_TITLE = 24
_MAX_SPAN = 700
_MAX_SUMMARY = 300
# Slack answers `msg_blocks_too_long` at about 13,000 characters. It does not say how it counts,
# so we count the bytes of the JSON, which is never less.
_MAX_BYTES = 12_000
_MIN_CODE_BYTES = 600
_TRUNCATION_NOTICE = "Shortened to fit in Slack."


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Bold:
    text: str


@dataclass(frozen=True)
class UserMention:
    id: str


Span = str | Code | Bold | UserMention


@dataclass(frozen=True)
class Button:
    label: str
    action: str
    value: str
    style: Literal["primary", "danger"] | None = None


def truncate_text(text: str, limit: int) -> str:
    """Truncate `text` to `limit` UTF-16 code units, ending in "…" if it was longer."""
    units = text[: limit + 1].encode("utf-16-le", "replace")
    if len(units) <= 2 * limit:
        return units.decode("utf-16-le")
    return units[: 2 * limit - 2].decode("utf-16-le", "ignore") + "…"


def parse_code_spans(text: str) -> list[Span]:
    """Split `text` into spans, styling backtick-quoted parts as code. Not for user data."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return [text]
    return [Code(part) if index % 2 else part for index, part in enumerate(parts)]


def create_plain_text(text: str, limit: int = _MAX_LABEL) -> Block:
    return {"type": "plain_text", "text": truncate_text(text, limit) or " ", "emoji": False}


def _measure_json_bytes(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _build_rich_text(element_type: str, elements: list[Block]) -> Block:
    return {"type": "rich_text", "elements": [{"type": element_type, "elements": elements}]}


def _build_code_block(text: str) -> Block:
    return _build_rich_text("rich_text_preformatted", [{"type": "text", "text": text or " "}])


def _truncate_code(text: str, byte_budget: int) -> str:
    limit = byte_budget
    while (
        size := _measure_json_bytes(_build_code_block(display_text := truncate_text(text, limit)))
    ) > byte_budget and limit > 1:
        limit = max(1, min(limit, len(text)) * byte_budget // size - 1)
    return display_text


class Message:
    """A Block Kit message or modal body.

    If it exceeds Slack's size limits, its text is truncated with a notice. Its controls are kept.
    """

    def __init__(self, summary: str, *, full_output_command: str = "") -> None:
        """Create a message with `summary` as its notification text.

        `full_output_command` is the command that the truncation notice suggests.
        """
        self._summary = summary
        self._full_output_command = full_output_command
        self._parts: list[Block | str] = []
        self._has_truncated_span = False

    @classmethod
    def from_spans(cls, *spans: Span) -> Self:
        texts = (
            s if isinstance(s, str) else "Someone" if isinstance(s, UserMention) else s.text
            for s in spans
        )
        return cls("".join(texts)).add_line(*spans)

    def add_line(self, *spans: Span) -> Self:
        if elements := [element for span in spans if (element := self._build_element(span))]:
            self._parts.append(_build_rich_text("rich_text_section", elements))
        return self

    def add_code_block(self, text: str) -> Self:
        self._parts.append(text)
        return self

    def add_buttons(self, buttons: Iterable[Button]) -> Self:
        elements = [
            {
                "type": "button",
                "text": create_plain_text(b.label),
                "action_id": b.action,
                "value": b.value,
            }
            | ({"style": b.style} if b.style else {})
            for b in buttons
        ]
        if elements:
            self._parts.append({"type": "actions", "elements": elements})
        return self

    def add_menu(
        self, prompt: str, action: str, context: str, options: Sequence[tuple[str, str]]
    ) -> Self:
        """Add a select menu of (label, value) `options`. Slack returns `context` on selection."""
        select = {
            "type": "static_select",
            "action_id": action,
            "placeholder": create_plain_text(prompt),
            "options": [
                {"text": create_plain_text(label), "value": value} for label, value in options
            ],
        }
        self._parts.append({"type": "actions", "block_id": context, "elements": [select]})
        return self

    def add_text_field(self, name: str, label: str, value: str, hint: str) -> Self:
        element = {
            "type": "plain_text_input",
            "action_id": name,
            "multiline": True,
            "max_length": MAX_INPUT,
        } | ({"initial_value": value} if value else {})
        self._parts.append(
            {
                "type": "input",
                "block_id": name,
                "label": create_plain_text(label),
                "hint": create_plain_text(hint, _MAX_SUMMARY),
                "element": element,
            }
        )
        return self

    @property
    def is_within_limits(self) -> bool:
        return not self._fit_blocks()[1]

    def to_payload(self) -> Block:
        # Slack parses `<...>` in the notification text even with mrkdwn off.
        text = html.escape(truncate_text(self._summary, _MAX_SUMMARY), quote=False)
        return {"text": text or "dejarun", "blocks": self._build_blocks()}

    def to_modal(
        self, title: str, *, callback: str = "", submit: str = "", state: str = ""
    ) -> Block:
        view = {
            "type": "modal",
            "title": create_plain_text(title, _MAX_TITLE),
            "close": create_plain_text("Close"),
            "callback_id": callback,
            "private_metadata": state,
            "blocks": self._build_blocks(),
        }
        return view | ({"submit": create_plain_text(submit, _MAX_TITLE)} if submit else {})

    def _build_element(self, span: Span) -> Block | None:
        if isinstance(span, UserMention):
            return {"type": "user", "user_id": span.id}
        text = span if isinstance(span, str) else span.text
        if not text:
            return None
        display_text = truncate_text(text, _MAX_SPAN)
        self._has_truncated_span |= display_text != text
        element: Block = {"type": "text", "text": display_text}
        if not isinstance(span, str):
            element["style"] = {"code" if isinstance(span, Code) else "bold": True}
        return element

    def _build_truncation_notice(self) -> Block:
        elements: list[Block] = [
            {"type": "text", "text": _TRUNCATION_NOTICE, "style": {"italic": True}}
        ]
        if self._full_output_command:
            elements.append({"type": "text", "text": " For all of it: "})
            elements.append(
                {
                    "type": "text",
                    "text": truncate_text(self._full_output_command, _MAX_SUMMARY),
                    "style": {"code": True},
                }
            )
        return _build_rich_text("rich_text_section", elements)

    def _build_blocks(self) -> list[Block]:
        blocks, is_truncated = self._fit_blocks()
        return [*blocks, self._build_truncation_notice()] if is_truncated else blocks

    def _fit_blocks(self) -> tuple[list[Block], bool]:
        """Return the blocks within the size limits, and whether any content was truncated."""
        blocks: dict[int, Block] = {
            index: part
            for index, part in enumerate(self._parts)
            if isinstance(part, dict) and part["type"] != "rich_text"
        }
        byte_budget = _MAX_BYTES - _measure_json_bytes(
            [*blocks.values(), self._build_truncation_notice()]
        )
        code_texts: dict[int, str] = {}
        for index, part in enumerate(self._parts):
            if index in blocks:
                continue
            required_bytes = (
                _MIN_CODE_BYTES if isinstance(part, str) else _measure_json_bytes(part) + 2
            )
            if required_bytes > byte_budget or len(blocks) + len(code_texts) == _MAX_BLOCKS - 1:
                break
            byte_budget -= required_bytes
            if isinstance(part, str):
                code_texts[index] = part
            else:
                blocks[index] = part
        is_truncated = self._has_truncated_span or len(blocks) + len(code_texts) < len(self._parts)
        byte_budget += _MIN_CODE_BYTES * len(code_texts)
        # Shortest first, so that the unused budget of a short block goes to the longer ones.
        for fitted_count, (index, text) in enumerate(
            sorted(code_texts.items(), key=lambda code: len(code[1]))
        ):
            display_text = _truncate_code(text, byte_budget // (len(code_texts) - fitted_count) - 2)
            is_truncated |= display_text != text
            blocks[index] = _build_code_block(display_text)
            byte_budget -= _measure_json_bytes(blocks[index]) + 2
        return [blocks[index] for index in sorted(blocks)], is_truncated
