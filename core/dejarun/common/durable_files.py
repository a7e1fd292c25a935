"""Atomic file replacement, and appends that roll back on failure."""

from __future__ import annotations

import errno
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_append_lock = threading.Lock()  # the iterations of a concurrent loop may share a file


def replace_file(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace the content of `path` with `data` atomically and durably. A new file gets `mode`."""
    _prepare_writable_path(path)
    temporary = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    _sync_directory(path.parent)


def append_to_file(path: Path, build_data: Callable[[BinaryIO], bytes]) -> None:
    """Append the bytes that `build_data` returns to `path`, and truncate if the write fails.

    `build_data` receives the open file, so that it can read the existing content.
    """
    _prepare_writable_path(path)
    with _append_lock, path.open("a+b", buffering=0) as file:
        file.seek(0)
        data = memoryview(build_data(file))
        size = file.seek(0, os.SEEK_END)
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
    if not size:
        _sync_directory(path.parent)


def _prepare_writable_path(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file")
    if path.exists() and not os.access(path, os.W_OK):  # a rename ignores the file's mode
        raise OSError(errno.EACCES, "it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # the write succeeded, and not every system can fsync a directory
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
