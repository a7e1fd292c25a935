"""Environment variables, and the project's `.env`."""

from __future__ import annotations

import io
import os
from pathlib import Path

from dejarun.common.errors import UsageError
from dejarun.common.text_files import read_text
from dejarun.config.settings import Limits


def get_file_version(file: Path) -> tuple[int, ...] | None:
    """Return a value that changes when `file` is edited or replaced, or None if it is missing."""
    if not os.access(file, os.F_OK):  # five times faster than the exception of `stat`
        return None
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size


class Environment:
    """Reads variables, and reloads `.env` when it changes so that a server sees rotated values."""

    def __init__(self, root: Path) -> None:
        self.file = root / ".env"
        self._version: tuple[int, ...] | None = None
        self._text = ""
        self._cache: dict[str, str | None] = {}

    def get_variable(self, name: str) -> str | None:
        return os.environ.get(name) or self.get_file_variable(name)

    def get_file_variable(self, name: str) -> str | None:
        if not self.file.is_file():  # `.env` is also a common name for a virtual environment
            return None
        if (version := get_file_version(self.file)) != self._version:
            self._text = read_text(self.file, Limits().file_bytes)
            self._version, self._cache = version, {}
        if name not in self._cache:
            self._cache[name] = self._parse_variable(name) if name in self._text else None
        return self._cache[name]

    def _parse_variable(self, name: str) -> str | None:
        # Not `dotenv_values`: it expands `${...}` inside a password, and only logs a bad line.
        from dotenv.parser import parse_stream

        value = None
        for binding in parse_stream(io.StringIO(self._text, newline=None)):
            text, line = binding.original
            if binding.error and name in text:
                line += text.count("\n", 0, text.index(name))
                raise UsageError(
                    f"{self.file}:{line}: `{name}` cannot be read. Write `{name}=value`, with "
                    "both quotes or none."
                )
            if binding.key == name:
                value = binding.value
        return value or None
