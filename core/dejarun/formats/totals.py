"""Recognizing a last CSV row of totals, which would double every sum if read as data."""

from __future__ import annotations

import math
import re
from typing import Literal

from dejarun.formats.csv_dialect import NUMERAL

Confidence = Literal["likely", "possible"]

_ENGLISH_LABEL = re.compile(r"\s*((grand |sub-?)?totals?|sum)\s*:?\s*", re.IGNORECASE)
_UNIT = r"(?:[A-Z]{0,2}[$¢-¥\u20a0-\u20bf]|[A-Z]{3}\s|\s[^\W\d]{1,3}\.?|[%円元])"
_AMOUNT = re.compile(rf"[-+]?{_UNIT}?\s?[-+]?\d[\d.,'’\s]*{_UNIT}?")
_DECORATION = re.compile(r"[^\d.,\n-]+")
_NUMBER_LINE = re.compile(r"^-?\d{1,30}(?:\.\d*)?$", re.MULTILINE)
_MAX_AMOUNT_LENGTH = 40
_SAMPLE_SIZE = 20


def detect_totals_row(rows: list[list[str]], width: int) -> Confidence | None:
    """Return how probable it is that the last of `rows` totals the others, or None if it is data.

    One sum of two values, or a sum below 10, occurs in ordinary data and is only "possible".
    """
    if len(rows) < 2:
        return None
    data, last = rows[:-1], [cell.strip() for cell in rows[-1][:width]]
    if (
        width > 1
        and _ENGLISH_LABEL.fullmatch(last[0])
        and all(not cell or NUMERAL.fullmatch(cell) for cell in last[1:])
    ):
        return "likely"
    amounts = [
        i for i, c in enumerate(last) if len(c) < _MAX_AMOUNT_LENGTH and _AMOUNT.fullmatch(c)
    ]
    if any(_is_counter(rows, index) for index in amounts):
        return None
    sums = [match for i in amounts if (match := _match_sum([row[i] for row in data], last[i]))]
    if not sums:
        return None
    texts = [index for index, cell in enumerate(last) if cell and index not in amounts]
    label_count = sum(all(row[i].strip() != last[i] for row in data) for i in texts)
    if not last[0] and all(row[0].strip() for row in data):
        return "likely"
    if texts and not label_count:
        return None  # every text, such as a region, also occurs in the data
    is_distinctive = any(count > 2 and abs(total) >= 10 for count, total in sums)
    if label_count <= 1 and (is_distinctive or len(sums) > 1):
        return "likely"
    return "possible" if is_distinctive or label_count == 1 else None


def _is_counter(rows: list[list[str]], index: int) -> bool:
    """Return whether column `index` holds consecutive integers in the last three `rows`."""
    cells = [row[index].strip() for row in rows[-3:]]
    if not all(cell.isdecimal() and len(cell) < _MAX_AMOUNT_LENGTH for cell in cells):
        return False
    return [int(cell) - int(cells[0]) for cell in cells] == [0, 1, 2]


def _match_sum(cells: list[str], total_cell: str) -> tuple[int, float] | None:
    """Return (non-zero addend count, total) if `total_cell` is the sum of `cells`."""
    column = "\n".join(cells)
    for decimal_mark in ".," if "," in column or "." in column else ".":
        totals = _parse_amounts(total_cell, decimal_mark)
        if len(totals) != 1 or not (total := totals[0]):
            continue
        sample = _parse_amounts("\n".join(cells[:_SAMPLE_SIZE]), decimal_mark)
        if "-" not in column and sum(sample) > total * 1.001:
            continue
        addends = list(filter(None, _parse_amounts(column, decimal_mark)))
        # A spreadsheet adds unrounded values and exports rounded ones.
        decimals = len(_DECORATION.sub("", total_cell).partition(decimal_mark)[2])
        rounding = math.sqrt(len(addends)) * 10.0**-decimals if decimals else 0
        tolerance = min(rounding, abs(total) / 1000)
        if len(addends) > 1 and math.isclose(
            math.fsum(addends), total, rel_tol=1e-13, abs_tol=tolerance
        ):
            return len(addends), total
    return None


def _parse_amounts(lines: str, decimal_mark: str) -> list[float]:
    """Parse one amount per line, without currencies and group separators. Skip other lines."""
    group_separator = "," if decimal_mark == "." else "."
    digits = _DECORATION.sub("", lines).replace(group_separator, "").replace(",", ".")
    return list(map(float, _NUMBER_LINE.findall(digits)))
