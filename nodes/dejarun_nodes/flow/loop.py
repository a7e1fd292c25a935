from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from dejarun.nodes import (
    Config,
    ControlNode,
    FieldOption,
    Item,
    KeyRoles,
    LoopPlan,
    Output,
    RawConfig,
    StepContext,
)


class LoopConfig(Config):
    batch: int = Field(1, ge=1)
    """How many items each iteration gets."""
    each_input: Annotated[bool, FieldOption.STATIC] = False
    """Run the body once for each entry of `from` that has items instead, on those items."""
    times: int | None = Field(None, ge=0)
    """Run the body this many times instead, each time on all the items."""
    while_: Annotated[
        bool | str | None, FieldOption.CONDITION, FieldOption.DEFERRED, FieldOption.AFTER_BODY
    ] = Field(None, alias="while")
    """Run the body on all the items, and again on what `carry` gave for as long as this holds.
    `$json` is the first carried item. With no item to carry, the loop ends."""
    carry: Annotated[str | list[str] | None, FieldOption.STATIC] = None
    """For `while`: the node whose output is tested and fed back. Default: the body's last."""
    max: int = Field(1000, ge=1)
    """For `while`: the loop fails if the condition still holds after this many iterations."""
    collect: Literal["all", "last"] = "all"
    """Whether the loop gives the output of every iteration, or of the last."""
    concurrency: int = Field(1, ge=1, le=1000)
    """How many iterations run at once. The output keeps its order."""
    output: Annotated[str | list[str] | None, FieldOption.STATIC] = None
    """The final nodes of the body whose items the loop outputs, if there are several."""


class Loop(ControlNode[LoopConfig]):
    """Runs its `nodes` for each item or batch, a number of times, or while a condition holds."""

    config = LoopConfig
    example = "batch: 10"
    has_body = True
    key_roles = KeyRoles(body_output="output", body_carry="carry", body_concurrency="concurrency")

    def check_config(self, config: RawConfig) -> Iterator[tuple[tuple[str, ...], str]]:
        modes = [key for key in ("batch", "each_input", "times", "while") if key in config]
        if len(modes) > 1:
            yield (modes[1],), f"A loop takes `{modes[0]}` or `{modes[1]}`, not both."
        for key in ("carry", "max"):
            if key in config and "while" not in config:
                yield (key,), f"`{key}` goes with `while`."
        if "while" in config and config.get("concurrency", 1) != 1:
            yield ("concurrency",), "Each iteration of `while` needs the last, so none can overlap."

    async def execute(self, config: LoopConfig, items: list[Item], step: StepContext) -> Output:
        plan = LoopPlan(
            batch=config.batch,
            sizes=tuple(filter(None, step.input_sizes)) if config.each_input else None,
            times=config.times,
            condition=None if config.while_ is None else "while",
            max_iterations=min(config.max, step.services.limits.iterations),
            concurrency=config.concurrency,
            only_last=config.collect == "last",
        )
        return await step.control.run_loop(plan)
