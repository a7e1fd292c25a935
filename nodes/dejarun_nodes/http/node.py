from __future__ import annotations

from collections.abc import Iterator, Mapping

from dejarun.nodes import (
    ActionNode,
    Effects,
    FieldOption,
    Item,
    Json,
    KeyPath,
    NodeError,
    RawConfig,
    StepContext,
    count_credential_placeholders,
)
from dejarun_nodes.http import n8n_compat
from dejarun_nodes.http.config import HttpConfig
from dejarun_nodes.output import check_output_config, evaluate_output

_READ_METHODS = ("GET", "HEAD", "OPTIONS")
_BODY_KEYS = ("json", "form", "files", "body", "binary")


# The HTTP client is imported on first use, because loading aiohttp takes longer than a re-run.
class Http(ActionNode[HttpConfig]):
    """Sends a request for each item.

    The reply replaces the item: a JSON array gives one item for each element, and text gives
    `{text}`. A file is attached to the item as the binary data `data`. [HTTP](http.md) covers
    paging, redirects and failures.
    """

    config = HttpConfig
    example = 'method: POST\nurl: "{{ $vars.site }}/posts"\njson:\n  title: ={{ $json.title }}'

    def effects(self, config: RawConfig) -> Effects:
        reads = str(config.get("method", "GET")).upper() in _READ_METHODS
        return Effects.READS if reads else Effects.WRITES

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        bodies = [key for key in _BODY_KEYS if key in config]
        if len(bodies) > 1 and bodies != ["form", "files"]:
            yield (bodies[1],), f"A request has one body: `{bodies[0]}` or `{bodies[1]}`."
        if bodies and not config.keys() & {"method", "compat"}:
            yield (bodies[0],), "A request with a body needs a `method`, such as POST."
        for key in ("url", "query", "headers", "json", "form", "body"):
            if "credential" not in config and count_credential_placeholders(config.get(key)):
                yield (key,), '`{{ $credential }}` needs a `credential` with `type = "value"`.'
        if config.get("full_response") and "compat" not in config:
            yield ("full_response",), "`full_response` needs `compat: n8n`. Use `into` or `output`."
        yield from check_output_config(config)
        if isinstance(pages := config.get("pages"), dict):
            if not pages.keys() & {"next", "query", "json"}:
                yield ("pages",), "`pages` needs `next`, `query` or `json`, to find the next page."
            if "json" in pages and "json" not in config:
                yield ("pages", "json"), "This changes the request's `json`, and there is none."

    def build_n8n_error(self, config: RawConfig, error_field: Json) -> Json:
        return n8n_compat.build_error(config, error_field)

    def get_field_options(self, config: RawConfig) -> Mapping[str, frozenset[FieldOption]]:
        headers = config.get("headers")
        is_form = isinstance(headers, dict) and any(
            name.lower() == "content-type" and "x-www-form-urlencoded" in str(value).lower()
            for name, value in headers.items()
        )
        if not is_form:
            return self.field_options
        return {**self.field_options, "body": self.field_options["body"] | {FieldOption.FORM_TEXT}}

    def get_concurrency(self, config: HttpConfig) -> int:
        return config.concurrency

    def get_min_interval(self, config: HttpConfig) -> float:
        return config.rate or 0

    def build_request(self, config: HttpConfig, item: Item, step: StepContext) -> Json:
        from dejarun import http
        from dejarun_nodes.http import requests

        if config.pages:
            message = "`pages` is for reading. If this only searches, set `side_effects: false`."
            raise NodeError(message, kind="bad-config", field=("pages",), retryable=False)
        http.validate_request(step.services, requests.build_request_without_files(config, step))
        return requests.describe_request(config, item)

    def build_read_request(self, config: HttpConfig, item: Item, step: StepContext) -> Json:
        from dejarun_nodes.http import requests

        return requests.describe_read_request(config, item)

    def is_paginated(self, config: HttpConfig) -> bool:
        return config.pages is not None

    async def execute(self, config: HttpConfig, item: Item, step: StepContext) -> Json:
        from dejarun_nodes.http.exchange import fetch_pages

        return await fetch_pages(config, item, step, step.is_writing)

    async def build_items(
        self, config: HttpConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        if config.output is None:
            return self.parse_response(config, item, response, step)
        items = []
        for page in response:
            _validate_page(config, page, step.is_writing)
            binary = {config.field or "data": page["binary"]} if "binary" in page else None
            items += await evaluate_output(step, page, binary)
        return items

    def parse_response(
        self, config: HttpConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        return [
            page_item
            for page in response
            for page_item in self._parse_page(config, item, page, step)
        ]

    def _parse_page(
        self, config: HttpConfig, item: Item, page: Json, step: StepContext
    ) -> list[Item]:
        _validate_page(config, page, step.is_writing)
        if config.compat and not config.into and config.response in n8n_compat.RESPONSE_FORMATS:
            return n8n_compat.build_page_items(config, item, page)
        body, binary = page["body"], item.binary
        if "binary" in page:
            binary = {**(binary or {}), config.field or "data": page["binary"]}
        if config.into:
            full_response = {"status": page["status"], "headers": page["headers"], "body": body}
            return [Item({**item.json, config.into: full_response}, binary)]
        if "binary" in page or config.response == "none":
            return [Item(item.json, binary)]
        if body is None or isinstance(body, str):
            return [Item({} if body is None else {config.field or "text": body})]
        return super().parse_response(config, item, body, step)


def _validate_page(config: HttpConfig, page: Json, was_written: bool) -> None:
    status = page["status"]
    if "fault" in page and config.response != "none":
        message, summary, remedy = page["fault"], "the reply cannot be read", "`response: none`"
    elif not config.is_status_accepted(status):
        message, summary, remedy = f"The server answered {status}.", f"HTTP {status}", "`accept`"
    else:
        return
    if was_written:
        message += f" The write is done, and a resume does not repeat it: set {remedy} to go on."
    raise NodeError(
        message,
        kind="bad-reply",
        summary=summary,
        field=("url",),
        details={"reply": page},
        retryable=not was_written,
    )
