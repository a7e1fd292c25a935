"""Present values in the editor's variables tree: one-line previews and paged children."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count, islice

from dejarun import Item, Json, NotFound, encode_json, format_path
from dejarun.debug import LazyValue, StackFrame

_PREVIEW_LENGTH = 100
_MAX_STRING_LENGTH = 10_000
_PAGE_SIZE = 1000
"""The maximum number of keys at one level. Editors page lists, but not mappings."""


@dataclass
class VariableContainer:
    """A value whose children the editor can request."""

    value: Json
    expression: str | None = None
    """The expression that evaluates to `value`, for "Add to Watch" and "Copy Value"."""
    variables_of: StackFrame | None = None
    """Set for a Variables scope, the only one that can be changed."""


class VariableRegistry:
    """Assigns variable references, which are valid until execution continues and never reused."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._references = count(1)
        self._containers: dict[int, VariableContainer] = {}

    def clear(self) -> None:
        self._containers.clear()

    def register_container(self, container: VariableContainer) -> int:
        self._containers[reference := next(self._references)] = container
        return reference

    def get_container(self, reference: int) -> VariableContainer:
        if reference not in self._containers:
            raise NotFound("The run has moved on since this value was shown.")
        return self._containers[reference]

    def describe_value(self, value: Json, expression: str | None = None) -> dict[str, Json]:
        if isinstance(value, Item):
            value = {"json": value.json} | ({"binary": value.binary} if value.binary else {})
            preview = self._format_preview(value["json"])
        elif isinstance(value, str):
            preview = encode_json(_truncate_text(self._mask(value), _MAX_STRING_LENGTH)).decode()
        else:
            preview = self._format_preview(value)
        length = value.length if isinstance(value, LazyValue) else None
        length = len(value) if isinstance(value, list) else length
        has_children = isinstance(value, LazyValue | dict | list) and value and length != 0
        description: dict[str, Json] = {"value": preview, "variablesReference": 0}
        if has_children:
            description["variablesReference"] = self.register_container(
                VariableContainer(value, expression)
            )
        return description | ({"indexedVariables": length} if length else {})

    def format_full_value(self, value: Json) -> str:
        return self._mask(encode_json(value).decode())

    async def list_children(
        self, reference: int, child_filter: str | None, start: int, limit: int
    ) -> list[Json]:
        container = self.get_container(reference)
        value = (
            await container.value.load()
            if isinstance(container.value, LazyValue)
            else container.value
        )
        if child_filter == ("named" if isinstance(value, list) else "indexed"):
            return []
        end = start + limit if limit else len(value)
        if isinstance(value, list):
            return [
                self._describe_child(container, *pair)
                for pair in enumerate(value[start:end], start)
            ]
        if len(value) > _PAGE_SIZE and not limit:
            return self._split_into_pages(container, value)
        return [
            self._describe_child(container, *pair) for pair in islice(value.items(), start, end)
        ]

    def _describe_child(self, parent: VariableContainer, key: str | int, value: Json) -> Json:
        expression = key if key in ("$json", "$loop") and not parent.expression else None
        if parent.expression:
            path = format_path((key,))
            expression = f"{parent.expression}{'' if path[0] == '[' else '.'}{path}"
        child = {
            "name": self._mask(str(key)),
            **self.describe_value(value, expression and str(expression)),
        }
        if parent.variables_of is None:
            child["presentationHint"] = {"attributes": ["readOnly"]}
        return child | ({"evaluateName": expression} if expression else {})

    def _split_into_pages(self, container: VariableContainer, value: dict[str, Json]) -> list[Json]:
        pairs = list(value.items())
        return [
            {
                "name": f"[keys {first}..{min(first + _PAGE_SIZE, len(pairs)) - 1}]",
                "value": "",
                "variablesReference": self.register_container(
                    VariableContainer(dict(pairs[first : first + _PAGE_SIZE]), container.expression)
                ),
            }
            for first in range(0, len(pairs), _PAGE_SIZE)
        ]

    def _format_preview(self, value: Json, depth: int = 0) -> str:
        """Format a one-line preview of `value`, reading only the part that is displayed."""
        if isinstance(value, LazyValue):
            return value.summary
        if isinstance(value, Item):
            return self._format_preview(value.json, depth)
        if isinstance(value, str):
            return encode_json(_truncate_text(self._mask(value), _PREVIEW_LENGTH // 2)).decode()
        if not isinstance(value, dict | list) or not value:
            return encode_json(value).decode()
        if depth > 1:
            return "{…}" if isinstance(value, dict) else "[…]"
        if isinstance(value, list):
            elements = _join_truncated(self._format_preview(v, depth + 1) for v in value)
            return f"({len(value):,}) [{elements}]"
        pairs = (
            f"{self._mask(key)}: {self._format_preview(v, depth + 1)}" for key, v in value.items()
        )
        return f"{{{_join_truncated(pairs)}}}"


def _join_truncated(parts: Iterable[str]) -> str:
    preview = ""
    for part in parts:
        if len(preview) > _PREVIEW_LENGTH:
            return f"{preview}, …"
        preview += f", {part}" if preview else part
    return preview


def _truncate_text(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"
