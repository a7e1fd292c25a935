from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from dejarun.nodes import (
    Item,
    Json,
    KeyPath,
    NodeError,
    Output,
    RawConfig,
    StepContext,
    ToolBlockNode,
)
from dejarun_nodes.agent.approval import ToolApproval
from dejarun_nodes.agent.config import AgentConfig
from dejarun_nodes.agent.conversation import add_tool_results
from dejarun_nodes.agent.model_step import ModelStep
from dejarun_nodes.llm.config import check_model_config, find_schema_error

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Agent(ToolBlockNode[AgentConfig]):
    """Lets a language model call the nodes under `tools` until it answers, for each item.

    Each model call and tool call is a recorded step. The answer replaces the item: `{text}`, or
    with `schema` the validated object. [Agents](models.md#agents) has an example.
    """

    config = AgentConfig
    example = "credential: openai\nmodel: gpt-5-mini\nprompt: ={{ $json.question }}\nmax_turns: 8"
    model_type = ModelStep
    approval_type = ToolApproval

    @cached_property
    def validate(self) -> Callable[[RawConfig], AgentConfig]:
        """Return a function that builds the agent's config without validating it.

        The block's own step has an empty config. `ModelStep` resolves and validates the real one.
        """
        return lambda config: AgentConfig.model_construct(**config)

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        return check_model_config(config)

    def check_tool(self, id: str, parameters: Json) -> Iterator[tuple[str, str]]:
        if not _TOOL_NAME.fullmatch(id):
            yield "", "Providers limit a tool's id to 64 ASCII letters, digits, `_` and `-`."
        if parameters is None:
            return
        if error := find_schema_error(parameters):
            yield "parameters", f"`parameters` is not a JSON Schema: {error}."
        elif parameters.get("type", "object") != "object":
            yield "parameters", "`parameters` must have `type: object`."
        elif parameters and not parameters.keys() & {"type", "properties", "$ref"}:
            yield "parameters", "`parameters` is a JSON Schema: list arguments under `properties`."

    async def execute(self, config: AgentConfig, items: list[Item], step: StepContext) -> Output:
        output = Output()
        for index, item in enumerate(items):
            try:
                results = await _run_conversation(index, item, step)
            except NodeError as error:
                step.handle_item_error(output, index, error)
            else:
                for result in results:
                    output.add(result, index)
        return output


async def _run_conversation(index: int, item: Item, step: StepContext) -> list[Item]:
    conversation: Json = {}
    while True:  # `ModelStep` enforces `max_turns`
        turn = await step.control.run_turn(index, Item(conversation))
        if turn.until_output is not None:
            return turn.until_output
        model_output = turn.model_output[0].json
        if "result" in model_output:
            return [Item(model_output["result"], item.binary)]
        conversation = add_tool_results(conversation, model_output, turn.tool_outputs)
