"""Owner-only files, outside the history, that hold the current tokens of an OAuth2 credential."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from dejarun.common.durable_files import replace_file
from dejarun.secrets.credential_types import OAuth2Credential
from dejarun.secrets.environment import get_file_version

# Longer than the timeout of the token request that the lock's holder may be waiting for.
_LOCK_TIMEOUT_SECONDS = 150


class StoredTokens(msgspec.Struct, frozen=True):
    refresh_token: str
    access_token: str = ""
    expires_at: float = 0


def iter_stored_tokens(root: Path, credential: OAuth2Credential) -> Iterator[str]:
    """Yield every readable token that is stored under the name of `credential`, oldest first."""
    files = credential.get_token_directory(root).glob(f"{credential.name}.*.json")
    for file in sorted(files, key=lambda file: (get_file_version(file) or (0, 0))[1]):
        with suppress(OSError, msgspec.DecodeError):
            tokens = msgspec.json.decode(file.read_bytes(), type=StoredTokens)
            yield from (tokens.refresh_token, tokens.access_token)


class TokenStore:
    """The file that stores the current tokens of one OAuth2 credential.

    `initial_token` is the credential's configured value, which the stored tokens replace.

    Another configured value, client or token endpoint selects another file, so a new value takes
    effect, and a stored token is never sent to a different endpoint.
    """

    def __init__(self, root: Path, credential: OAuth2Credential, initial_token: str) -> None:
        identity = repr([credential.token_url, credential.client_id, initial_token])
        digest = sha256(identity.encode()).hexdigest()[:16]
        self.file = credential.get_token_directory(root) / f"{credential.name}.{digest}.json"

    @asynccontextmanager
    async def acquire_lock(self) -> AsyncIterator[None]:
        """Lock the token file against other processes. Raises OSError if it cannot be locked."""
        from filelock import AsyncFileLock

        directory = self.file.parent
        if not directory.exists():
            directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.mkdir(mode=0o700, exist_ok=True)
            (directory / ".gitignore").write_text("*\n")
        lock_file = self.file.with_suffix(".lock")
        async with AsyncFileLock(lock_file, timeout=_LOCK_TIMEOUT_SECONDS, mode=0o600):
            yield

    def read_tokens(self) -> StoredTokens | None:
        """Return the stored tokens, or None if the file does not exist.

        Raises OSError or `msgspec.DecodeError` if the file cannot be read.
        """
        try:
            return msgspec.json.decode(self.file.read_bytes(), type=StoredTokens)
        except FileNotFoundError:
            return None

    def write_tokens(self, tokens: StoredTokens) -> None:
        replace_file(self.file, msgspec.json.encode(tokens), mode=0o600)
