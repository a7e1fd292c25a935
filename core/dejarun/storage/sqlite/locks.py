"""Advisory file locks, which the operating system releases when their process exits."""

from __future__ import annotations

import fcntl
import os
import time
from pathlib import Path

_RETRY_INTERVAL_SECONDS = 0.001


class FileLock:
    """An exclusive lock on a file. Child processes do not inherit it."""

    def __init__(self, file: Path, timeout_seconds: float = 0) -> None:
        self._file = file
        self._timeout_seconds = timeout_seconds
        self._descriptor = -1

    def __enter__(self) -> None:
        self._descriptor = os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600)
        deadline = time.monotonic() + self._timeout_seconds
        while not _try_lock(self._descriptor, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                os.close(self._descriptor)
                raise TimeoutError(f"another process has held it for {self._timeout_seconds:.0f} s")
            time.sleep(_RETRY_INTERVAL_SECONDS)

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def is_locked(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            return not _try_lock(stream.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def get_owners_directory(history_file: Path) -> Path:
    """Return the directory of lock files. It is hidden, so `history.db*` matches only files."""
    return history_file.parent / f".{history_file.name}-owners"
