"""Pairs the answers of live model calls with those of the recorded run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

from dejarun.common.items import Json, decode_json
from dejarun.common.text_formatting import format_count
from dejarun.records.usage import ModelAnswer, Usage
from dejarun.replay.source import Exchange
from dejarun.storage.payloads import PayloadBuffer


class AnswerComparisonJson(TypedDict):
    step: str
    item: int
    old: ModelAnswer | None
    """The recorded answer."""
    new: ModelAnswer | None
    """The live answer."""
    error: str | None


class LiveCallEstimateJson(TypedDict):
    calls: int
    """The number of model calls that the replay would make."""
    runs: int
    recorded_usage: Usage | None


class AnswerComparison(NamedTuple):
    step: str
    item: int
    old: ModelAnswer | None
    """None if the run has no answer for the item."""
    new: ModelAnswer | None
    """None if the call failed."""
    error: str | None = None

    def to_json(self) -> AnswerComparisonJson:
        return {
            "step": self.step,
            "item": self.item,
            "old": self.old,
            "new": self.new,
            "error": self.error,
        }


class LiveCallEstimate(NamedTuple):
    """The model calls that a live replay would make if each gave its recorded answer."""

    call_count: int
    run_count: int
    recorded_usage: Usage | None
    """The usage of the corresponding recorded calls."""

    @property
    def description(self) -> str:
        calls, runs = (
            format_count(self.call_count, "model call"),
            format_count(self.run_count, "run"),
        )
        usage = self.recorded_usage
        recorded = f" The recorded calls used {usage.format_tokens()}." if usage else ""
        return f"This replay makes {calls} for {runs}.{recorded}"

    def to_json(self) -> LiveCallEstimateJson:
        return {
            "calls": self.call_count,
            "runs": self.run_count,
            "recorded_usage": self.recorded_usage,
        }


def sort_answers(
    answers: Sequence[AnswerComparison], addresses: Iterable[str]
) -> list[AnswerComparison]:
    """Return the last try of each item, in the order of `addresses` and then of the items."""
    latest = {(answer.step, answer.item): answer for answer in answers}
    ranks = {address: rank for rank, address in enumerate(addresses)} if answers else {}
    return sorted(latest.values(), key=lambda each: (ranks.get(each.step, len(ranks)), each.item))


def index_read_responses(exchanges: Sequence[Exchange]) -> dict[tuple[str, int], bytes]:
    """Return the last response that each item of the current steps read, by address and index."""
    return {
        (exchange.step, exchange.item): exchange.response
        for exchange in exchanges
        if exchange.is_current and exchange.response and not exchange.is_write
    }


async def load_response(payloads: PayloadBuffer, ref: bytes | None) -> Json:
    return await payloads.load_payload(ref, decode_json) if ref else None
