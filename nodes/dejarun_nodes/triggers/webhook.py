from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, field_validator

from dejarun.nodes import (
    Config,
    FieldOption,
    Item,
    KeyPath,
    Output,
    RawConfig,
    StepContext,
    TriggerNode,
    reads_input,
)
from dejarun.nodes.event_sources import WebhookSource
from dejarun_nodes.lists.fields import OneOrMany

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::\d+)?")
_DEFAULT_PORT = re.compile(r"(http://.*):80|(https://.*):443")

WARNINGS_FIELD = "$warnings"
"""Carries a request's parse warnings in the stored input, until the trigger's step runs."""


def _validate_path(raw_path: str) -> str:
    path = raw_path.strip("/")
    segments = path.split("/")
    if not all(re.fullmatch(r"(?!\.+$)[\w.~-]+|:\w+", segment) for segment in segments):
        raise ValueError(
            "write letters, digits and `-_.~`, in parts that `/` separates, or `:name` for a "
            "parameter"
        )
    if any(segment[0] == ":" and segments.count(segment) > 1 for segment in segments):
        raise ValueError("use each parameter name only once")
    return path


WebhookPath = Annotated[str, AfterValidator(_validate_path), FieldOption.STATIC]


class WebhookConfig(Config):
    path: WebhookPath
    """What follows `/webhook/` in the URL, such as `orders` or `github/push`. A segment such as
    `:id` in `orders/:id` matches any value, which the item has in `params`."""
    method: Annotated[Method, FieldOption.STATIC] = "POST"
    """The HTTP method to answer. A `GET` webhook also answers HEAD, with 200 and no run."""
    credential: Annotated[str | None, FieldOption.STATIC, FieldOption.CREDENTIAL] = None
    """A credential of dejarun.toml that every request must send: of type `header`, `bearer`,
    `basic`, `query` or `hmac`. Without one, whoever can reach the server can start a run."""
    idempotency_key: Annotated[str | None, FieldOption.DEFERRED] = None
    """An expression that identifies the event, such as `={{ $json.body.id }}`. A request with a key
    that was seen before starts no run. Without it, the key is the delivery id of the credential's
    `scheme`, or the header `Idempotency-Key`, `X-GitHub-Delivery` or `webhook-id`."""
    cors: Annotated[list[str], OneOrMany, FieldOption.STATIC] = []
    """The origins whose pages may call this webhook, such as `https://shop.example`, or `*`."""
    respond_with: Annotated[Literal["first", "all"] | None, FieldOption.STATIC] = None
    """Wait for the run, and answer with its output as JSON: the `first` item, or `all` items."""
    item: Annotated[Literal["request", "body"], FieldOption.STATIC] = "request"
    """With `body`, the item is the request's body, which must be an object."""

    @field_validator("cors")
    @classmethod
    def _normalize_origins(cls, entries: list[str]) -> list[str]:
        """Return `entries` as a browser serializes them in the `Origin` header."""
        origins = []
        for entry in entries:
            if not _ORIGIN.fullmatch(origin := entry.lower().removesuffix("/")):
                raise ValueError(f"`{entry}` is not an origin. Write `https://shop.example` or `*`")
            match = _DEFAULT_PORT.fullmatch(origin)
            origins.append(match[1] or match[2] if match else origin)
        return origins

    @field_validator("method", mode="before")
    @classmethod
    def _normalize_method(cls, method: object) -> object:
        return method.upper() if isinstance(method, str) else method


def _extract_body(request: Item) -> Item:
    if not isinstance(body := request.json["body"], dict):
        raise ValueError("The body must be an object.")
    return Item(body, request.binary)


class Webhook(TriggerNode[WebhookConfig]):
    """Starts a run for each request to `/webhook/PATH`, under `dejarun serve`. It gives one item,
    `{body, query, headers}`, with uploaded files and other bytes as its binary data.

    The caller gets 202 and the run's id, unless the workflow has a `respond`, or
    `respond_with` is set.
    """

    config = WebhookConfig
    example = "path: orders"

    async def execute(self, config: WebhookConfig, items: list[Item], step: StepContext) -> Output:
        if len(items) != 1 or not isinstance(items[0].json.get(WARNINGS_FIELD), list):
            return Output.from_items(items)
        fields = dict(items[0].json)
        for warning in fields.pop(WARNINGS_FIELD):
            step.warn(str(warning))
        return Output.from_items([Item(fields, items[0].binary)])

    def get_event_source(self, config: WebhookConfig) -> WebhookSource:
        return WebhookSource(
            config.method,
            config.path,
            config.credential,
            tuple(config.cors),
            config.respond_with,
            _extract_body if config.item == "body" else None,
        )

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        key = config.get("idempotency_key")
        if key is not None and not reads_input(str(key)):
            yield (
                ("idempotency_key",),
                "`idempotency_key` must be an expression that reads the request, such as "
                "`={{ $json.body.id }}`. With a constant, only one request would start a run.",
            )
