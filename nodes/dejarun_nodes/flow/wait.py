from __future__ import annotations

import time
from collections.abc import Iterator

from pydantic import AwareDatetime, Field

from dejarun.nodes import Config, ControlNode, Duration, Item, Output, RawConfig, StepContext


class WaitConfig(Config):
    seconds: Duration | None = Field(None)
    """How long to wait: a number, or a text such as `250ms`, `5m` or `2h`."""
    until: AwareDatetime | None = None
    """When to continue instead: an ISO date and time with its offset."""


class Wait(ControlNode[WaitConfig]):
    """Waits, then passes its input on. The deadline is recorded, so a restart does not move it."""

    config = WaitConfig
    example = "seconds: 30"

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    def check_config(self, config: RawConfig) -> Iterator[tuple[tuple[str, ...], str]]:
        if not config or {"seconds", "until"} <= config.keys():
            yield (), "A `wait` takes either `seconds` or `until`."

    async def execute(self, config: WaitConfig, items: list[Item], step: StepContext) -> Output:
        until = config.until.timestamp() if config.until else time.time() + (config.seconds or 0)
        await step.control.sleep_until(until)
        return Output.from_items(items)
