"""Reads an n8n node's parameters, and tracks which of them a mapping consumed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from dejarun.common.items import KeyPath

T = TypeVar("T")


class NotConvertible(Exception):
    """The node cannot be carried over exactly. The message is the reason, as a clause."""


class ParameterText(str):
    """A string of a node's parameters, which remembers its origin when copied into a config."""

    node_name: str
    path: KeyPath


def is_expression(value: object) -> bool:
    """Return whether n8n evaluates JavaScript in `value`."""
    return isinstance(value, str) and value.startswith("=") and "{{" in value


def format_parameter_path(path: KeyPath) -> str:
    """Return `path` in n8n's notation, such as `assignments.assignments[0].value`."""
    parts = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return "".join(parts).removeprefix(".")


class Parameters:
    """A view of a node's parameters, or of one group in them. Paths are dotted: `options.timeout`.

    Every `get` method consumes its path and everything below it, except for `get_group` and
    `get_groups`, whose results track their own keys.
    """

    def __init__(
        self,
        node_name: str,
        values: dict[str, Any],
        path: KeyPath = (),
        consumed: set[KeyPath] | None = None,
    ) -> None:
        self._node_name = node_name
        self._values = values
        self._path = path
        self._consumed = set() if consumed is None else consumed

    def peek(self, path: str, default: Any = None) -> Any:
        """Return the value at `path` without consuming it."""
        value: Any = self._values
        for key in path.split("."):
            if not isinstance(value, dict) or value.get(key) is None:
                return default
            value = value[key]
        return self._attach_origins(value, self._resolve(path))

    def get(self, path: str, default: Any = None) -> Any:
        """Return the value at `path` verbatim, or `default`, which is n8n's default."""
        self.ignore(path)
        return self.peek(path, default)

    def get_literal(self, path: str, default: Any = None) -> Any:
        """Return a value that is needed at import time. An expression is not convertible."""
        value = self.get(path, default)
        if is_expression(value):
            raise NotConvertible(f"`{self._format(path)}` is an expression")
        return value[1:] if isinstance(value, str) and value.startswith("=") else value

    def get_choice(self, path: str, default: Any, choices: Mapping[Any, T]) -> T:
        """Return the entry of `choices` for the value at `path`. Any other is not convertible."""
        return choices[self.require(path, default, *choices)]

    def require(self, path: str, default: Any, *supported: Any) -> Any:
        """Return the value at `path`, which must be in `supported`, or else equal `default`."""
        value = self.get_literal(path, default)
        if value not in (supported or (default,)):
            raise NotConvertible(f"`{self._format(path)}` is {json.dumps(value)[:60]}")
        return value

    def get_locator(self, path: str, default_mode: str = "id") -> tuple[str, Any]:
        """Return the mode and value of a resource locator, or of a plain value in its position."""
        if not isinstance(self.peek(path), dict):
            return default_mode, self.get(path, "")
        self.ignore(path)
        return self.peek(f"{path}.mode", default_mode), self.peek(f"{path}.value", "")

    def get_group(self, path: str) -> Parameters:
        """Return a view of the object at `path`, which may be absent."""
        return self._create_view(self.peek(path) or {}, self._resolve(path))

    def get_groups(self, path: str) -> list[Parameters]:
        """Return a view of each object in the list at `path`, which may be absent."""
        entries = self.peek(path) or []
        if not isinstance(entries, list):
            return [self.get_group(path)]
        prefix = self._resolve(path)
        return [self._create_view(entry, (*prefix, i)) for i, entry in enumerate(entries)]

    def ignore(self, *paths: str) -> None:
        """Consume `paths`, which have no effect on the node's behaviour."""
        self._consumed.update(self._resolve(path) for path in paths)

    def allow_defaults(self, defaults: Mapping[str, Any]) -> None:
        """Consume each path of `defaults` that has the given value."""
        self.ignore(*(path for path, value in defaults.items() if self.peek(path) == value))

    def list_keys(self) -> list[str]:
        return list(self._values)

    def find_unconsumed_paths(self) -> list[KeyPath]:
        """Return the paths of the values that were not consumed, except for empty ones."""
        return list(self._iterate_unconsumed(self._values, self._path))

    def _iterate_unconsumed(self, value: Any, path: KeyPath) -> Iterator[KeyPath]:
        if path in self._consumed or value is None or value == "":
            return
        if isinstance(value, dict | list):
            for key, child in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._iterate_unconsumed(child, (*path, key))
        else:
            yield path

    def _resolve(self, path: str) -> KeyPath:
        return (*self._path, *path.split("."))

    def _format(self, path: str) -> str:
        return format_parameter_path(self._resolve(path))

    def _create_view(self, values: Any, path: KeyPath) -> Parameters:
        if not isinstance(values, dict):
            raise NotConvertible(f"`{format_parameter_path(path)}` is not an object")
        return Parameters(self._node_name, values, path, self._consumed)

    def _attach_origins(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: self._attach_origins(v, (*path, key)) for key, v in value.items()}
        if isinstance(value, list):
            return [self._attach_origins(v, (*path, index)) for index, v in enumerate(value)]
        if not isinstance(value, str):
            return value
        text = ParameterText(value)
        text.node_name, text.path = self._node_name, path
        return text
