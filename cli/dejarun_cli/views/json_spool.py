"""Print a JSON object that has one list of any length."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO

from dejarun import Json, encode_json
from dejarun_cli.terminal import escape_control_characters

_SPOOLED_BYTES = 2**20


class JsonSpool:
    """Buffers the values of a JSON list in a temporary file, to print them inside one object.

    Memory use is constant, and standard output still gets exactly one object if an error occurs.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool

    @classmethod
    @contextmanager
    def open_spool(cls) -> Iterator[JsonSpool]:
        with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
            yield cls(spool)

    def add_value(self, value: Json) -> None:
        self._spool.write(encode_json(value) + b"\n")

    def print_object(self, value: Mapping[str, Json], key: str) -> None:
        """Print `value` as JSON, with the spooled values in its empty list `value[key]`."""
        stream, is_terminal = sys.stdout.buffer, sys.stdout.isatty()

        def write_bytes(data: bytes) -> None:
            stream.write(escape_control_characters(data.decode()).encode() if is_terminal else data)

        opening, list_start, closing = encode_json(value).partition(f'"{key}":['.encode())
        write_bytes(opening + list_start)
        self._spool.seek(0)
        for index, line in enumerate(self._spool):
            write_bytes(b"," + line[:-1] if index else line[:-1])
        write_bytes(closing + b"\n")
