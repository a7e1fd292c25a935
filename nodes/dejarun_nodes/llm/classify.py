from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from dejarun.nodes import (
    Effects,
    FieldOption,
    Item,
    Json,
    KeyPath,
    ListNode,
    NodeError,
    Output,
    RawConfig,
    StepContext,
)
from dejarun_nodes.llm.config import ModelConfig, build_model_request, check_model_config
from dejarun_nodes.llm.messages import Message

_DEFAULT_PORT = "default"


class ClassifyConfig(ModelConfig):
    text: Annotated[str, FieldOption.DEFERRED]
    """The text to classify."""
    categories: dict[str, str] = Field(min_length=1)
    """For each port: a description of the texts that belong to it."""
    multiple: bool = False
    """Send an item to every category that applies. Default: to the best one."""


class Classify(ListNode[ClassifyConfig]):
    """Lets a language model choose a port for each item: a category, or else `default`.

    The item is unchanged. [Models](models.md) covers providers, resumes and tokens.
    """

    config = ClassifyConfig
    example = (
        "credential: openai\nmodel: gpt-5-mini\ntext: ={{ $json.body }}\ncategories:\n"
        "  billing: Invoices and refunds\n  outage: Something does not work"
    )
    is_billed = True

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    def is_item_wise(self, config: RawConfig) -> bool:
        return True

    def get_ports(self, config: RawConfig) -> Sequence[str]:
        categories = config.get("categories")
        return *(categories if isinstance(categories, dict) else ()), _DEFAULT_PORT

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if isinstance(config.get("categories"), str):
            yield ("categories",), "`categories` names the ports, so it must be a mapping."
        for port in self.get_ports(config)[:-1]:
            if port in (_DEFAULT_PORT, "error") or not re.fullmatch(r"[\w -]+", port):
                yield ("categories", port), f"`{port}` cannot be the name of a category."
        yield from check_model_config(config)

    async def execute(self, config: ClassifyConfig, items: list[Item], step: StepContext) -> Output:
        output = Output()
        for index, item in enumerate(items):
            try:
                ports = await _choose_categories(config, index, step)
            except NodeError as error:
                step.handle_item_error(output, index, error)
                continue
            for port in ports or [_DEFAULT_PORT]:
                output.add(item, index, port)
        return output


async def _choose_categories(config: ClassifyConfig, index: int, step: StepContext) -> list[str]:
    from dejarun_nodes.llm.client import send_model_request

    text = await step.evaluate_field("text", item=index)
    if not isinstance(text, str) or not text.strip():
        message = "`text` is empty or not a string, so the model was not called."
        raise NodeError(message, kind="bad-config", field=("text",), retryable=False)
    selection = "every category that applies" if config.multiple else "the one that fits best"
    lines = [f"- {name}: {description}" for name, description in config.categories.items()]
    instruction = f"Classify the user's text. List {selection}, or none if none applies."
    schema: Json = {
        "type": "object",
        "properties": {
            "categories": {
                "type": "array",
                "items": {"type": "string", "enum": [*config.categories]},
            }
        },
        "required": ["categories"],
        "additionalProperties": False,
    }
    system = "\n".join(filter(None, [config.system, instruction, *lines]))
    request = build_model_request(
        config.model_copy(update={"system": system}),
        [Message(role="user", content=text)],
        schema=schema,
    )
    send = partial(send_model_request, request, step)
    response = await step.perform_read(request, send, item=index, is_billed=True)
    chosen = list(dict.fromkeys(response["value"]["categories"]))
    return chosen if config.multiple else chosen[:1]
