"""A strict fake Slack server on loopback, for the real Bolt app and SDK."""

from tests.support.slack.messages import PostedMessage
from tests.support.slack.server import APP_TOKEN, BOT_TOKEN, FakeSlack

__all__ = ["APP_TOKEN", "BOT_TOKEN", "FakeSlack", "PostedMessage"]
