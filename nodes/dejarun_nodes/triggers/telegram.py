from __future__ import annotations

from typing import Annotated

from dejarun.nodes import Config, FieldOption, Item, TriggerNode
from dejarun.nodes.event_sources import WebhookSource
from dejarun_nodes.triggers.webhook import WebhookPath


class TelegramTriggerConfig(Config):
    path: WebhookPath
    """What follows `/webhook/` in the URL that you give to `setWebhook`."""
    credential: Annotated[str, FieldOption.STATIC, FieldOption.CREDENTIAL]
    """A `header` credential for `X-Telegram-Bot-Api-Secret-Token`, whose value is the
    `secret_token` that you give to `setWebhook`."""


class TelegramTrigger(TriggerNode[TelegramTriggerConfig]):
    """Starts a run for each update of a Telegram bot, under `dejarun serve`.

    Register the URL once with the Bot API's `setWebhook`, whose `allowed_updates` selects the
    kinds of update.
    """

    config = TelegramTriggerConfig
    example = "path: telegram\ncredential: telegram_webhook"

    def get_event_source(self, config: TelegramTriggerConfig) -> WebhookSource:
        return WebhookSource("POST", config.path, config.credential, convert_item=_extract_update)


def _extract_update(request: Item) -> Item:
    if not isinstance(update := request.json["body"], dict) or "update_id" not in update:
        raise ValueError("The body is not a Telegram update.")
    return Item(update)
