"""A project's secrets: reading their values, masking them, and passing them to processes."""

from __future__ import annotations

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from dejarun.common.errors import NodeError, UsageError
from dejarun.common.suggestions import format_suggestion
from dejarun.common.text_files import read_text
from dejarun.config.settings import HISTORY_VARIABLE, Limits, Settings
from dejarun.secrets.credential_types import Credential, OAuth2Credential
from dejarun.secrets.credentials import read_credentials
from dejarun.secrets.environment import Environment, get_file_version
from dejarun.secrets.headers import is_secret_header, is_secret_request_header
from dejarun.secrets.masking import Masker, format_marker

BUILTIN_TOKEN_NAMES = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "DEJARUN_API_TOKEN",
    "DEJARUN_READ_TOKEN",
)
N8N_KEY_VARIABLE = "N8N_API_KEY"
MIN_SECRET_LENGTH = 8
# Each masked value adds a search of every response, and a server may run for months.
_MAX_MASKED_TOKENS = 16

_SECRET_NAME = r"(?i)TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|(?:^|_)(?:KEY|PASS|PAT)(?:_|$)"
_PASSWORD_IN_URL = r"://[^/@:\s]*:[^/@\s]+@"
_MARKER = rb"(?i)secret(?::|%3A)([\w.-]+)(?:\]|%5D)"


class Secrets(Masker):
    """Reads a project's credentials and secret variables, and masks their values.

    The engine masks all input of a run, so a run and its record agree.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._root = settings.root
        self._environment = Environment(settings.root)
        self._marker_names = set(BUILTIN_TOKEN_NAMES)
        self._variable_names = set(BUILTIN_TOKEN_NAMES)
        self._tokens: defaultdict[str, deque[str]] = defaultdict(deque)
        self.load_credentials(settings)
        for name in (*BUILTIN_TOKEN_NAMES, *self._get_credentials_by_variable()):
            self._environment.get_file_variable(name)  # raises UsageError for a malformed line

    def load_credentials(self, settings: Settings) -> None:
        """Replace the credentials with those of `settings`. Earlier values stay masked."""
        credentials = read_credentials(settings)
        all_credentials = [
            credential
            for name in (None, *settings.environments)
            if name != settings.environment
            for credential in read_credentials(settings.select_environment(name)).values()
        ] + list(credentials.values())
        if "n8n" in settings.tables:
            self._variable_names.add(N8N_KEY_VARIABLE)
        if settings.has_postgres_history:
            self._variable_names.add("PGPASSWORD")
        if "@" in (url := settings.history_url or "") or "password=" in url:
            from dejarun.secrets.server_credentials import PostgresCredential

            all_credentials.append(
                PostgresCredential(name=HISTORY_VARIABLE, type="postgres", env=HISTORY_VARIABLE)
            )
        self._masked_credentials = [
            source for credential in all_credentials for source in credential.list_secret_sources()
        ]
        """The secret sources of the credentials of every environment."""
        self._refresh_credentials = [
            credential
            for credential in all_credentials
            if isinstance(credential, OAuth2Credential) and credential.grant == "refresh_token"
        ]
        self.credentials = credentials
        """The credentials of the selected environment, by name."""
        self._marker_names.update(self.credentials)
        self._source_version: object = None
        self._source_files = [
            self._environment.file,
            *{
                credential.get_token_directory(self._root)
                for credential in self._refresh_credentials
            },
            *(
                self._get_credential_file(credential)
                for credential in self._masked_credentials
                if credential.file
            ),
        ]
        self.refresh_secrets()

    def refresh_secrets(self) -> None:
        """Register all current secret values if a source file changed, as after a rotation."""
        version = [get_file_version(file) for file in self._source_files]
        if version == self._source_version:
            return
        self._source_version = version
        for name in list(self._variable_names):
            for value in self._list_values(name):
                self.register_secret(name, value)
        for credential in self._masked_credentials:
            for value in self._list_values(credential.env) if credential.env else ():
                self._register_credential_value(credential, value)
            with suppress(NodeError):  # reported to the node that uses the credential
                self.read_credential_value(credential)
        for credential in self._refresh_credentials:
            from dejarun.secrets.token_store import iter_stored_tokens

            for token in iter_stored_tokens(self._root, credential):
                self.register_token(credential.name, token)

    def watch_variables(self, names: Iterable[str]) -> None:
        """Mask the current and future values of the environment variables `names`.

        A variable that holds a credential's value is skipped.
        """
        if added := set(names) - self._variable_names - self._get_credentials_by_variable().keys():
            self._variable_names |= added
            self._source_version = None
            self.refresh_secrets()

    def create_variable_masker(self, names: Iterable[str]) -> Masker:
        """Create a separate masker for the values of the environment variables `names`.

        Checking a draft with it leaves the project's masker unchanged.
        """
        masker = Masker()
        for name in set(names) - self._get_credentials_by_variable().keys():
            for value in self._list_values(name):
                if len(value) >= MIN_SECRET_LENGTH:
                    masker.add_secret(name, value)
        return masker

    def mask_short_values(self, text: str, names: Iterable[str]) -> str:
        """Mask in `text` the values of the variables `names` that are under `MIN_SECRET_LENGTH`.

        Only whole words are replaced.
        """
        for name in sorted(set(names) - self._get_credentials_by_variable().keys()):
            for value in self._list_values(name):
                if len(value) < MIN_SECRET_LENGTH:
                    self._marker_names.add(name)
                    text = format_marker(name).join(
                        re.split(rf"(?<!\w){re.escape(value)}(?!\w)", text)
                    )
        return text

    def _list_values(self, name: str) -> list[str]:
        """Return the values of `name` in the environment and in `.env`. Both are secret."""
        values = [os.environ.get(name)]
        with suppress(UsageError):  # reported to the node that uses the variable
            values.append(self._environment.get_file_variable(name))
        return [value.strip() for value in values if value and value.strip()]

    def _get_credential_file(self, credential: Credential) -> Path:
        return self._root / Path(credential.file or "").expanduser()

    def get_variable(self, name: str) -> str | None:
        """Return the variable `name` from the environment or `.env`, or None if it is empty."""
        value = self._environment.get_variable(name)
        if name in BUILTIN_TOKEN_NAMES:
            self.register_secret(name, value)
        return value

    def register_secret(self, name: str, value: str | None) -> None:
        """Mask `value` from now on, unless it is shorter than `MIN_SECRET_LENGTH`."""
        if value and len(value := value.strip()) >= MIN_SECRET_LENGTH:
            self._marker_names.add(name)
            self.add_secret(name, value)

    def register_token(self, name: str, token: str | None) -> None:
        """Mask a `token` that the credential `name` obtained.

        Only the newest `_MAX_MASKED_TOKENS` tokens of each credential stay masked.
        """
        tokens = self._tokens[name]
        if not (token := (token or "").strip()):
            return
        if token in tokens:
            tokens.remove(token)
        elif token in self._by_value:  # a configured value, which must stay masked
            return
        tokens.append(token)
        self.register_secret(name, token)
        if len(tokens) > _MAX_MASKED_TOKENS:
            self.remove_secret(tokens.popleft())

    def get_credential(self, name: str) -> Credential:
        if name not in self.credentials:
            raise _build_credential_error(
                self.format_unknown_credential(name), "unknown credential"
            )
        return self.credentials[name]

    def format_unknown_credential(self, name: str) -> str:
        return (
            f"dejarun.toml has no `[credentials.{name}]`{format_suggestion(name, self.credentials)}"
        )

    def read_credential_value(self, credential: Credential) -> str:
        """Read the current value of `credential`. Raises NodeError if it is absent or too short."""
        name = credential.name
        try:
            if credential.env:
                value = self._environment.get_variable(credential.env) or ""
            else:
                file = self._get_credential_file(credential)
                if file.exists() and not file.is_file():
                    raise UsageError(f"{file} is not an ordinary file.")
                value = read_text(file, Limits().file_bytes)
        except UsageError as error:
            message = f"The credential `{name}` cannot be read: {error.message}"
            raise _build_credential_error(message, "a credential has no value") from None
        if not (value := value.strip("\r\n")).strip():
            location = f"set `{credential.env}` in the environment or in .env"
            message = f"The credential `{name}` has no value: "
            message += f"{location}." if credential.env else f"{credential.file} is empty."
            raise _build_credential_error(message, "a credential has no value")
        if credential.mask and len(value.strip()) < MIN_SECRET_LENGTH:
            raise _build_credential_error(
                f"The value of the credential `{name}` has"
                f" under {MIN_SECRET_LENGTH} characters, so "
                "it cannot be told from data and kept out of the history. Use a longer one, or set "
                "`mask = false` on the credential.",
                "a credential is too short",
            )
        self._register_credential_value(credential, value)
        return value

    def _register_credential_value(self, credential: Credential, value: str | None) -> None:
        if not (value and credential.mask):
            return
        self.register_secret(credential.name, value)
        for secret in credential.list_derived_secrets(value):
            self.register_secret(credential.name, secret)

    def mask_headers(
        self, headers: Iterable[tuple[str, str]], *, is_webhook: bool = False
    ) -> dict[str, str]:
        """Return `headers` for recording: lower-case names, repeats joined and secrets masked."""
        is_secret = is_secret_request_header if is_webhook else is_secret_header
        joined: dict[str, str] = {}
        for name, value in headers:
            name = name.lower()
            if is_secret(name):
                joined[name] = format_marker(name)
                continue
            if not value.isascii():  # bytes that are not UTF-8 arrive as lone surrogates
                value = value.encode(errors="surrogateescape").decode(errors="replace")
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
        masked: dict[str, str] = self.mask_json(joined)
        return masked

    def find_marker(self, data: bytes) -> str | None:
        """Return the first secret marker, such as `[secret:name]`, in `data`, or None."""
        if b"secret:" not in data and b"secret%3" not in data:
            return None
        for match in re.finditer(_MARKER, data):
            if (name := match[1].decode()) in self._marker_names or is_secret_request_header(name):
                return format_marker(name)
        return None

    def reject_markers(self, data: bytes, location: str) -> None:
        """Raise NodeError if data that is about to be sent has a marker in place of a secret."""
        if match := self.find_marker(data):
            raise NodeError(
                f"{location} holds `{match}`, which only stands for a secret, so nothing was sent. "
                "Leave it out, and use `credential` to authenticate.",
                kind="marker",
                summary="the request holds a masked secret",
                retryable=False,
            )

    def build_child_environment(self, requested: Iterable[str] = ()) -> dict[str, str]:
        """Return `os.environ` without its secrets, plus the variables in `requested`.

        Requested variables may come from `.env`. Raises NodeError if one is not set.
        """
        self.refresh_secrets()
        inherited = {k: v for k, v in os.environ.items() if not self._is_secret(k, v)}
        owners = self._get_credentials_by_variable()
        for name in requested:
            value = (
                self.read_credential_value(owners[name])
                if name in owners
                else self.get_variable(name)
            )
            if value is None:
                message = f"`{name}` is set neither in the environment nor in .env."
                raise _build_credential_error(message, "a variable is not set")
            if name not in owners:
                self.register_secret(name, value)
            inherited[name] = value
        return inherited

    def _get_credentials_by_variable(self) -> Mapping[str, Credential]:
        return {
            source.env: source
            for credential in self.credentials.values()
            for source in credential.list_secret_sources()
            if source.env
        }

    def _is_secret(self, name: str, value: str) -> bool:
        return bool(
            name in self._get_credentials_by_variable()
            or re.search(_SECRET_NAME, name)
            or re.search(_PASSWORD_IN_URL, value)
            or self.find_secret_names(value)
        )


def _build_credential_error(message: str, summary: str) -> NodeError:
    return NodeError(
        message, kind="credential", summary=summary, field=("credential",), retryable=False
    )
