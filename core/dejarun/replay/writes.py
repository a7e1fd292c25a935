"""Compares the writes of a replay with those of the recorded run."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple, TypedDict

from dejarun.common import addresses
from dejarun.common.items import Json, decode_json
from dejarun.replay.source import Exchange
from dejarun.replay.step import ReplayedRequest
from dejarun.storage.payloads import PayloadBuffer

WriteId = tuple[str, str]


class WriteChangeJson(TypedDict):
    step: str
    change: Literal["added", "removed", "changed"]
    request: Json
    """The draft's request or, for a removed write, the recorded one."""


class WriteChange(NamedTuple):
    step: str
    change: Literal["added", "removed", "changed"]
    request: Json
    """The draft's request or, for a removed write, the recorded one."""
    recorded_request: Json = None
    """For a changed write, the request that the run made."""

    def to_json(self) -> WriteChangeJson:
        return {"step": self.step, "change": self.change, "request": self.request}


async def compare_writes(
    requests: Sequence[ReplayedRequest],
    exchanges: Sequence[Exchange],
    payloads: PayloadBuffer,
    reused_steps: Container[str],
    uncertain_addresses: set[str],
) -> list[WriteChange]:
    """Return the differences between a replay's write `requests` and the recorded `exchanges`.

    A recorded write at one of `uncertain_addresses` is never reported as removed.
    """
    unmatched = {
        exchange.write_id: exchange
        for exchange in exchanges
        if exchange.is_write and exchange.outcome != "failed" and exchange.step not in reused_steps
    }
    new_writes = []
    for write in requests:
        exchange = write.exchange
        if not write.is_write or (exchange and exchange.outcome == "failed" and exchange.error):
            continue
        if exchange is None or unmatched.pop(exchange.write_id, None) is None:
            new_writes.append(write)
    unmatched = {id: exchange for id, exchange in unmatched.items() if exchange.is_current}
    matched_ids = {write.exchange.write_id for write in requests if write.exchange}
    candidates = {
        exchange.write_id: exchange
        for exchange in exchanges
        if exchange.is_write and exchange.is_current and exchange.step not in reused_steps
        if exchange.write_id in unmatched
        or (exchange.outcome == "failed" and exchange.write_id not in matched_ids)
    }
    # A failed write takes part in the pairing, so that later writes keep their positions.
    previous_versions = [
        paired and unmatched.pop(paired.write_id, None)
        for paired in _pair_writes(new_writes, candidates)
    ]
    changes = []
    for write, previous in zip(new_writes, previous_versions, strict=True):
        if previous is None:
            changes.append(WriteChange(write.step, "added", write.request))
        else:
            recorded = await payloads.load_payload(previous.request, decode_json)
            changes.append(WriteChange(write.step, "changed", write.request, recorded))
    for (effect_scope, _), exchange in unmatched.items():
        locations = [
            location
            for address in (exchange.step, effect_scope)
            for location in (address, *addresses.list_ancestors(address))
        ]
        if exchange.outcome == "done" and uncertain_addresses.isdisjoint(locations):
            recorded = await payloads.load_payload(exchange.request, decode_json)
            changes.append(WriteChange(exchange.step, "removed", recorded))
    return changes


def _pair_writes(
    writes: Sequence[ReplayedRequest], unmatched: dict[WriteId, Exchange]
) -> list[Exchange | None]:
    """Pop from `unmatched` and return the recorded version of each of `writes`, or None.

    A write is paired by its `write_id`, or else with another write of the same step.
    """
    pairs = [unmatched.pop(write.write_id, None) for write in writes]
    by_step: dict[str, deque[Exchange]] = {}
    for exchange in unmatched.values():
        by_step.setdefault(exchange.step, deque()).append(exchange)
    for index, write in enumerate(writes):
        if pairs[index] is None and (candidates := by_step.get(write.recorded_step)):
            pairs[index] = unmatched.pop(candidates.popleft().write_id)
    return pairs
