"""Provider-neutral requests and responses. They are plain JSON, so they are recorded as is."""

from __future__ import annotations

from typing import Literal, NamedTuple, NotRequired, TypedDict

from dejarun.nodes import Json


class ToolDefinition(TypedDict):
    name: str
    description: str
    parameters: Json
    """The JSON Schema of the arguments."""


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: Json
    """An object, not yet validated. Anything else is malformed, such as text that is not JSON."""
    provider_data: NotRequired[Json]
    """Opaque data that the provider requires in the next request."""


class Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    images: NotRequired[list[Json]]
    """For `user`: entries of `Item.binary`."""
    tool_calls: NotRequired[list[ToolCall]]
    """For `assistant`."""
    provider_data: NotRequired[Json]
    """For `assistant`: opaque data that the provider requires in the next request."""
    tool_call_id: NotRequired[str]
    """For `tool`: the call of which `content` is the result."""
    is_error: NotRequired[bool]
    """For `tool`: whether `content` describes a failure."""


class ModelRequest(TypedDict):
    """A provider-neutral request to a language model, with all that determines the response."""

    provider: str
    url: str
    model: str
    messages: list[Message]
    credential: NotRequired[str]
    tools: NotRequired[list[ToolDefinition]]
    schema: NotRequired[Json]
    max_tokens: NotRequired[int]
    temperature: NotRequired[float]
    options: NotRequired[dict[str, Json]]


class ModelResponse(TypedDict):
    message: Message
    """The assistant's message, which can be appended to the next request's `messages`."""
    usage: dict[str, int]
    """`input_tokens` and `output_tokens`."""
    value: NotRequired[Json]
    """The validated answer, if the request has a `schema` and the message has no tool call."""


class ParsedResponse(NamedTuple):
    """A provider's response, before it is checked."""

    message: Message
    outcome: Literal["complete", "truncated", "refused", "incomplete"]
    stop_reason: str
    input_tokens: int
    output_tokens: int
