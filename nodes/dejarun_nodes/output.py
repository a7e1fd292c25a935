"""The config key `output`, which builds a node's output items from its response."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

from dejarun.nodes import FieldOption, Item, Json, KeyPath, RawConfig, StepContext

OutputTemplate: TypeAlias = Annotated[Any, FieldOption.DEFERRED]


def check_output_config(config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
    if "output" in config and "into" in config:
        yield ("output",), "Set `output` or `into`, not both."


async def evaluate_output(
    step: StepContext, response: Json, binary: dict[str, Json] | None = None
) -> list[Item]:
    """Evaluate `output` with `response` as `$response`. A list gives one item for each element."""
    result = await step.evaluate_field("output", names={"$response": response})
    values = result if isinstance(result, list) else [{} if result is None else result]
    return [
        Item(value if isinstance(value, dict) else {"value": value}, binary) for value in values
    ]
