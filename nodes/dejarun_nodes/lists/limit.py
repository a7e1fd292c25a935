from __future__ import annotations

from typing import Literal

from pydantic import Field

from dejarun.nodes import Config, Item, ListNode, Output, RawConfig, StepContext


class LimitConfig(Config):
    count: int = Field(ge=0)
    """The most items to keep."""
    keep: Literal["first", "last"] = "first"
    """Which end they are taken from. They stay in their order."""
    skip: int = Field(0, ge=0)
    """How many items to skip at that end first."""


class Limit(ListNode[LimitConfig]):
    """Keeps the first or the last few items."""

    config = LimitConfig
    n8n_failure = "pass"
    example = "count: 10"

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    async def execute(self, config: LimitConfig, items: list[Item], step: StepContext) -> Output:
        direction = 1 if config.keep == "first" else -1
        indexes = range(len(items))[::direction][config.skip :][: config.count][::direction]
        return Output.from_items([items[index] for index in indexes], indexes)
