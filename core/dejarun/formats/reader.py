"""Decoding and parsing of data files."""

from __future__ import annotations

import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from dejarun.common.errors import NodeError, NotFound, UsageError
from dejarun.common.extras import require_extra
from dejarun.common.items import Json
from dejarun.config.settings import Limits
from dejarun.formats.json_text import read_json
from dejarun.formats.options import DataFormat, InputOptions, infer_format
from dejarun.formats.parser_context import ParserContext

_OPENS_JSON = re.compile(r"\s*(\{|\[\s*([\[\]{\"\d-]|$|true|false|null)|//|/\*)")
_ENDS_LINES_WITH_LF = re.compile(r"[^\r\n]*+\n")
_CHUNK_BYTES = 2**20
_EXPORT_ADVICE = "If it is a workbook, name or save it as .xlsx, or export the sheet as CSV."
_BINARY_SIGNATURES = {
    b"PK\x03\x04": f"a workbook (.xlsx, .ods) or another ZIP archive, not text. {_EXPORT_ADVICE}",
    b"\xd0\xcf\x11\xe0\xa1\xb1": f"an Office file (.xls, .doc), not text. {_EXPORT_ADVICE}",
    b"\x1f\x8b\x08": "a gzip archive, not text. Decompress it first.",
    b"%PDF-1.": "a PDF document, not text.",
}


class ReadContext(ParserContext):
    """Reads, decodes and parses one file."""

    def parse_values(self, data: bytes, format: DataFormat | None) -> list[Json]:
        """Parse `data` into one value per array element, line or row.

        If `format` is None, it is detected from the first characters.
        """
        if format == "xlsx":
            with require_extra("xlsx"):
                from dejarun.formats.xlsx_reader import read_workbook

            return read_workbook(data, self)
        if format == "xml":
            from dejarun.formats.xml_reader import read_xml

            return read_xml(data, self)
        if format == "feed":
            return self.parse_feed(data)
        raw_text = self._decode_text(data)
        text = _normalize_line_ends(raw_text)
        if not text or text.isspace():
            if format in ("jsonl", "csv"):
                self.warn(f"{self.name} is empty, so it gave no items.")
                return []
            raise self.create_error(None, "it is empty.")
        if format == "csv" or not (format or _OPENS_JSON.match(text)):
            from dejarun.formats.csv_reader import read_table

            # Where rows end with LF, a CR is cell data and not the platform's line end.
            return read_table(raw_text if _ENDS_LINES_WITH_LF.match(raw_text) else text, self)
        return read_json(text, self, lines=format == "jsonl")

    def parse_feed(self, data: bytes, base_url: str = "") -> list[Json]:
        """Parse `data` as RSS or Atom, and resolve relative links against `base_url`."""
        from dejarun.formats.feeds import read_feed

        return read_feed(data, self, base_url)

    def parse_document(self, data: bytes) -> Json:
        """Parse `data` as one JSON document of any type."""
        values = self.parse_values(data, "json")
        return (
            values if len(values) != 1 or self.decode_text(data).lstrip()[0] == "[" else values[0]
        )

    def decode_text(self, data: bytes) -> str:
        """Decode `data`, remove its byte-order mark, and normalize line endings to `\\n`."""
        return _normalize_line_ends(self._decode_text(data))

    def _decode_text(self, data: bytes) -> str:
        for signature, description in _BINARY_SIGNATURES.items():
            if data.startswith(signature):
                raise self.create_error(None, f"this is {description}")
        encoding = self.options.encoding
        example = "utf-16" if b"\0" in data[:4] else "windows-1252"
        advice = (
            f"Save it as UTF-8, or set its encoding, such"
            f" as {self.format_option('encoding', example)}."
        )
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise self.create_error(
                line, f"this is not {encoding.upper()} text. {advice}"
            ) from None
        if "\0" in text[:2]:
            raise self.create_error(1, f"this is not {encoding.upper()} text. {advice}")
        return text

    def read_bytes(self, stream: BinaryIO) -> bytes:
        max_bytes = self.limits.input_bytes
        buffer = BytesIO()  # unlike joining chunks, `getvalue` makes no copy
        while buffer.write(stream.read(_CHUNK_BYTES)):
            if buffer.tell() > max_bytes:
                raise self.create_error(
                    None, f"it is larger than {max_bytes:,} bytes (`limits.input_bytes`)."
                )
        return buffer.getvalue()


def _normalize_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_input(
    file: Path | BinaryIO,
    limits: Limits,
    options: InputOptions | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Json]:
    """Read the input items of a run from `file`. Each item must be an object."""
    options = options or InputOptions()
    name = str(file) if isinstance(file, Path) else "standard input"
    context = ReadContext(name, options, limits, warn, "--input-option {}={}")
    try:
        if isinstance(file, Path):
            with file.open("rb") as stream:
                data = context.read_bytes(stream)
        else:
            data = context.read_bytes(file)
    except FileNotFoundError:
        raise NotFound(f"{name}: there is no such file.") from None
    except OSError as error:
        raise UsageError(f"{name}: cannot be read: {error.strerror}.") from None
    format = options.format or ("xml" if name.lower().endswith(".xml") else infer_format(name))
    try:
        values = context.parse_values(data, format)
    except NodeError as error:  # a missing extra
        raise UsageError(error.message) from None
    for index, value in enumerate(values):
        if type(value) is not dict:
            raise context.create_error(None, f'item {index} is not an object, such as {{"id": 1}}.')
    return values
