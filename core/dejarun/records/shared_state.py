"""What a step read from, and changed in, the state that runs share.

`StateAccess` is stored by position, so a new field goes at the end, with a default.
"""

from __future__ import annotations

import msgspec
from msgspec import Struct

from dejarun.common.items import Json
from dejarun.records.entries import PayloadRef

GRANTED = ""
"""The value in `StateAccess.claims` of a key that the step itself claimed."""


class NamespaceAccess(Struct, array_like=True):
    """The versions of one state namespace that a step read and wrote.

    Each field references a version: JSON with `values` and the hex reference `previous`.
    """

    base: PayloadRef
    """The stored values when the run first read the namespace."""
    view: PayloadRef
    """What the step saw: `base`, with the run's earlier updates."""
    update: PayloadRef | None = None
    """The version that the step added."""


class StateAccess(Struct, array_like=True):
    """The state namespaces and deduplication keys that one step used; see `Step.state_access`."""

    namespaces: dict[str, NamespaceAccess] = {}
    claims: dict[str, str] = {}
    """For each deduplication key, GRANTED or the id of the run that had claimed it."""
    sequence_number: int = 0
    """Orders the updates of one run, since concurrent steps do not end in the order of ids."""


unpack_state_access = msgspec.msgpack.Decoder(StateAccess).decode


class _Version(Struct):
    previous: str | None
    values: dict[str, Json]


def parse_previous_version(data: bytes) -> PayloadRef | None:
    """Validate the state version `data`, and return the reference of its predecessor."""
    previous = msgspec.json.decode(data, type=_Version).previous
    return bytes.fromhex(previous) if previous else None
