"""Step addresses: `publish`, `each/3/publish`, and `notify/send` inside a called workflow."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

__all__ = [
    "EXTRA_RUNS",
    "get_block_prefix",
    "get_parent",
    "list_ancestors",
    "list_iterations",
    "list_visible_prefixes",
    "strip_iterations",
]

EXTRA_RUNS = "extra.runs"
"""In a run of another system: the block of the steps that have no other address, such as the
second run of a node. It is no valid node id."""


def get_parent(address: str) -> str:
    """Return the address of the iteration, loop or call that contains `address`, or ""."""
    return address.rpartition("/")[0]


def get_block_prefix(address: str) -> str:
    """Return the prefix that `address` shares with its sibling steps, including the last `/`."""
    return address[: address.rfind("/") + 1]


def list_ancestors(address: str) -> list[str]:
    """Return the addresses of all steps that contain `address`, outermost first."""
    parts = address.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


def list_iterations(address: str) -> list[int]:
    """Return the iteration index of each loop that contains `address`, outermost first."""
    return [int(part) for part in address.split("/") if part.isdecimal()]


def strip_iterations(address: str) -> str:
    """Remove the iteration indexes from `address`: `each/3/publish` becomes `each/publish`."""
    return "/".join(part for part in address.split("/") if not part.isdecimal())


@lru_cache(maxsize=64)
def list_visible_prefixes(prefix: str) -> Sequence[str]:
    """Return `prefix` and those of its enclosing blocks in the same file, innermost first."""
    prefixes = [prefix]
    parts = prefix.split("/")[:-1]
    while parts and parts[-1].isdecimal():
        del parts[-2:]
        prefixes.append("".join(f"{part}/" for part in parts))
    return prefixes
