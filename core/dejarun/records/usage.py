"""The usage of language models by a step or a run."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from dejarun.common.items import Json
from dejarun.common.text_formatting import format_count


class Usage(Struct, frozen=True):
    """The calls that a model answered, and their tokens. A rejected answer counts too."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )

    def __str__(self) -> str:
        return f"{format_count(self.calls, 'model call')}, {self.format_tokens()}"

    def format_tokens(self) -> str:
        return f"{self.input_tokens:,} input and {self.output_tokens:,} output tokens"


class ModelAnswer(Struct, frozen=True):
    """The answer and token usage that are extracted from the response to a model call.

    The response is an object with `usage` (`input_tokens`, `output_tokens`), and with `value` or
    a `message` that has `tool_calls` or `content`. Any other response is its own answer.
    """

    answer: Json
    usage: Usage

    @classmethod
    def from_response(cls, response: Json) -> ModelAnswer:
        match response:
            case {
                "usage": {"input_tokens": int(input_tokens), "output_tokens": int(output_tokens)}
            }:
                usage = Usage(1, input_tokens, output_tokens)
            case _:
                usage = Usage(1)
        match response:
            case {"value": answer} | {"message": {"tool_calls": answer} | {"content": answer}}:
                return cls(answer, usage)
        return cls(response, usage)


def sum_usage(values: Iterable[Usage | None]) -> Usage | None:
    """Return the sum of `values`, or None if there was no call."""
    total = sum(filter(None, values), Usage())
    return total if total.calls else None
