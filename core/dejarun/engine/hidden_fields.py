"""Keeps the fields that a script cannot observe out of JavaScript.

Each run of consecutive hidden keys is replaced by one marker key, whose value is the item's index.
A script copies a marker as it would copy the fields, and the markers in its result are expanded.
If the result could differ from that of whole items, the script runs again on whole items.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from itertools import groupby
from os import urandom
from typing import TYPE_CHECKING, NamedTuple

from dejarun.common.items import Item, Json, encode_json
from dejarun.expressions.visible_keys import find_visible_keys

if TYPE_CHECKING:
    from dejarun.engine.state import StepState

# Below these sizes, JavaScript parses and writes the fields about as fast as they are hidden.
_MIN_ITEM_BYTES = 512
_MIN_INPUT_BYTES = 2**15
_SAMPLE_COUNT = 4
# A script that copies fields more often gets whole items, so that its memory limit applies.
_MAX_REPEATED_FIELDS = 2_000_000
_EXACT_TYPES = frozenset({str, int, bool, type(None)})
_MASKED_DIGITS = bytes.maketrans(b"123456789}]", b"000000000,,")
# JavaScript moves an integer-like key to the front, and writes a whole number without `.0`.
_INTEGER_KEY = re.compile(rb'"00*":')
_LARGE_FLOAT = re.compile(rb"e\+?000?,")
_WHOLE_FLOAT = re.compile(rb"\.0[,}\]]")


class _Run(NamedTuple):
    """Consecutive hidden keys of one item, the first of which has the index `start`."""

    start: int
    keys: tuple[str, ...]


class _NotEquivalentError(Exception):
    """The expanded result could differ from the one that whole items give."""


async def run_with_hidden_fields(
    step: StepState, source: str, send_script: Callable[[list[Item]], Awaitable[Json]]
) -> Json:
    """Return the response of `send_script` for the items of `step`, and hide fields if possible.

    The response starts with the returned `[json, binary, parents]` entries and the errors.
    """
    items = step.items
    if not _is_input_large(items) or (visible_keys := find_visible_keys(source)) is None:
        return await send_script(items)
    fields = _HiddenFields(items, visible_keys)
    response = await send_script(fields.build_reduced_items())
    returned, errors, *_ = response
    try:
        if errors:  # an error's message can include a thrown item
            raise _NotEquivalentError
        for entry in returned:
            entry[:2] = map(fields.expand_markers, entry[:2])
    except _NotEquivalentError:
        with step.suppress_logs():  # the first execution wrote the same lines
            return await send_script(items)
    return response


def _is_input_large(items: list[Item]) -> bool:
    samples = items[:: len(items) // _SAMPLE_COUNT + 1]
    item_bytes = len(encode_json(samples)) // max(1, len(samples))
    return item_bytes >= _MIN_ITEM_BYTES and item_bytes * len(items) >= _MIN_INPUT_BYTES


class _HiddenFields:
    def __init__(self, items: list[Item], visible_keys: frozenset[str]) -> None:
        self._items = items
        self._visible_keys = visible_keys
        self._marker_prefix = f"#{urandom(8).hex()}-"
        self._runs: dict[str, _Run] = {}
        self._hidden_values: dict[tuple[int, int], list[Json]] = {}
        self._repeated_field_count = 0

    def build_reduced_items(self) -> list[Item]:
        layouts: dict[tuple[str, ...], list[str]] = {}
        reduced = []
        for index, item in enumerate(self._items):
            json = item.json
            layout = layouts.get(keys := tuple(json))
            if layout is None:
                layout = layouts[keys] = self._build_layout(keys)
            reduced.append(Item({key: json.get(key, index) for key in layout}, item.binary))
        return reduced

    def expand_markers(self, value: Json) -> Json:
        """Return `value` with each marker replaced by its fields. Raises _NotEquivalentError."""
        if type(value) is list:
            return [self.expand_markers(v) if type(v) in (dict, list) else v for v in value]
        if type(value) is not dict:
            return value
        expanded: dict[str, Json] = {}
        key_count = len(value)
        for key, child in value.items():
            if run := self._runs.get(key):
                values = self._get_hidden_values(run, child)
                expanded.update(zip(run.keys, values, strict=True))
                key_count += len(values) - 1
            else:
                expanded[key] = self.expand_markers(child) if type(child) in (dict, list) else child
        if len(expanded) != key_count:  # the script merged objects that have a hidden key in common
            raise _NotEquivalentError
        return expanded

    def _get_hidden_values(self, run: _Run, index: int) -> list[Json]:
        values = self._hidden_values.get((run.start, index))
        if values is None:
            values = list(self._items[index].json.values())[run.start : run.start + len(run.keys)]
            if not _is_unchanged_by_javascript(values):
                raise _NotEquivalentError
            self._hidden_values[run.start, index] = values
        else:
            self._repeated_field_count += len(values)
            if self._repeated_field_count > _MAX_REPEATED_FIELDS:
                raise _NotEquivalentError
        return values

    def _build_layout(self, keys: tuple[str, ...]) -> list[str]:
        """Return `keys` with a new marker in place of each run of hidden keys."""
        layout: list[str] = []
        start = 0
        for is_visible, group in groupby(keys, self._is_visible):
            run = _Run(start, tuple(group))
            start += len(run.keys)
            if is_visible:
                layout += run.keys
            else:
                layout.append(marker := f"{self._marker_prefix}{len(self._runs)}")
                self._runs[marker] = run
        return layout

    def _is_visible(self, key: str) -> bool:
        return key in self._visible_keys or key[:1] in "-0123456789"


def _is_unchanged_by_javascript(values: list[Json]) -> bool:
    """Whether JavaScript would write `values` back as they are. False negatives are possible."""
    if _EXACT_TYPES.issuperset(map(type, values)):
        return True
    data = encode_json([value for value in values if type(value) not in _EXACT_TYPES])
    masked = data.translate(_MASKED_DIGITS)
    return not (
        _WHOLE_FLOAT.search(data) or _LARGE_FLOAT.search(masked) or _INTEGER_KEY.search(masked)
    )
