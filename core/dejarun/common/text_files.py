"""Reading of user-supplied UTF-8 text files."""

from __future__ import annotations

from pathlib import Path

from dejarun.common.errors import NotFound, UsageError


def decode_text(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path, max_bytes: int, limit_name: str = "file_bytes") -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise NotFound(f"{path}: there is no such file.") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise UsageError(f"{path}: larger than {max_bytes:,} bytes (`limits.{limit_name}`).")
    return decode_text(data, str(path))
