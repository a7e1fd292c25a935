"""Leases as file locks. They need no timeout: a lock is released exactly when its process exits."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dejarun.common.errors import Conflict, HistoryError
from dejarun.storage.sqlite.database import create_private_file
from dejarun.storage.sqlite.locks import FileLock, get_owners_directory, is_locked


class FileLeaseManager:
    """Tracks which run-owning processes are alive, with one lock file for each process."""

    def __init__(self, history_file: Path | None) -> None:
        self._history_file = history_file
        self._owners_directory = get_owners_directory(history_file or Path())
        self._owner_id: str | None = None
        self._lease = ExitStack()

    def get_owner_id(self) -> str:
        if self._owner_id is None:
            owner_id = f"{os.getpid()}-{os.urandom(6).hex()}"
            if self._history_file:
                try:
                    create_private_file(self._history_file)
                    self._owners_directory.mkdir(mode=0o700, exist_ok=True)
                    lock = FileLock(self._owners_directory / owner_id, timeout_seconds=5)
                    self._lease.enter_context(lock)
                except OSError as error:
                    raise HistoryError(
                        f"The history {self._history_file} cannot be written: {error.strerror}."
                    ) from error
                self._lease.callback(self._delete_lock_file, owner_id)
            self._owner_id = owner_id
        return self._owner_id

    async def is_alive(self, owner_id: str) -> bool:
        return owner_id == self._owner_id or is_locked(self._owners_directory / owner_id)

    async def is_another_alive(self, owner_id: str) -> bool:
        if owner_id == self._owner_id:
            return False
        if not (is_alive := await self.is_alive(owner_id)):
            with suppress(OSError):
                self._delete_lock_file(owner_id)
        return is_alive

    @contextmanager
    def lock_alert_consumer(self) -> Iterator[None]:
        with ExitStack() as stack:
            if file := self._history_file:
                create_private_file(file)
                try:
                    stack.enter_context(FileLock(Path(f"{file}-alerts")))
                except TimeoutError:
                    raise Conflict(f"Another bot is already following {file}.") from None
            yield

    async def acquire_alert_lease(self) -> bool:
        return True  # `lock_alert_consumer` admits only one process

    async def has_alert_lease(self) -> bool:
        return True

    def close(self) -> None:
        self._lease.close()
        self._owner_id = None

    def _delete_lock_file(self, owner_id: str) -> None:
        (self._owners_directory / owner_id).unlink(missing_ok=True)
