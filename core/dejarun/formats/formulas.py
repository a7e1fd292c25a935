"""The reversible guard against CSV cells that a spreadsheet would execute."""

from __future__ import annotations

import re

# Leading apostrophes match too, so that the texts `=1` and `'=1` are written differently.
_FORMULA = re.compile(r"'*+(?:[\t\r]|\s*+[-+=@])")
_NEGATIVE_NUMBER = re.compile(r"-\d+([.,]\d+)?")


def add_formula_guard(text: str) -> str:
    return f"'{text}" if _needs_guard(text) else text


def remove_formula_guard(cell: str) -> str:
    """Undo `add_formula_guard` on `cell`. Any other leading apostrophe is data."""
    return cell[1:] if cell[:1] == "'" and _needs_guard(cell[1:]) else cell


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NEGATIVE_NUMBER.fullmatch(text)
