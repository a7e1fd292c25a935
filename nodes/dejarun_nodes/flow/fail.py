from __future__ import annotations

from dejarun.nodes import Config, Item, ItemNode, NodeError, StepContext


class FailConfig(Config):
    message: str = "The run reached a `fail` node."
    """The error message."""


class Fail(ItemNode[FailConfig]):
    """Fails every item that reaches it."""

    config = FailConfig
    example = 'message: "Order {{ $json.id }} has no address"'

    def execute(self, config: FailConfig, item: Item, step: StepContext) -> Item:
        raise NodeError(config.message, kind="fail", summary="a `fail` node was reached")
