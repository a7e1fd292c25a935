from __future__ import annotations

import json

from dejarun.nodes import Config, ControlNode, Item, Output, StepContext
from dejarun_nodes.flow.approval import request_approval


class ToolApprovalConfig(Config):
    tool: str


class ToolApproval(ControlNode[ToolApprovalConfig]):
    """Pauses the run until a person has approved the arguments of a tool call."""

    config = ToolApprovalConfig

    async def execute(
        self, config: ToolApprovalConfig, items: list[Item], step: StepContext
    ) -> Output:
        arguments = json.dumps(items[0].json, indent=2, ensure_ascii=False)
        request_approval(step, f"Call {config.tool} with these arguments?\n{arguments}", None)
        return Output.from_items(items)
