"""The Slack app manifest."""

from typing import Any

from dejarun_bot.settings import SlackSettings
from dejarun_bot.slash_commands import SUBCOMMANDS

BOT_SCOPES = ("chat:write", "commands")


def build_manifest(settings: SlackSettings) -> dict[str, Any]:
    return {
        "display_information": {
            "name": settings.name,
            "description": "Tells you when a workflow breaks, and lets you check a fix and resume",
        },
        "features": {
            # The Messages tab receives the replies that cannot be ephemeral.
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": True,
            },
            "bot_user": {"display_name": settings.name, "always_online": False},
            "slash_commands": [
                {
                    "command": settings.command,
                    "description": "Look at, re-run and resume workflow runs",
                    "usage_hint": " | ".join(SUBCOMMANDS),
                    "should_escape": True,
                }
            ],
        },
        "oauth_config": {"scopes": {"bot": list(BOT_SCOPES)}},
        "settings": {
            "event_subscriptions": {"bot_events": ["app_home_opened"]},
            "interactivity": {"is_enabled": True},
            "socket_mode_enabled": True,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }
