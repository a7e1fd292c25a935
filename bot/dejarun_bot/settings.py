"""The `[slack]` table of dejarun.toml, the tokens, and role checks."""

import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated

import msgspec

from dejarun import Project, UsageError
from dejarun_nodes.slack import API_URL, APP_NAME

_USER_ID = re.compile(r"[UW][A-Z0-9]{2,}")
# Slack allows 32 characters in a command, including the slash.
_APP_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,30}")
_TOKENS = {
    "SLACK_BOT_TOKEN": ("xoxb-", "the Bot User OAuth Token, under OAuth & Permissions"),
    "SLACK_APP_TOKEN": ("xapp-", "an App-Level Token, under Basic Information"),
}


class SetupError(UsageError):
    """Invalid settings or tokens that prevent the bot from starting."""


class SlackSettings(msgspec.Struct, frozen=True):
    name: str = APP_NAME
    channel: str = ""
    channels: dict[str, str] = {}
    operators: list[str] = []
    editors: list[str] = []
    api_url: Annotated[str, msgspec.Meta(pattern="^https?://")] = API_URL

    @property
    def command(self) -> str:
        return f"/{self.name}"

    def get_channel(self, workflow: str) -> str:
        return self.channels.get(workflow) or self.channel


class Role(Enum):
    """A permission level. Each value is the name of the setting that lists its users."""

    OPERATOR = "operators"
    EDITOR = "editors"


class NotAllowed(UsageError):
    def __init__(self, user: str, role: Role) -> None:
        permission = (
            "see data or act on runs" if role is Role.OPERATOR else "supply config or variables"
        )
        super().__init__(
            f"Nothing was done: you may not {permission}. To allow it, add your user id `{user}` "
            f"to `{role.value}` under `[slack]` in dejarun.toml, and restart the bot."
        )


def require_role(settings: SlackSettings, user: str, role: Role) -> None:
    # Check only the user id: a Slack Connect guest's click carries the host's team id.
    if user not in settings.editors and (role is Role.EDITOR or user not in settings.operators):
        raise NotAllowed(user, role)


@dataclass(frozen=True)
class Tokens:
    bot: str = field(repr=False)
    app: str = field(repr=False)


def read_settings(project: Project) -> SlackSettings:
    settings = project.settings.parse_section("slack", SlackSettings)
    if not _APP_NAME.fullmatch(settings.name):
        raise SetupError(
            f"{project.settings.file}: [slack] name `{settings.name}` must be 1 to 31 lowercase "
            'letters, digits, `-` or `_`, such as name = "dejarun-staging".'
        )
    return settings


def read_setup(project: Project) -> tuple[SlackSettings, Tokens]:
    """Read the settings and tokens. Raises one SetupError that lists every problem."""
    settings = read_settings(project)
    tokens = {name: (project.secrets.get_variable(name) or "").strip() for name in _TOKENS}
    problems = [
        f"{project.settings.file}: [slack] {error}" for error in _find_settings_errors(settings)
    ]
    problems += [
        f"{name} {f'does not start with {prefix}' if tokens[name] else 'is not set'}: "
        f"it takes {source}."
        for name, (prefix, source) in _TOKENS.items()
        if not tokens[name].startswith(prefix)
    ]
    if problems:
        raise SetupError("\n".join(problems))
    return settings, Tokens(*tokens.values())


def _find_settings_errors(settings: SlackSettings) -> list[str]:
    # Anyone can take a display name, so only ids are accepted.
    errors = [
        f"{role.value}: `{user}` is not a member id such as U012AB3CD. In Slack, open the "
        "person's profile and choose Copy member ID."
        for role in Role
        for user in getattr(settings, role.value)
        if not _USER_ID.fullmatch(user)
    ]
    if not settings.channel:
        errors.append('needs a channel for alerts, such as channel = "#alerts".')
    return errors
