"""Float parsing that reports lost precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal

# A float keeps any 15 significant digits, and prints with at most 17.
_EXACT_DIGITS = 15
_FLOAT_DIGITS = 17


def to_float(text: str, on_rounded: Callable[[str], None]) -> float:
    """Parse `text` as a float, and call `on_rounded(text)` if digits are lost.

    Raises ValueError on overflow or underflow.
    """
    number = float(text)
    if math.isinf(number) or (not number and text.lower().partition("e")[0].strip("+-0.")):
        raise ValueError("a number is out of range")
    if len(text) > _EXACT_DIGITS and number and repr(number) != text and _is_rounded(text, number):
        on_rounded(text)
    return number


def _is_rounded(text: str, number: float) -> bool:
    digit_count = len(text.lower().partition("e")[0].replace(".", "").strip("+-0"))
    if digit_count > _FLOAT_DIGITS:
        return True
    if (exact := Decimal(text)) == Decimal(repr(number)):
        return False
    # `%.17g` prints 0.1 as 0.10000000000000001, which is the same float and loses nothing.
    return abs(number) >= 2**53 or exact != Decimal(f"{number:.{digit_count - 1}e}")
