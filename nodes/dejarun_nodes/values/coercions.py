"""JavaScript's implicit conversions and comparisons, for JSON values and `UNDEFINED`."""

from __future__ import annotations

import math
import re
from decimal import Decimal

from dejarun.nodes import UNDEFINED, Json

_DECIMAL = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|Infinity)")
_PREFIXED_INTEGER = re.compile(r"0(x[0-9a-f]+|o[0-7]+|b[01]+)", re.IGNORECASE)
_MAX_SAFE_INTEGER = 2**53


def is_number(value: Json) -> bool:
    return type(value) in (int, float)


def is_nullish(value: Json) -> bool:
    return value is None or value is UNDEFINED


def is_truthy(value: Json) -> bool:
    if isinstance(value, dict | list):
        return True
    return value is not UNDEFINED and value == value and bool(value)


def normalize_number(number: float) -> int | float:
    """Return `number` as an integer if JSON would write it as one."""
    is_whole = isinstance(number, float) and number.is_integer()
    return int(number) if is_whole and abs(number) <= _MAX_SAFE_INTEGER else number


def coerce_to_number(value: Json) -> int | float:
    """Return `Number(value)`, which may be NaN."""
    if is_number(value):
        return value  # type: ignore[no-any-return]
    if value is None or isinstance(value, bool):
        return int(bool(value))
    text = coerce_to_string(value).strip().strip("\ufeff") or "0"
    if _PREFIXED_INTEGER.fullmatch(text):
        return int(text, 0)
    return normalize_number(float(text)) if _DECIMAL.fullmatch(text) else math.nan


def coerce_to_string(value: Json) -> str:
    """Return `String(value)`."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ",".join("" if element is None else coerce_to_string(element) for element in value)
    if isinstance(value, dict):
        return "[object Object]"
    if is_number(value):
        return _format_number(value)
    return "undefined" if value is UNDEFINED else "null" if value is None else str(value).lower()


def stringify_json(value: Json) -> str:
    """Return `JSON.stringify(value)`."""
    import json

    if isinstance(value, dict):
        members = (f"{stringify_json(key)}:{stringify_json(v)}" for key, v in value.items())
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(stringify_json, value))}]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return coerce_to_string(value)


def is_strictly_equal(left: Json, right: Json) -> bool:
    """Return `left === right`. Objects and arrays are never equal."""
    if isinstance(left, dict | list) or isinstance(left, bool) != isinstance(right, bool):
        return False
    return bool(left == right)


def is_less(left: Json, right: Json, *, or_equal: bool = False) -> bool:
    """Return `left < right`, or `left <= right`."""
    if isinstance(left, str | list | dict) and isinstance(right, str | list | dict):
        left, right = (
            coerce_to_string(value).encode("utf-16-be", "surrogatepass") for value in (left, right)
        )
    else:
        left, right = coerce_to_number(left), coerce_to_number(right)
    return bool(left <= right if or_equal else left < right)


def _format_number(number: float) -> str:
    if isinstance(number, int):
        return str(number)
    if not math.isfinite(number):
        return repr(number).replace("inf", "Infinity").replace("nan", "NaN")
    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return format(Decimal(repr(number + 0.0)), "f").removesuffix(".0")
    return format(Decimal(repr(number)), "e")
