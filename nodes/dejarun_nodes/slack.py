from __future__ import annotations

import asyncio
import html
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Annotated, Any

import msgspec
from pydantic import Field, StringConstraints

from dejarun import decode_json, encode_json
from dejarun.nodes import (
    ActionNode,
    Config,
    Effects,
    FieldOption,
    Item,
    Json,
    KeyPath,
    NodeError,
    RateLimiter,
    RawConfig,
    StepContext,
)
from dejarun_nodes.output import OutputTemplate, evaluate_output

APP_NAME = "dejarun"
API_URL = "https://slack.com/api/"
# Without these, Slack formats the text, turns names into mentions and fetches the links.
INERT = {"parse": "none", "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
CHANNEL_GAP = 1.05
"""Slack accepts about one message a second in each channel."""

# Slack splits a longer `text` into several messages, and returns the `ts` of only one.
_MAX_TEXT_LENGTH = 4_000
_MAX_TRIES = 5
_MAX_RETRY_AFTER_SECONDS = 120
# For these errors, Slack's reference says that part of the operation may have succeeded.
_IN_DOUBT_ERRORS = ("internal_error", "fatal_error")
_MENTION_ELEMENTS = {
    "U": ("user", "user_id"),
    "W": ("user", "user_id"),
    "S": ("usergroup", "usergroup_id"),
}

Mention = Annotated[str, StringConstraints(pattern=r"^(here|channel|[UWS][A-Z0-9]+)$")]


class SlackPostConfig(Config):
    channel: str = Field(min_length=1)
    """A channel's id, or the `#name` of a public channel. The bot must have been invited to it."""
    text: Annotated[str, FieldOption.TEXT] = ""
    """The message, up to 4,000 characters. It is shown literally, with no formatting or
    mentions."""
    markup: Annotated[bool, FieldOption.STATIC] = False
    """Send `text` as Slack's markup, so that it formats and mentions, even where it has data.
    Slack splits a long message."""
    blocks: Any = None
    """With `markup`: Block Kit blocks, as a list, or as JSON text of a list or of a message."""
    options: dict[str, Any] = {}
    """Other arguments of `chat.postMessage`, such as `username` or `attachments`."""
    mention: Annotated[list[Mention], FieldOption.STATIC] = []
    """Who to notify: member ids, user group ids, `here` or `channel`."""
    thread: str | None = None
    """The `ts` of the message to reply under."""
    credential: Annotated[str | None, FieldOption.CREDENTIAL] = None
    """A `bearer` credential to use instead of `SLACK_BOT_TOKEN`."""
    output: OutputTemplate = None
    """The fields of the output item, built from `$response`, which is Slack's response."""


class SlackPost(ActionNode[SlackPostConfig]):
    """Posts a message for each item, with `SLACK_BOT_TOKEN`. The item gains `slack: {channel, ts}`.

    It keeps to Slack's rate of one message a second in a channel, and honours `Retry-After`.
    """

    config = SlackPostConfig
    example = 'channel: "#releases"\ntext: "Published {{ $json.title }}"'

    def effects(self, config: RawConfig) -> Effects:
        return Effects.WRITES

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if not (config.get("text") or config.keys() & {"blocks", "options"}):
            yield ("text",) if "text" in config else (), "A `slack.post` needs `text` or `blocks`."
        if "blocks" in config and not config.get("markup"):
            yield ("blocks",), "`blocks` can format and mention, so it needs `markup: true`."
        if config.get("mention") and config.get("markup"):
            yield ("mention",), "With `markup`, write mentions in `text`, such as `<@U012AB3CD>`."

    def build_request(self, config: SlackPostConfig, item: Item, step: StepContext) -> Json:
        step.services.secrets.reject_markers(encode_json(_build_body(config)), "The text")
        if not config.markup and (length := len(_format_message(config))) > _MAX_TEXT_LENGTH:
            raise NodeError(
                f"`text` has {length:,} characters with its mentions and escapes, and one Slack "
                f"message holds {_MAX_TEXT_LENGTH:,}. Shorten it, or split it into several items.",
                kind="limit",
                summary="the text is too long",
                field=("text",),
                retryable=False,
            )
        return config.model_dump(mode="json", exclude_unset=True, exclude={"output"})

    async def execute(self, config: SlackPostConfig, item: Item, step: StepContext) -> Json:
        from dejarun.http import Request, send_request

        services = step.services
        headers = {"Content-Type": "application/json; charset=utf-8"}
        if not config.credential and (token := services.secrets.get_variable("SLACK_BOT_TOKEN")):
            headers["Authorization"] = f"Bearer {token.strip()}"
        elif not config.credential:
            message = "Set `SLACK_BOT_TOKEN` in the environment or in .env."
            raise NodeError(message, kind="credential", summary="no Slack token", retryable=False)
        settings = services.settings.tables.get("slack", {})
        api_url = str(settings.get("api_url", API_URL))
        request = Request(
            "POST",
            f"{api_url.rstrip('/')}/chat.postMessage",
            headers=headers,
            body=encode_json(_build_body(config)),
            credential=config.credential,
            redirects=0,
        )
        channels = await services.resources.get_or_open(
            "slack", lambda: nullcontext(defaultdict[str, RateLimiter](RateLimiter))
        )
        limiter, delay = channels[config.channel], 0.0
        # The slot is held through the retries, so messages keep their order.
        async with limiter.acquire_slot(0):
            for _ in range(_MAX_TRIES):
                await asyncio.sleep(delay)
                response = await send_request(services, request, writes=True)
                header = response.headers.get("retry-after", "")
                retry_after = int(header) if response.status == 429 and header.isdecimal() else 0
                delay = max(CHANNEL_GAP, min(retry_after, _MAX_RETRY_AFTER_SECONDS))
                limiter.block_for(delay)
                if response.status != 429 or retry_after > _MAX_RETRY_AFTER_SECONDS:
                    break
        posted = _parse_post_response(
            response.status, response.body, retry_after, str(settings.get("name", APP_NAME))
        )
        if config.output is None:
            return posted
        return services.secrets.mask_json(decode_json(response.body))

    async def build_items(
        self, config: SlackPostConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        if config.output is not None:
            return await evaluate_output(step, response)
        posted = {key: response.get(key) for key in ("channel", "ts")}
        return [Item({**item.json, "slack": posted}, item.binary)]


def _build_body(config: SlackPostConfig) -> Json:
    """Return the arguments of `chat.postMessage`."""
    body: Json = {"channel": config.channel}
    if config.markup:
        body |= _parse_blocks(config.blocks) | ({"text": config.text} if config.text else {})
    else:
        body |= {"text": _format_message(config), **INERT}
    if config.mention:
        body["blocks"] = _build_mention_blocks(config)
    if config.thread:
        body["thread_ts"] = config.thread
    body |= config.options
    if not (config.text or body.get("blocks") or body.get("attachments")):
        raise NodeError("`text` is empty.", kind="bad-config", field=("text",), retryable=False)
    return body


def _parse_blocks(blocks: Json) -> Json:
    """Return the arguments for the config value `blocks`."""
    try:
        value = decode_json(blocks) if isinstance(blocks, str) else blocks
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        message = f"`blocks` is not valid JSON ({error})."
        raise NodeError(message, kind="bad-config", field=("blocks",), retryable=False) from None
    if isinstance(value, dict):
        return {key: entry for key, entry in value.items() if key != "channel"}
    return {} if value is None else {"blocks": value}


def _format_message(config: SlackPostConfig) -> str:
    templates = {"U": "<@{}> ", "W": "<@{}> ", "S": "<!subteam^{}> "}
    mentions = (templates.get(target[0], "<!{}> ").format(target) for target in config.mention)
    return "".join(mentions) + html.escape(config.text, quote=False)


def _build_mention_blocks(config: SlackPostConfig) -> list[Json]:
    """Build rich text blocks, since Slack does not document `text` mentions with `mrkdwn: false`.

    Rich text has explicit mention elements, and its `text` elements are never parsed.
    """
    elements: list[Json] = []
    for target in config.mention:
        element_type, key = _MENTION_ELEMENTS.get(target[0], ("broadcast", "range"))
        elements += [{"type": element_type, key: target}, {"type": "text", "text": " "}]
    elements.append({"type": "text", "text": config.text})
    section = {"type": "rich_text_section", "elements": elements}
    return [{"type": "rich_text", "elements": [section]}]


def get_channel_error_hint(error_code: str, app_name: str) -> str | None:
    """Return the remedy for a Slack `error_code` that concerns the channel, else None."""
    invitation = f"type `/invite @{app_name}` there"
    return {
        "not_in_channel": f"the bot is not in the channel: {invitation}",
        "channel_not_found": (
            "there is no such channel, or it is private: for a private channel, give its id "
            f"(such as C012AB3CD, under View channel details), not its name, and {invitation}"
        ),
        "is_archived": "the channel is archived",
        "is_inactive": "the channel is archived, frozen or deleted",
    }.get(error_code)


class _PostResponse(msgspec.Struct):
    ok: bool
    error: str = ""
    channel: str = ""
    ts: str = ""


def _parse_post_response(status: int, body: bytes, retry_after: int, app_name: str) -> Json:
    try:
        response = msgspec.json.decode(body, type=_PostResponse)
    except msgspec.DecodeError:
        raise NodeError(
            f"Slack answered HTTP {status}, and not whether it took the message.",
            kind="slack",
            summary=f"HTTP {status}",
            in_doubt=status == 200 or status == 500,
            retry_after=retry_after or None,
        ) from None
    if response.ok:
        return {"channel": response.channel, "ts": response.ts}
    advice = get_channel_error_hint(response.error, app_name)
    raise NodeError(
        f"Slack answered `{response.error}`" + (f": {advice}." if advice else "."),
        kind="slack",
        summary=f"Slack answered `{response.error}`",
        field=("channel",) if advice else (),
        in_doubt=response.error in _IN_DOUBT_ERRORS,
        retry_after=retry_after or None,
    )
