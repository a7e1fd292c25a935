"""Incremental reading of a workflow's YAML, which parses only the entries of `nodes` that changed.

Each run of unchanged entries is replaced by a placeholder entry, and the shortened text is parsed.
If that fails, or if a placeholder is not read as an entry of `nodes`, the whole text is parsed.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from dejarun.common.items import Json, KeyPath
from dejarun.config.settings import Limits
from dejarun.workflow.source import Source
from dejarun.workflow.yaml_reader import read_yaml

_Spans: TypeAlias = dict[KeyPath, tuple[int, int]]


class _Entry(NamedTuple):
    """A parsed entry of `nodes`, with its part of each table of the `Source`."""

    id: str
    data: Json
    offset: int
    """The offset of its key in the text that `values` and `keys` refer to."""
    values: _Spans
    keys: _Spans
    scalar_texts: dict[KeyPath, str]
    commented_scalars: dict[KeyPath, Json]


_TABLE_NAMES = "values", "keys", "scalar_texts", "commented_scalars"
_EntriesById: TypeAlias = dict[str | int, tuple[int, _Entry]]
"""Entries, each with the offset of its key in the current text."""


class _EntryIndex(NamedTuple):
    line_prefix: str
    """The line break and indentation before each key."""
    entries: dict[str, _Entry]
    """By the text from an entry's key to the next key, so the last entry is absent."""


class _Placeholder(NamedTuple):
    offset: int
    """The offset of its key in the shortened text."""
    shift: int
    """The difference between the offsets in the whole and in the shortened text, after it."""
    replaced: _EntriesById


class _ShiftedSpans(Mapping[KeyPath, tuple[int, int]]):
    """The spans of the parsed text, and those of reused entries, which are shifted on access."""

    def __init__(self, parsed: _Spans, reused: _EntriesById, table_name: str) -> None:
        self._parsed = parsed
        self._reused = reused
        self._table_name = table_name

    def __getitem__(self, path: KeyPath) -> tuple[int, int]:
        if len(path) < 2 or path[1] not in self._reused or path[0] != "nodes":
            return self._parsed[path]
        offset, entry = self._reused[path[1]]
        start, end = getattr(entry, self._table_name)[path]
        return start + offset - entry.offset, end + offset - entry.offset

    def __iter__(self) -> Iterator[KeyPath]:
        yield from self._parsed
        for _, entry in self._reused.values():
            yield from getattr(entry, self._table_name)

    def __len__(self) -> int:
        tables = [getattr(entry, self._table_name) for _, entry in self._reused.values()]
        return len(self._parsed) + sum(map(len, tables))


_indexes: WeakKeyDictionary[Source, _EntryIndex | None] = WeakKeyDictionary()


def reread_yaml(text: str, name: str, limits: Limits, previous: Source) -> Source:
    """Return the result of `read_yaml`, reusing the unchanged nodes of `previous`."""
    if previous not in _indexes:
        _indexes[previous] = _index_entries(previous)
    index = _indexes[previous]
    source = index and _read_changed_entries(text.removeprefix("\ufeff"), name, limits, index)
    return source or read_yaml(text, name, limits)


def _index_entries(source: Source) -> _EntryIndex | None:
    """Index the entries of `nodes`, or return None if they cannot be read independently."""
    nodes = source.data.get("nodes") if isinstance(source.data, dict) else None
    if not (source.is_context_free and nodes and isinstance(nodes, dict)):
        return None
    text, offsets = source.text, [source.keys["nodes", id][0] for id in nodes]
    if source.values["nodes",][0] != offsets[0]:  # a flow mapping, or one with a tag
        return None
    line_prefix = "\n" + " " * (offsets[0] - text.rfind("\n", 0, offsets[0]) - 1)
    by_text, by_id = {}, {}
    for (id, data), (start, end) in zip(nodes.items(), pairwise(offsets), strict=False):
        if text.endswith(line_prefix, 0, start) and text.endswith(line_prefix, 0, end):
            by_text[text[start:end]] = by_id[id] = _Entry(id, data, start, {}, {}, {}, {})
    for table_name in _TABLE_NAMES:
        for path, value in getattr(source, table_name).items():
            if len(path) > 1 and path[1] in by_id and path[0] == "nodes":
                getattr(by_id[path[1]], table_name)[path] = value
    return _EntryIndex(line_prefix, by_text)


def _read_changed_entries(
    text: str, name: str, limits: Limits, index: _EntryIndex
) -> Source | None:
    shortened_text, placeholders = _shorten_text(text, index)
    if not placeholders:
        return None
    shortened = read_yaml(shortened_text, name, limits)
    if not shortened.is_context_free:
        return None
    for id, placeholder in placeholders:
        is_key = shortened.keys.get(("nodes", id), (None,))[0] == placeholder.offset
        if not is_key or shortened.data["nodes"][id] != 0:
            return None
    parsed_index = _index_entries(shortened)
    if parsed_index is None or parsed_index.line_prefix != index.line_prefix:
        return None
    placeholders_by_id = dict(placeholders)
    source = _expand_placeholders(shortened, text, placeholders_by_id)
    if source is None or len(source.values) > limits.yaml_values:
        return None  # `read_yaml` reports the problem
    entries = {
        entry_text: entry
        for entry_text, entry in parsed_index.entries.items()
        if entry.id not in placeholders_by_id
    }
    outdated_ids = shortened.data["nodes"].keys() - placeholders_by_id.keys()
    nodes = source.data["nodes"]
    for entry_text, entry in index.entries.items():
        if entry.id in nodes and entry.id not in outdated_ids:
            entries[entry_text] = entry
    _indexes[source] = _EntryIndex(index.line_prefix, entries)
    return source


def _shorten_text(text: str, index: _EntryIndex) -> tuple[str, list[tuple[str, _Placeholder]]]:
    """Replace each run of entries of `index` in `text`. A placeholder has its first entry's id."""
    offsets = [match.end() for match in re.finditer(rf"{index.line_prefix}(?=\w)", text)]
    chunks = [(start, end, index.entries.get(text[start:end])) for start, end in pairwise(offsets)]
    parts: list[str] = []
    placeholders, position, shift = [], 0, 0
    for _, group in groupby(chunks, lambda chunk: chunk[2] is None):
        run = list(group)
        start, end, first = run[0][0], run[-1][1], run[0][2]
        if first is None:
            continue
        replaced: _EntriesById = {entry.id: (offset, entry) for offset, _, entry in run if entry}
        if len(replaced) < len(run):
            return text, []  # a repeated key
        replacement = f"{first.id}: 0{index.line_prefix}"
        parts += text[position:start], replacement
        offset, shift = start - shift, shift + end - start - len(replacement)
        placeholders.append((first.id, _Placeholder(offset, shift, replaced)))
        position = end
    return "".join([*parts, text[position:]]), placeholders


def _expand_placeholders(
    shortened: Source, text: str, placeholders: dict[str, _Placeholder]
) -> Source | None:
    """Return the source of the whole `text`, or None if it has a repeated node id."""
    source = Source(text, shortened.name)
    source.is_context_free = True
    source.scalar_texts = shortened.scalar_texts
    source.commented_scalars = shortened.commented_scalars
    pairs: list[tuple[Any, Json]] = []
    reused: _EntriesById = {}
    for id, data in shortened.data["nodes"].items():
        if id in placeholders:
            reused |= (replaced := placeholders[id].replaced)
            pairs += [(entry.id, entry.data) for _, entry in replaced.values()]
        else:
            pairs.append((id, data))
    source.data = shortened.data | {"nodes": dict(pairs)}
    if len(source.data["nodes"]) < len(pairs):
        return None
    for _, entry in reused.values():
        source.scalar_texts |= entry.scalar_texts
        source.commented_scalars |= entry.commented_scalars
    starts = [placeholder.offset for placeholder in placeholders.values()]
    shifts = [0, *(placeholder.shift for placeholder in placeholders.values())]

    def shift_spans(table_name: str) -> _ShiftedSpans:
        parsed = {
            path: (
                start + shifts[bisect_left(starts, start)],
                end + shifts[bisect_left(starts, end)],
            )
            for path, (start, end) in getattr(shortened, table_name).items()
            if not (len(path) == 2 and path[0] == "nodes" and path[1] in placeholders)
        }
        return _ShiftedSpans(parsed, reused, table_name)

    source.values, source.keys = shift_spans("values"), shift_spans("keys")
    return source
