"""The labels under which n8n's editor shows parameters."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

from dejarun.common.items import KeyPath
from dejarun.expressions.missing_paths import get_path_value

LABELS_FILE = Path(__file__).with_name("labels.json")
"""Labels by node type and dotted parameter name, from `python -m benchmarks.n8n.labels`."""
_OPERAND_LABELS = {"leftValue": "left value", "rightValue": "right value"}


@cache
def _load_labels() -> dict[str, dict[str, str]]:
    labels: dict[str, dict[str, str]] = json.loads(LABELS_FILE.read_bytes())
    return labels


def find_label(node: dict[str, Any], path: KeyPath) -> str | None:
    """Return a label such as `Fields to Set > title`, or None if the parameter's is unknown."""
    labels = _load_labels().get(node["type"], {})
    parts, names = [], []
    for depth, key in enumerate(path, 1):
        if isinstance(key, int):
            entry = get_path_value(node["parameters"], path[:depth])
            name = entry.get("name") if isinstance(entry, dict) and path[-1] != "name" else None
            parts.append(name if isinstance(name, str) and name else f"#{key + 1}")
            continue
        names.append(key)
        if label := labels.get(".".join(names)) or (parts and _OPERAND_LABELS.get(key)):
            parts.append(label)
        elif not parts:
            return None
    return " > ".join(parts)
