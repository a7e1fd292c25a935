from __future__ import annotations

from typing import Annotated, Literal

from dejarun.nodes import Config, FieldOption, Item, ListNode, Output, RawConfig, StepContext


class CodeConfig(Config):
    source: Annotated[str, FieldOption.SCRIPT]
    """JavaScript that returns an item or plain object, a list of them, or `null` for none."""
    mode: Annotated[Literal["all", "each"], FieldOption.STATIC] = "all"
    """Run once for all items (`$input.all()`), or once for each (`$json`)."""


class Code(ListNode[CodeConfig]):
    """Runs JavaScript. It has no access to the disk or the network."""

    config = CodeConfig
    example = "source: |\n  return $input.all().filter((item) => item.json.total > 0)"

    def is_item_wise(self, config: RawConfig) -> bool:
        return config.get("mode") == "each"

    async def execute(self, config: CodeConfig, items: list[Item], step: StepContext) -> Output:
        return await step.run_script("source", each=config.mode == "each")
