"""API tokens: who sent a request, and which roles that caller has."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from dejarun.common.errors import NotFound, UsageError
from dejarun.secrets import MIN_SECRET_LENGTH
from dejarun.serving.authentication import Forbidden, Unauthenticated
from dejarun.serving.settings import UNNAMED_CALLER, Role, ServerSettings

if TYPE_CHECKING:
    from dejarun.config.settings import Settings
    from dejarun.project import Project

_ROLES_BY_VARIABLE: dict[str, Role] = {"DEJARUN_API_TOKEN": "edit", "DEJARUN_READ_TOKEN": "read"}


class Caller(NamedTuple):
    name: str
    """Recorded as `by` of everything that the caller does."""
    roles: tuple[Role, ...]

    def require_role(self, role: Role) -> None:
        """Raise Forbidden unless the caller has `role`. Every role includes `read`, and `edit`
        includes all roles."""
        if role != "read" and role not in self.roles and "edit" not in self.roles:
            own_roles = " and ".join(f"`{own}`" for own in self.roles)
            raise Forbidden(f"This call requires the role `{role}`; the token has {own_roles}.")


class TokenAuthenticator:
    """Authenticates API requests by their bearer token.

    It reads the project's current settings, so that a reload adds and revokes named tokens.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._settings: Settings | None = None
        self._callers: dict[str, Caller] = {}
        self._unnamed_callers: dict[str, Caller] = {}
        for variable, role in _ROLES_BY_VARIABLE.items():
            if not (token := (project.secrets.get_variable(variable) or "").strip()):
                continue
            if len(token) < MIN_SECRET_LENGTH:
                raise UsageError(
                    f"{variable} has under {MIN_SECRET_LENGTH} characters, so it could be guessed, "
                    "and could not be kept out of the history.",
                    hint="openssl rand -hex 32",
                )
            if (digest := _hash_token(token)) in self._unnamed_callers:
                raise UsageError("DEJARUN_READ_TOKEN must differ from DEJARUN_API_TOKEN.")
            self._unnamed_callers[digest] = Caller(UNNAMED_CALLER, (role,))

    @property
    def is_enabled(self) -> bool:
        return bool(self._get_callers_by_digest())

    def authenticate_request(self, headers: Mapping[str, str], role: Role = "read") -> Caller:
        """Return the caller that the bearer token in `headers` identifies, and raise Forbidden
        unless it has `role`. The keys of `headers` are case-insensitive."""
        if not self.is_enabled:
            raise NotFound("The API is off. Set DEJARUN_API_TOKEN on the server to turn it on.")
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        # The lookup compares digests, so its timing reveals nothing about a token.
        caller = self._get_callers_by_digest().get(_hash_token(token.strip()))
        if caller is None or scheme.lower() != "bearer" or not token.strip():
            raise Unauthenticated("The bearer token is missing or wrong.", "Bearer")
        caller.require_role(role)
        return caller

    def _get_callers_by_digest(self) -> dict[str, Caller]:
        if (settings := self._project.settings) is not self._settings:
            tokens = settings.parse_section("server", ServerSettings).tokens
            self._callers = self._unnamed_callers | {
                token.sha256.lower(): Caller(name, token.roles) for name, token in tokens.items()
            }
            self._settings = settings
        return self._callers


class NewToken(NamedTuple):
    token: str
    declaration: str
    """The table for `dejarun.toml`, which holds only the token's hash."""


def generate_token(name: str, roles: list[Role]) -> NewToken:
    """Generate a random API token with `roles`, and its declaration for `dejarun.toml`.

    Raises UsageError if `name` is not a valid token name.
    """
    token = f"dejarun_{secrets.token_hex(32)}"
    table = {"role": roles[0] if len(roles) == 1 else roles, "sha256": _hash_token(token)}
    try:
        msgspec.convert({"tokens": {name: table}}, ServerSettings)
    except msgspec.ValidationError as error:
        raise UsageError(str(error)) from None
    lines = [f"{key} = {_format_toml(value)}" for key, value in table.items()]
    return NewToken(token, "\n".join([f"[server.tokens.{_format_toml(name)}]", *lines]))


def _format_toml(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _hash_token(token: str) -> str:
    return sha256(token.encode(errors="surrogateescape")).hexdigest()
