"""The config keys, recipients and content that all nodes which send an e-mail share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, TypeVar

from dejarun import encode_json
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
    get_binary_entry,
    load_binary,
)
from dejarun_nodes.mail.addresses import Mailbox, parse_mailbox, split_address_list

RECIPIENT_KEYS = ("to", "cc", "bcc")
_HEADER_NAMES = {"from": "From", "to": "To", "cc": "Cc", "bcc": "Bcc", "reply_to": "Reply-To"}


class MessageConfig(Config):
    credential: Annotated[str, FieldOption.CREDENTIAL]
    to: str | list[str]
    """One address or a list. A value from data must be exactly one address."""
    cc: str | list[str] = []
    """Like `to`."""
    bcc: str | list[str] = []
    """Like `to`, but in no header."""
    reply_to: str | list[str] = []
    """The addresses for replies."""
    split_addresses: Annotated[bool, FieldOption.STATIC] = False
    """Let a value from data be several addresses: a list, or text with commas."""
    subject: Annotated[str, FieldOption.TEXT]
    """A line break in it becomes a space."""
    text: Annotated[str | None, FieldOption.TEXT] = None
    """The body as plain text."""
    html: Annotated[str | None, FieldOption.HTML_TEXT] = None
    """The body as HTML. The value of each expression in it is escaped."""
    escape_html: Annotated[bool, FieldOption.STATIC] = True
    """False inserts values into `html` unescaped, for markup that the workflow has built."""
    attach: str | list[str] = []
    """The names of the item's binary data to attach, such as `data`."""


C = TypeVar("C", bound=MessageConfig)


class MessageNode(ActionNode[C]):
    def effects(self, config: RawConfig) -> Effects:
        return Effects.WRITES

    def get_field_options(self, config: RawConfig) -> Mapping[str, frozenset[FieldOption]]:
        if config.get("escape_html") is False:
            return {**self.field_options, "html": frozenset()}
        return self.field_options

    def get_destination(self, request: Json) -> Json:
        return {key: request.get(key) for key in ("credential", *RECIPIENT_KEYS)}

    def build_request(self, config: C, item: Item, step: StepContext) -> Json:
        request = config.model_dump(by_alias=True, exclude_unset=True, exclude={"into", "output"})
        step.services.secrets.reject_markers(encode_json(request), "The message")
        if names := _convert_to_list(config.attach):
            request["attach"] = {name: get_binary_entry(item, name) for name in names}
        return request


async def build_message(
    config: MessageConfig,
    mailboxes: Mapping[str, list[Mailbox]],
    message_id: str | None,
    item: Item,
    step: StepContext,
) -> bytes:
    """Return the MIME message, with a header for each address key in `mailboxes`."""
    from dejarun_nodes.mail.composition import compose_message

    bodies = {"plain": config.text, "html": config.html}
    return compose_message(
        {header: mailboxes.get(key, []) for key, header in _HEADER_NAMES.items()},
        config.subject,
        message_id,
        {subtype: body for subtype, body in bodies.items() if body} or {"plain": ""},
        {name: await load_binary(step, item, name) for name in _convert_to_list(config.attach)},
    )


def _convert_to_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def parse_mailboxes(
    config: MessageConfig, step: StepContext, *, requires_recipient: bool = True
) -> dict[str, list[Mailbox]]:
    """Return the mailboxes of each address key. Raise NodeError if one is invalid."""
    mailboxes = {}
    for key in (*RECIPIENT_KEYS, "reply_to"):
        mailboxes[key] = list(_iter_mailboxes(config, key, step))
    if requires_recipient and not any(mailboxes[key] for key in RECIPIENT_KEYS):
        raise _build_address_error("`to` is empty, so the message has no recipient.", ("to",))
    return mailboxes


def _iter_mailboxes(config: MessageConfig, key: str, step: StepContext) -> Iterator[Mailbox]:
    definition, value = step.definition, getattr(config, key)
    is_computed = isinstance(definition.config.get(key), str) and definition.is_expression(key)
    is_from_data = is_computed and not config.split_addresses and definition.reads_item_data((key,))
    if isinstance(value, str):
        entries = [value] if is_from_data else split_address_list(value)
        yield from (require_mailbox(entry, (key,)) for entry in entries if entry.strip())
        return
    # The sender of a webhook can put a list where the workflow expects one address.
    if is_from_data and len(value) > 1:
        code = definition.get_first_expression(key).code.strip()
        if not (code.startswith("[") and code.endswith("]")):
            raise _build_address_error(
                f"`{key}` got a list of {len(value)} addresses from data. If the data may choose "
                f"several, write `={{{{ [...{code}] }}}}`.",
                (key,),
            )
    yield from (require_mailbox(entry, (key, index)) for index, entry in enumerate(value))


def require_mailbox(text: str, field: KeyPath) -> Mailbox:
    if (mailbox := parse_mailbox(text)) is None:
        raise _build_address_error(
            f"`{field[0]}` has {encode_json(text[:200]).decode()}, which is not exactly one ASCII "
            "address such as `a@example.com` or `Name <a@example.com>`. Write several as a list.",
            field,
        )
    return mailbox


def _build_address_error(message: str, field: KeyPath) -> NodeError:
    summary = "an address is not valid"
    return NodeError(message, kind="bad-request", summary=summary, field=field, retryable=False)
