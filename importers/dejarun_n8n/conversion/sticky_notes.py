"""Assigns each sticky note to the node that it describes."""

from __future__ import annotations

import math

from dejarun_n8n.model import N8nNode

_DEFAULT_SIZE = {"width": 240, "height": 160}
_MAX_DISTANCE = 200
"""A note that is farther than this from every node describes the whole workflow."""


def assign_sticky_notes(notes: list[N8nNode], nodes: list[N8nNode]) -> dict[str | None, list[str]]:
    """Return the texts of `notes` by node name, or under None for the whole workflow.

    A note belongs to the first of `nodes` that it covers, or else to the nearest.
    """
    texts: dict[str | None, list[str]] = {}
    for note in sorted(notes, key=lambda note: note.position):
        content = note.parameters.get("content")
        if isinstance(content, str) and content.strip():
            distance, index = min((_measure_distance(note, n), i) for i, n in enumerate(nodes))
            name = nodes[index].name if distance <= _MAX_DISTANCE else None
            texts.setdefault(name, []).append(content)
    return texts


def _measure_distance(note: N8nNode, node: N8nNode) -> float:
    gaps = []
    for start, point, key in zip(note.position, node.position, _DEFAULT_SIZE, strict=True):
        size = note.parameters.get(key)
        size = size if isinstance(size, int | float) and 0 < size < 1e9 else _DEFAULT_SIZE[key]
        gaps.append(max(start - point, 0, point - start - size))
    return math.hypot(*gaps)
