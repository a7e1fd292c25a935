"""A scripted model server on loopback, for both wire formats.

Each request and response is validated against the types of the provider's own SDK.
"""

import json
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from tests.support.fake_http_server import FakeHttpServer, Response

PROVIDERS = ("openai", "anthropic")


class Answer(NamedTuple):
    text: str = ""
    tool_calls: tuple = ()
    """(name, arguments) pairs. For `openai`, a string of arguments is sent as it is."""
    outcome: str = "complete"
    """Or `truncated`, or `refused`."""
    input_tokens: int = 10
    output_tokens: int = 5


def call_tool(name, arguments):
    return Answer(tool_calls=((name, arguments),))


class ModelServer(FakeHttpServer):
    """Answers from `script` in order, and then with `respond(body)`.

    An answer is a string, an `Answer`, or a `Response` that is sent as it is. `bodies` has the
    JSON of each model request. Other paths behave as in `FakeHttpServer`.
    """

    def __init__(self, *, validate=False):
        """`validate` checks shapes against the SDK types, whose import takes seconds."""
        super().__init__()
        self.script = deque()
        self.respond = lambda body: f"answer {len(self.bodies)}"
        self.bodies = []
        self.validate = validate
        self.routes["/v1/chat/completions"] = lambda request: self._answer("openai", request)
        self.routes["/v1/messages"] = lambda request: self._answer("anthropic", request)

    def get_base_url(self, provider="openai"):
        return f"{self.url}/v1" if provider == "openai" else self.url

    def _answer(self, provider, request):
        self.bodies.append(body := request.json)
        answer = self.script.popleft() if self.script else self.respond(body)
        if isinstance(answer, Response):
            return answer
        build = _build_completion if provider == "openai" else _build_message
        response = build(Answer(answer) if isinstance(answer, str) else answer, body)
        if self.validate:
            try:
                validate_exchange(provider, body, response)
            except (ValueError, AssertionError) as error:
                return Response(400, {"error": {"message": str(error)}})
        return response


def get_last_text(body):
    """Return the text of the last message of a request, in either format."""
    content = body["messages"][-1]["content"]
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or block.get("content", "") for block in content)


def validate_exchange(provider, request_body, response_body):
    """Raise an error unless both bodies have the shapes that the provider's SDK declares."""
    request_type, response_type = _load_sdk_types(provider)
    # Validation drops unknown keys, so a difference is a key that the SDK does not declare.
    assert _consume_iterators(request_type.validate_python(request_body)) == request_body
    response_type.model_validate(response_body)


@cache
def _load_sdk_types(provider):
    if provider == "openai":
        from openai.types.chat import ChatCompletion, completion_create_params

        parameters = completion_create_params.CompletionCreateParamsNonStreaming
        return TypeAdapter(parameters), ChatCompletion
    from anthropic.types import Message, message_create_params

    return TypeAdapter(message_create_params.MessageCreateParamsNonStreaming), Message


def _consume_iterators(value):
    """pydantic validates the elements of an `Iterable` only when they are consumed."""
    if isinstance(value, dict):
        return {key: _consume_iterators(child) for key, child in value.items()}
    if isinstance(value, list | Iterator):
        return [_consume_iterators(child) for child in value]
    return value


def _build_completion(answer, body):
    message = {"role": "assistant", "content": answer.text or None}
    finish_reason = "length" if answer.outcome == "truncated" else "stop"
    if answer.outcome == "refused":
        message |= {"content": None, "refusal": answer.text}
    if answer.tool_calls:
        finish_reason = "tool_calls" if finish_reason == "stop" else finish_reason
        message["tool_calls"] = [
            {
                "id": f"call_{len(body['messages'])}_{index}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
                },
            }
            for index, (name, arguments) in enumerate(answer.tool_calls)
        ]
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        },
    }


def _build_message(answer, body):
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    for index, (name, arguments) in enumerate(answer.tool_calls):
        call_id = f"toolu_{len(body['messages'])}_{index}"
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    default_reason = "tool_use" if answer.tool_calls else "end_turn"
    stop_reasons = {"truncated": "max_tokens", "refused": "refusal"}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": stop_reasons.get(answer.outcome, default_reason),
        "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
    }
