"""Publishes a user's App Home tab."""

import logging

from dejarun.incidents import load_overview
from dejarun_bot.request import Request
from dejarun_bot.settings import NotAllowed, Role
from dejarun_bot.slack.api import SlackError, format_slack_error
from dejarun_bot.views.home import build_home_view, build_refusal_view

log = logging.getLogger(__name__)


async def publish_home(request: Request) -> None:
    """Publish the user's App Home tab: the overview for an operator, or else a refusal.

    Slack keeps a published view, so the refusal must replace the view of a former operator.
    """
    try:
        request.require_role(Role.OPERATOR)
    except NotAllowed:
        view = build_refusal_view(request.user)
    else:
        view = build_home_view(await load_overview(request.project), request.bot.settings.command)
    try:
        await request.bot.api.call_method("views.publish", user_id=request.user, view=view)
    except SlackError as error:
        log.warning("Cannot show the Home tab to %s: %s", request.user, format_slack_error(error))
