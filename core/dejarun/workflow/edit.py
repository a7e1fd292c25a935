"""Replacement of one node's config in a workflow's text, preserving all other text."""

from __future__ import annotations

import textwrap

import msgspec

from dejarun.common.errors import InvalidWorkflow
from dejarun.common.items import Json, KeyPath, encode_json
from dejarun.config.settings import Limits
from dejarun.expressions.missing_paths import get_path_value
from dejarun.workflow.model import Node
from dejarun.workflow.plain_scalars import check_comments
from dejarun.workflow.source import Source, Span
from dejarun.workflow.yaml_reader import read_yaml


def get_config_text(node: Node) -> str:
    """Return the source text of the config of `node`, dedented."""
    if (*node.path, "config") not in node.source.values:
        return ""
    span = _get_config_span(node)
    column = node.source.get_position(span.start)[1]
    text = node.source.text[span.start : span.end].replace("\r\n", "\n")
    return textwrap.dedent(" " * (column - 1) + text).strip("\n") if "\n" in text else text


def replace_config(node: Node, config: Json) -> str:
    """Return the file's text with the config of `node` replaced by `config` (YAML or mapping)."""
    source = node.source
    text = source.text
    yaml_text = config.replace("\r\n", "\n").strip("\n") if isinstance(config, str) else None
    newline = "\r\n" if "\r\n" in text else "\n"
    start, end = (
        source.values[node.path] if node.path in source.values else source.get_span(node.path)
    )
    if text[start] in "{*" or (*node.path, "type") not in source.keys:
        return _rewrite_node_as_json(
            node, config if yaml_text is None else yaml_text, Span(start, end)
        )
    indent = " " * (source.get_position(source.keys[(*node.path, "type")][0])[1] - 1)
    lines = textwrap.indent(yaml_text, f"{indent}  ") if yaml_text else None
    value = (
        f"\n{lines}".replace("\n", newline) if lines else f" {encode_json(config or {}).decode()}"
    )
    if (key := source.keys.get((*node.path, "config"))) is None:
        after = _find_line_end(text, source.values[(*node.path, "type")][1])
        return f"{text[:after]}{newline}{indent}config:{value}{text[after:]}"
    return f"{text[: key[1]]}:{value}{text[_get_config_span(node).end :]}"


def _rewrite_node_as_json(node: Node, config: Json, span: Span) -> str:
    """Rewrite all of `node` as one line of JSON, for a node in flow style or from an alias."""
    if isinstance(config, str):
        parsed = read_yaml(config, "config", Limits())
        check_comments(parsed)
        if parsed.problems:
            raise InvalidWorkflow(parsed.problems)
        config = _restore_scalar_texts(parsed, parsed.data, ())
    node_json = encode_json(
        {**get_path_value(node.source.data, node.path), "config": config}
    ).decode()
    text = node.source.text
    return text[: span.start] + node_json + text[_find_content_end(node, node.path, span) :]


def _restore_scalar_texts(source: Source, value: Json, path: KeyPath) -> Json:
    """Return a copy of `value` in which a number such as `02134` is encoded as it was written."""
    if isinstance(value, dict):
        return {k: _restore_scalar_texts(source, v, (*path, k)) for k, v in value.items()}
    if isinstance(value, list):
        return [_restore_scalar_texts(source, v, (*path, i)) for i, v in enumerate(value)]
    text = source.get_scalar_text(path)
    return value if text is None else msgspec.Raw(text)


def _get_config_span(node: Node) -> Span:
    path = (*node.path, "config")
    span = Span(*node.source.values[path])
    return Span(span.start, _find_content_end(node, path, span))


def _find_content_end(node: Node, path: tuple[str | int, ...], span: Span) -> int:
    """Return the end offset of the last value in `span`.

    A block's span extends to the next key, and includes comments that belong to that key.
    """
    source, end = node.source, span.start
    for value_path, (start, stop) in source.values.items():
        if span.start <= start <= span.end and value_path[: len(path)] == path:
            is_block = source.text[start : start + 1] not in "{[" and any(
                (*value_path, key) in source.values
                for key in _list_child_keys(source.data, value_path)
            )
            end = end if is_block else max(end, stop)
    return len(source.text[:end].rstrip()) if end > span.start else end


def _list_child_keys(data: Json, path: tuple[str | int, ...]) -> list[str | int]:
    value = get_path_value(data, path)
    return list(value) if isinstance(value, dict) else [0] if isinstance(value, list) else []


def _find_line_end(text: str, offset: int) -> int:
    end = text.find("\n", offset)
    return len(text) if end < 0 else end - (text[end - 1] == "\r")
