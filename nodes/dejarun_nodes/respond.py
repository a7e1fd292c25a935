from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, field_validator

from dejarun import decode_json
from dejarun.formats.bodies import encode_json_body
from dejarun.nodes import (
    Config,
    ControlNode,
    FieldOption,
    Item,
    Json,
    Output,
    RawConfig,
    StepContext,
    load_binary,
)

_RESERVED_HEADERS = ("connection", "content-length", "transfer-encoding", "upgrade")


class RespondConfig(Config):
    status: int = Field(200, ge=200, le=599)
    """The HTTP status."""
    headers: dict[str, str] = {}
    """Headers of the answer."""
    json_: Annotated[Json, FieldOption.JSON_TEXT] = Field(None, alias="json")
    """A value to send as JSON. `={{ $json }}` sends the item."""
    body: Annotated[str | None, FieldOption.JSON_TEXT] = None
    """A text to send instead. It is `text/plain`, unless `headers` has a `Content-Type`."""
    binary: str | None = None
    """The name of the item's binary data to send instead, usually `data`."""

    @field_validator("headers")
    @classmethod
    def _validate_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise ValueError("a header's name takes letters, digits and `-`")
            if name.lower() in _RESERVED_HEADERS:
                raise ValueError(f"the server sets `{name}` itself")
            if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
                raise ValueError(f"the value of `{name}` has a line break or a control character")
        return headers


class Respond(ControlNode[RespondConfig]):
    """Answers the caller of the webhook that started the run, and passes its input on.

    It answers once, whatever the number of items, and the run goes on afterwards. A second
    `respond`, or one that has no caller, is a warning on its step.
    """

    config = RespondConfig
    sends_response = True
    example = "status: 201\njson: ={{ $json }}"

    def check_config(self, config: RawConfig) -> Iterator[tuple[tuple[str, ...], str]]:
        for key in [key for key in config if key in ("json", "body", "binary")][1:]:
            yield (key,), "A `respond` takes one of `json`, `body` and `binary`."

    async def execute(self, config: RespondConfig, items: list[Item], step: StepContext) -> Output:
        response: dict[str, Json] = {"status": config.status, "headers": config.headers}
        if "json_" in config.model_fields_set:
            is_text = isinstance(config.json_, str)
            response["json"] = (
                decode_json(encode_json_body(config.json_)) if is_text else config.json_
            )
        elif config.body is not None:
            response["body"] = config.body
        elif config.binary is not None:
            response["binary"] = await load_binary(
                step, items[0] if items else Item({}), config.binary
            )
        step.control.send_response(response)
        return Output.from_items(items)
