"""Finds the n8n parameter from which each string of a config came."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from dejarun.common.items import KeyPath
from dejarun_n8n.conversion.result import Origin
from dejarun_n8n.mappings.parameters import ParameterText, is_expression
from dejarun_n8n.model import N8nNode

_EXPRESSION = re.compile(r"\{\{((?:(?!\{\{).)*?)\}\}", re.DOTALL)


def iterate_leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield each value in `value` that is not a dict or a list, with its path."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_leaves(child, (*path, key))
    else:
        yield path, value


def find_origins(config: dict[str, Any], nodes: list[N8nNode]) -> dict[KeyPath, Origin]:
    """Return the origins of the strings in `config` among the parameters of `nodes`.

    A string that a mapping copied knows its origin. For one that a mapping built, the origin is
    the parameter with the longest JavaScript that the string contains.
    """
    fragments = [
        (fragment, text, node.name, path)
        for node in nodes
        for path, text in iterate_leaves(node.parameters)
        if isinstance(text, str)
        for fragment in list_code_fragments(text, path)
    ]
    fragments.sort(key=lambda entry: -len(entry[0]))
    origins = {}
    for config_path, value in iterate_leaves(config):
        if isinstance(value, ParameterText):
            origins[config_path] = Origin(value.node_name, value.path, True)
        elif isinstance(value, str):
            for fragment, text, node_name, path in fragments:
                if fragment in value:
                    origins[config_path] = Origin(node_name, path, text == value)
                    break
    return origins


def list_code_fragments(text: str, path: KeyPath) -> list[str]:
    if is_expression(text):
        fragments = [text, *(match.strip() for match in _EXPRESSION.findall(text))]
    else:
        fragments = [text.strip()] if str(path[-1]).endswith("Code") else []
    return [fragment for fragment in fragments if fragment]
