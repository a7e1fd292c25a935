"""Send responses that are visible only to the user who made the request."""

import logging
from contextlib import suppress

from dejarun_bot.slack.api import SlackApi, SlackError, format_slack_error
from dejarun_bot.slack.blocks import Block, Message, parse_code_spans
from dejarun_bot.slack.gateway import Interaction
from dejarun_nodes.slack import INERT

log = logging.getLogger(__name__)

_MAX_RESPONSE_URL_USES = 5
_RESPONSE_URL_TTL_SECONDS = 29 * 60


class Responder:
    def __init__(self, api: SlackApi, interaction: Interaction) -> None:
        self.has_responded = False
        self._api = api
        self._interaction = interaction
        self._remaining_url_uses = _MAX_RESPONSE_URL_USES if interaction.response_url else 0
        self._url_expiry = api.get_time() + _RESPONSE_URL_TTL_SECONDS

    async def send_text(self, text: str, *, replace: bool = False) -> None:
        await self.send_message(Message.from_spans(*parse_code_spans(text)), replace=replace)

    async def send_message(self, message: Message, *, replace: bool = False) -> None:
        """Send `message` privately. With `replace`, overwrite the clicked ephemeral message."""
        body = message.to_payload()
        self.has_responded = True
        # Prefer `response_url`: it also works in a channel that the bot is not a member of.
        if self._remaining_url_uses and self._api.get_time() < self._url_expiry:
            self._remaining_url_uses -= 1
            # Replacing a public message would show the response to the whole channel.
            replace_original = replace and self._interaction.is_from_ephemeral_message
            try:
                return await self._api.post_to_response_url(
                    self._interaction.response_url,
                    body
                    | INERT
                    | {"response_type": "ephemeral", "replace_original": replace_original},
                )
            except SlackError:
                self._remaining_url_uses = 0
        try:
            await self._post_private_message(body)
        except SlackError as error:
            log.warning("Cannot answer %s: %s", self._interaction.user, format_slack_error(error))

    async def _post_private_message(self, body: Block) -> None:
        channel, user = self._interaction.channel, self._interaction.user
        if channel:
            # An ephemeral message requires both the bot and `user` to be members of `channel`.
            with suppress(SlackError):
                await self._api.call_method(
                    "chat.postEphemeral", channel=channel, user=user, parse="none", **body
                )
                return
        # A user id as the channel addresses that user's direct messages with the app.
        await self._api.call_method("chat.postMessage", channel=user, **body, **INERT)
