"""Conversion between JSON values and PostgreSQL's parameters and columns, without loss."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.types.json import set_json_loads
from psycopg.types.numeric import Int4
from psycopg.types.string import TextLoader

from dejarun import encode_json
from dejarun.nodes import Json
from dejarun_nodes.sql.results import build_sql_error
from dejarun_nodes.sql.statements import Statement

_PLACEHOLDERS = {
    ":": re.compile(r"(?<![:\w\])]):([^\W\d]\w*)"),
    "$": re.compile(r"(?<![\w$])\$([1-9]\d*)"),
    "?": re.compile(r"\?"),
}
_ARRAY_PREFIX = re.compile(r"\b(ANY|ALL)\s*\(\s*\Z", re.IGNORECASE)
_ARRAY_SUFFIX = re.compile(r"\s*(::|AS\b)[\w\s.]+(\([\d\s,]+\))?\s*\[", re.IGNORECASE)
_NATIVE_TYPES = frozenset({"bool", "int2", "int4", "int8", "oid", "bytea", "json", "jsonb"})
_INT4_RANGE = range(-(2**31), 2**31)


class Placeholder(NamedTuple):
    key: str | int
    is_array: bool


class BoundStatement(NamedTuple):
    """A statement whose placeholders are rewritten as `$1`, `$2` and so on."""

    text: str
    placeholders: tuple[Placeholder, ...]

    def convert_parameters(self, values: Json, row_index: int | None = None) -> list[object]:
        """Return the values to bind. `row_index` is the index of `values` in `rows`."""
        parameters = []
        for key, is_array in self.placeholders:
            try:
                value = values[key]
            except (LookupError, TypeError):
                source = "params" if row_index is None else f"rows[{row_index}]"
                name = f"`:{key}`" if isinstance(key, str) else f"placeholder {key + 1}"
                field = ("params" if row_index is None else "rows",)
                raise build_sql_error(f"`{source}` has no value for {name}.", field) from None
            if type(value) is not str:
                value = _convert_element(value) if is_array else _convert_value(value)
            parameters.append(value)
        return parameters


@lru_cache(maxsize=256)
def rewrite_placeholders(statement: Statement, *, is_positional: bool) -> BoundStatement:
    masked_text = statement.masked_text
    style = "$" if _PLACEHOLDERS["$"].search(masked_text) else "?" if is_positional else ":"
    numbers: dict[Placeholder, int] = {}
    parts, position = [], 0
    for index, match in enumerate(_PLACEHOLDERS[style].finditer(masked_text)):
        key = index if style == "?" else int(match[1]) - 1 if style == "$" else match[1]
        is_array = bool(
            _ARRAY_PREFIX.search(masked_text, max(match.start() - 80, 0), match.start())
            or _ARRAY_SUFFIX.match(masked_text, match.end())
        )
        number = numbers.setdefault(Placeholder(key, is_array), len(numbers) + 1)
        parts += [statement.text[position : match.start()], f" ${number} "]
        position = match.end()
    return BoundStatement("".join(parts) + statement.text[position:], tuple(numbers))


def _convert_value(value: Json) -> object:
    """Convert the JSON `value` to a query parameter with the type of the equivalent SQL literal.

    Text is left for the server to infer its type.
    """
    value_type = type(value)
    if value_type is int:
        return Int4(value) if value in _INT4_RANGE else value
    if value_type is float:
        return Decimal(repr(value))
    return encode_json(value).decode() if value_type is dict or value_type is list else value


def _convert_element(value: Json) -> object:
    """Convert a list to an array of text elements, whose type the server infers."""
    if isinstance(value, list):
        return [_convert_element(element) for element in value]
    return value if value is None or isinstance(value, str) else encode_json(value).decode()


def _parse_float(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _parse_json_number(text: str) -> float | str:
    return number if Decimal(repr(number := float(text))) == Decimal(text) else text


def _format_timestamp(text: str, *, is_n8n: bool = False) -> str:
    try:
        timestamp = datetime.fromisoformat(text)
        if timestamp.tzinfo:
            timestamp = timestamp.astimezone(UTC)
    except (ValueError, OverflowError):  # `infinity`, or a year outside 1 to 9999
        return text
    if is_n8n:  # a JavaScript `Date`, in a process whose time zone is UTC
        return f"{timestamp.replace(tzinfo=None).isoformat(timespec='milliseconds')}Z"
    return timestamp.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _create_loader(parse: Callable[[str], Json]) -> type[Loader]:
    class ParsingLoader(Loader):
        def load(self, data: Buffer) -> Json:
            return parse(bytes(data).decode())

    return ParsingLoader


@lru_cache(maxsize=2)
def create_adapters(*, is_n8n: bool = False) -> AdaptersMap:
    """Return adapters that load each type as a JSON value, by default as PostgreSQL's text."""
    adapters = AdaptersMap(psycopg.adapters)
    for type_info in adapters.types:
        if type_info.name not in _NATIVE_TYPES or (is_n8n and type_info.name == "int8"):
            adapters.register_loader(type_info.oid, TextLoader)
    adapters.register_loader(adapters.types["bytea"].array_oid, TextLoader)
    for name in ("float4", "float8"):
        adapters.register_loader(name, _create_loader(_parse_float))
    for name in ("timestamp", "timestamptz", *(["date"] if is_n8n else [])):
        adapters.register_loader(name, _create_loader(partial(_format_timestamp, is_n8n=is_n8n)))
    set_json_loads(msgspec.json.Decoder(float_hook=_parse_json_number).decode, adapters)
    return adapters
