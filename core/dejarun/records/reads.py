"""Recorded reads. They are stored by position, so a new field goes at the end, with a default."""

from __future__ import annotations

from typing import NamedTuple

import msgspec
from msgspec import Struct

from dejarun.common.errors import NodeError
from dejarun.common.items import Json
from dejarun.records.entries import PayloadRef


class ReadError(Struct, array_like=True, frozen=True):
    """The masked `NodeError` of a failed read. `details` has the response, if there was one."""

    message: str
    kind: str
    summary: str
    field: tuple[str | int, ...]
    details: Json
    retryable: bool
    retry_after: float | None

    def to_node_error(self) -> NodeError:
        return NodeError(**msgspec.structs.asdict(self))


class RecordedRead(Struct, array_like=True, frozen=True, gc=False):
    """One request that a step made for one item, and its outcome."""

    step_id: int
    item: int
    item_key: str
    """Identifies the item by node type, content and occurrence, independently of its index."""
    request: PayloadRef
    response: PayloadRef | None
    """None if the read failed, or if a node type returned a value that is not JSON."""
    error: ReadError | None = None
    warnings: tuple[str, ...] = ()
    """The step warnings that were raised during the request."""
    is_reused: bool = False
    """True if the response came from an earlier execution of the step, and nothing was sent."""


class ReadBatch(Struct, array_like=True, frozen=True):
    """A group of a step's recorded reads, stored as one payload that links to the previous group.

    `Step.reads` references the newest batch.
    """

    previous: PayloadRef | None
    reads: list[RecordedRead]
    finished_items: dict[str, list[int]]
    """By item key, the reads that a resume may reuse, as indexes into the whole list."""


class RerunReadKey(NamedTuple):
    run: str
    effect_scope: str
    item_key: str
    request: PayloadRef


class RerunRead(NamedTuple):
    """The latest response that a re-run got to a model call, kept for a resume to reuse."""

    key: RerunReadKey
    step: str
    item: int
    response: PayloadRef


unpack_read_batch = msgspec.msgpack.Decoder(ReadBatch).decode
