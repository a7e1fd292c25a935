"""Hover text: documentation of keys and node types, and values in the selected run."""

import re

from dejarun import Node
from dejarun.editing import (
    CALL,
    ELEMENT,
    UNKNOWN,
    Chain,
    FieldOption,
    describe_globals,
    describe_node_members,
    find_chain_at_end,
    find_symbol_at_offset,
    format_location,
)
from dejarun.reference import FieldReference, describe_node_type
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.features.cursor_context import CursorContext
from dejarun_lsp.formatting import format_code_block, format_json, summarize_step, truncate_value
from dejarun_lsp.positions import Point
from dejarun_lsp.snapshot import Snapshot

_WORD_SUFFIX = re.compile(r"[\w$]*")
_WORD_PREFIX = re.compile(r"[\w$]*$")
_MAX_LINES = 40


async def build_hover(snapshot: Snapshot, point: Point) -> Json | None:
    line = snapshot.text.get_line(point.line)
    rest = _WORD_SUFFIX.match(line, point.column)
    end = Point(point.line, rest.end() if rest else point.column)
    word = _WORD_PREFIX.search(line, max(0, end.column - 200), end.column)
    context = await CursorContext.from_point(snapshot, end)
    if context is None or not (word and word[0]):
        return None
    text = await _build_hover_text(context, end)
    if not text:
        return None
    contents = {"kind": "markdown", "value": text}
    return {"contents": contents, "range": snapshot.get_range_before(end, len(word[0]))}


async def _build_hover_text(context: CursorContext, end: Point) -> str | None:
    snapshot, cursor, node = context.snapshot, context.cursor, context.node
    if cursor.in_key and context.path != ("nodes",):
        if key := context.find_key((*context.path, cursor.typed.strip("\"'"))):
            return _describe_key(key)
    elif node and node.node_type and context.path == ("type",):
        return _describe_type(node)
    symbol = find_symbol_at_offset(snapshot.workflow, snapshot.to_offset(end))
    if symbol and symbol.kind == "node":
        referenced_node = snapshot.workflow.by_id.get(symbol.name)
        return await _describe_node(snapshot, referenced_node) if referenced_node else None
    return await _describe_code(context, code) if (code := context.code) else None


def _describe_key(key: FieldReference) -> str:
    attributes = [key.type, *["required"] * key.required]
    if key.default:
        attributes.append(f"default `{key.default}`")
    return f"**{key.name}** · {', '.join(attributes)}\n\n{key.doc}"


def _describe_type(node: Node) -> str:
    assert node.node_type
    reference = describe_node_type(node.node_type)
    example = f"\n\n{format_code_block(reference.example, 'yaml')}" if reference.example else ""
    ports = ", ".join(f"`{port}`" for port in node.ports)
    return f"**{reference.name}** · {node.effects} · ports: {ports}\n\n{reference.doc}{example}"


async def _describe_node(snapshot: Snapshot, node: Node) -> str:
    text = f"**{node.id}** · {node.type} · line {node.line}"
    selection = snapshot.run_selection
    if not selection or not (step := selection.find_step(node)):
        return text
    text += f"\n\n`{step.address}` in run {selection.record.info.short_id}: {summarize_step(step)}"
    if step.error:
        return f"{text}\n\n{format_code_block(step.error.message, 'text')}"
    first = next(
        (items[0] for items in (await selection.record.outputs(step)).values() if items), None
    )
    return f"{text}\n\n{_format_value(first.json)}" if first else text


async def _describe_code(context: CursorContext, code: str) -> str | None:
    chain = find_chain_at_end(code, is_script=FieldOption.SCRIPT in context.field_options)
    if chain is None:
        return None
    parts = []
    if not chain.steps:
        parts.append(describe_globals(context.snapshot.workflow).get(chain.root))
    elif chain.root in ("$", "$input") and len(chain.steps) == 1:
        members = describe_node_members(context.snapshot.workflow)
        parts.append(members.get(chain.steps[0]) or members.get(f"{chain.steps[0]}()"))
    values = await context.sample_values(chain, chosen_only=True)
    if values and not _is_unknown(values[0]):
        parts += [_format_value(values[0]), _describe_origin(context, chain)]
    return "\n\n".join(filter(None, parts))


def _is_unknown(value: object) -> bool:
    return value is UNKNOWN or (
        isinstance(value, dict) and any(v is UNKNOWN for v in value.values())
    )


def _describe_origin(context: CursorContext, chain: Chain) -> str | None:
    selection, node = context.snapshot.run_selection, context.node
    if not selection or not node:
        return None
    location = format_location(selection.get_address(node))
    is_exact = ELEMENT not in chain.steps and CALL not in chain.steps[2:]
    prefix = "From" if is_exact else "An example from"
    return f"{prefix} run {selection.record.info.short_id}{f', {location}' if location else ''}."


def _format_value(value: object) -> str:
    lines = format_json(truncate_value(value)).split("\n")
    return format_code_block("\n".join(lines[:_MAX_LINES] + ["…"] * (len(lines) > _MAX_LINES)))
