"""The config keys that select a model, and the request that they describe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from dejarun.nodes import (
    Config,
    FieldOption,
    Item,
    Json,
    KeyPath,
    NodeError,
    RawConfig,
    StepContext,
)
from dejarun_nodes.llm import anthropic_format, openai_format
from dejarun_nodes.llm.messages import Message, ModelRequest, ToolDefinition
from dejarun_nodes.output import OutputTemplate, check_output_config, evaluate_output

WIRE_FORMATS = {"openai": openai_format, "anthropic": anthropic_format}


class ModelConfig(Config):
    provider: Literal["openai", "anthropic"] = "openai"
    """The wire format. `openai` is Chat Completions, which compatible servers also accept."""
    base_url: Annotated[str | None, FieldOption.URL] = None
    """The server's URL, as the provider's SDK takes it. Default: `https://api.openai.com/v1` or
    `https://api.anthropic.com`."""
    credential: Annotated[str | None, FieldOption.CREDENTIAL] = None
    """The name of a credential in `dejarun.toml`. A local server may need none."""
    model: Annotated[str, FieldOption.TEXT] = Field(min_length=1)
    """The model's name."""
    system: Annotated[str | None, FieldOption.TEXT] = None
    """The system prompt."""
    max_tokens: int | None = Field(default=None, ge=1)
    """The maximum length of an answer. Default: the server's, or 4096 for `anthropic`."""
    temperature: float | None = Field(default=None, ge=0)
    """The sampling temperature. Default: the server's."""
    options: dict[str, Any] = {}
    """Other fields of the request body, such as `seed` or `reasoning_effort`."""


class AnswerConfig(ModelConfig):
    images: list[str] | str = []
    """The names of the item's binary data to attach to the last user message: PNG, JPEG, GIF or
    WebP. `"*"` attaches every such image."""
    schema_: dict[str, Any] | None = Field(default=None, alias="schema")
    """A JSON Schema. The model is asked for JSON, and an answer that does not match is an error."""
    into: str | None = None
    """Keep the item, and put the answer in this field: its text, or its value with `schema`."""
    output: OutputTemplate = None
    """The fields of the output item, built from `$response`: `text`, and `value` with `schema`."""


def check_model_config(config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
    """Yield a (path, message) for each error in `options` and `schema`."""
    if isinstance(options := config.get("options"), dict) and options.get("stream"):
        yield ("options", "stream"), "`stream` is not supported: a step has a whole answer."
    yield from check_output_config(config)
    schema = config.get("schema")
    if (
        isinstance(schema, dict)
        and "{{" not in str(schema)
        and (error := find_schema_error(schema))
    ):
        yield ("schema",), f"`schema` is not a JSON Schema: {error}."


def find_schema_error(declared: Json) -> str | None:
    from dejarun.modules.schemas import Schema

    try:
        Schema(declared)
    except ValueError as error:
        return str(error)
    return None


async def build_answer_fields(
    config: AnswerConfig, response: Json, item: Item, step: StepContext
) -> dict[str, Json]:
    """Return the fields of the output item for the final `response` to `item`."""
    text = response["message"]["content"]
    answer = response.get("value", text)
    if config.output is not None:
        items = await evaluate_output(step, {"text": text, "value": answer})
        if len(items) != 1:
            message = f"`output` gave a list of {len(items)} values, and must give one object."
            raise NodeError(message, kind="bad-config", field=("output",), retryable=False)
        return items[0].json
    if config.into:
        return {**item.json, config.into: answer}
    if "value" in response:
        return answer if isinstance(answer, dict) else {"value": answer}
    return {"text": answer}


def build_model_request(
    config: ModelConfig,
    messages: Sequence[Message],
    *,
    tools: Sequence[ToolDefinition] = (),
    schema: Json = None,
) -> ModelRequest:
    """Return the request for `messages`, preceded by `config.system`."""
    system: list[Message] = [{"role": "system", "content": config.system}] if config.system else []
    request: Json = {
        "provider": config.provider,
        "url": WIRE_FORMATS[config.provider].build_url(config.base_url),
        "credential": config.credential,
        "model": config.model,
        "messages": [*system, *messages],
        "tools": list(tools) or None,
        "schema": schema,
        "max_tokens": config.max_tokens,
        "temperature": config.temperature,
        "options": config.options or None,
    }
    return cast(ModelRequest, {key: value for key, value in request.items() if value is not None})
