"""The values that a node type returns to the engine."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import msgspec

from dejarun.common.items import Item, Json

Parents: TypeAlias = int | list[int] | None
"""The indexes of the input items from which an output item derives, or None if unknown."""


class Effects(StrEnum):
    """A node's effect on external systems, in increasing order of strictness."""

    PURE = "pure"
    READS = "reads"
    UNDECLARED = "undeclared"
    WRITES = "writes"

    def get_stricter(self, other: Effects) -> Effects:
        return max(self, other, key=_STRICTNESS.index)


_STRICTNESS = list(Effects)


class Routed(msgspec.Struct, frozen=True, gc=False):
    """An output item for a named port."""

    port: str
    item: Item


class Output:
    """A node's output items by port, each with its parents."""

    __slots__ = ("encoded_ports", "ports")

    def __init__(self) -> None:
        self.ports: dict[str, tuple[list[Item], list[Parents]]] = {}
        self.encoded_ports: dict[str, bytes] = {}
        """The items of each port as JSON. The engine sets it after the node has returned."""

    @classmethod
    def from_items(cls, items: list[Item], parents: Iterable[Parents] | None = None) -> Output:
        """Put `items` on the port `main`. Without `parents`, item i derives from input item i."""
        output = cls()
        output.ports["main"] = items, list(range(len(items)) if parents is None else parents)
        return output

    def add(self, item: Item, parents: Parents, port: str = "main") -> None:
        entry = self.ports.get(port) or self.ports.setdefault(port, ([], []))
        entry[0].append(item)
        entry[1].append(parents)


class Batch(NamedTuple):
    """One prepared write of a `BatchNode`."""

    request: Json
    """A description of the write, for the ledger and the confirmation prompt."""
    perform: Callable[[], Awaitable[bool | None]]
    """Performs the write. If it returns False, the batch's items are left out of the output."""
