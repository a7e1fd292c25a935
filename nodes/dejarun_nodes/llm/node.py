from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from dejarun.nodes import (
    ActionNode,
    Config,
    Effects,
    FieldOption,
    Item,
    Json,
    KeyPath,
    NodeError,
    RawConfig,
    StepContext,
)
from dejarun_nodes.llm.config import (
    AnswerConfig,
    build_answer_fields,
    build_model_request,
    check_model_config,
)
from dejarun_nodes.llm.images import select_images
from dejarun_nodes.llm.messages import Message


class ChatMessage(Config):
    role: Literal["system", "user", "assistant"]
    """The author of the message."""
    content: str
    """The text of the message."""


class LlmConfig(AnswerConfig):
    prompt: Annotated[str | None, FieldOption.TEXT] = None
    """The user's message."""
    messages: Annotated[list[ChatMessage] | None, FieldOption.TEXT] = None
    """A conversation, instead of `prompt`."""
    concurrency: int = Field(default=1, ge=1, le=1000)
    """How many items are sent at once. The output keeps their order."""


class Llm(ActionNode[LlmConfig]):
    """Calls a language model for each item.

    The answer replaces the item: `{text}`, or with `schema` the validated object. A refusal or a
    truncated answer is an error. [Models](models.md) covers resumes, tokens and prompt iteration.
    """

    config = LlmConfig
    example = 'credential: openai\nmodel: gpt-5-mini\nprompt: "Summarize: {{ $json.body }}"'
    is_billed = True

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if "prompt" in config and "messages" in config:
            yield ("messages",), "Set `prompt` or `messages`, not both."
        elif "prompt" not in config and "messages" not in config:
            yield (), "An `llm` node needs `prompt` or `messages`."
        yield from check_model_config(config)

    def preserves_fields(self, config: RawConfig) -> bool:
        return "into" in config

    def get_concurrency(self, config: LlmConfig) -> int:
        return config.concurrency

    def build_read_request(self, config: LlmConfig, item: Item, step: StepContext) -> Json:
        return build_model_request(config, _build_messages(config, item), schema=config.schema_)

    async def execute(self, config: LlmConfig, item: Item, step: StepContext) -> Json:
        from dejarun_nodes.llm.client import send_model_request

        return await send_model_request(self.build_read_request(config, item, step), step)

    async def build_items(
        self, config: LlmConfig, item: Item, reply: Json, step: StepContext
    ) -> list[Item]:
        return [Item(await build_answer_fields(config, reply, item, step), item.binary)]


def _build_messages(config: LlmConfig, item: Item) -> list[Message]:
    messages = [Message(role=entry.role, content=entry.content) for entry in config.messages or ()]
    if config.prompt is not None:
        messages.append(Message(role="user", content=config.prompt))
    images = select_images(item, config.images)
    last = next((message for message in reversed(messages) if message["role"] == "user"), None)
    if last is None or not (last["content"].strip() or images):
        key = "prompt" if config.messages is None else "messages"
        message = f"`{key}` has no user message with text, so the model was not called."
        raise NodeError(message, kind="bad-config", field=(key,), retryable=False)
    if images:
        last["images"] = images
    return messages
