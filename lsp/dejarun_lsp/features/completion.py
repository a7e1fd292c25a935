"""Completion of keys, values, `$` names, nodes and recorded fields."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Kind
from lsprotocol.types import InsertTextFormat

from dejarun import DejarunError, Node, Workflow
from dejarun import Json as Value
from dejarun.editing import (
    ITEM_SELECTORS,
    UNKNOWN,
    FieldOption,
    analyze_cursor,
    describe_globals,
    describe_node_members,
    iter_linkable_ports,
    list_extension_methods,
    list_link_keys,
    list_readable_nodes,
)
from dejarun.nodes import list_node_type_names
from dejarun.reference import TypeReference, get_type_reference
from dejarun_lsp.client.editor_client import EditorClient
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.features.cursor_context import CursorContext
from dejarun_lsp.features.snippets import NODE_SNIPPETS, WORKFLOW_SNIPPET
from dejarun_lsp.formatting import format_value_preview
from dejarun_lsp.positions import Point
from dejarun_lsp.snapshot import Snapshot
from dejarun_lsp.syntax.cursor import ITEM

TRIGGER_CHARACTERS = [".", "$", "'", '"', "("]
_MAX_CANDIDATES = 300
_METHODS = {
    str: "length trim() toLowerCase() toUpperCase() includes() split() slice() replaceAll()",
    list: "length map() filter() find() some() every() includes() join() at() slice() reduce()",
    float: "toFixed()",
}
_JAVASCRIPT_TYPES = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}
_DATETIME_MEMBERS = (
    "toISO() toISODate() toFormat() toMillis() plus() minus() startOf() setZone() year month day"
)


class CompletionCandidate(NamedTuple):
    label: str
    kind: Kind
    detail: str = ""
    doc: str = ""
    insert: str | None = None
    extra_length: int = 0
    """The number of characters before the typed prefix that the completion also replaces."""
    has_value_list: bool = False
    """Whether this is a key whose values can be completed."""


async def list_completions(client: EditorClient, snapshot: Snapshot, point: Point) -> Json | None:
    context = await CursorContext.from_point(snapshot, point)
    if context is None:
        return None
    if (code := context.code) is not None:
        prefix, candidates = await _complete_code(context, code)
    else:
        prefix = context.cursor.typed.lstrip("\"'")
        candidates = list(
            _complete_keys(context, point) if _expects_key(context) else _complete_values(context)
        )
        if client.has_capability("text_document.completion.completion_item.snippet_support"):
            candidates += _complete_snippets(context)
    if "\n" in prefix:
        return None
    is_truncated = len(candidates) > _MAX_CANDIDATES
    if is_truncated:
        candidates = [
            candidate for candidate in candidates if prefix.lower() in candidate.label.lower()
        ]
    before = snapshot.text.get_line(point.line)[: point.column - len(prefix)]
    ranges = {
        extra_length: snapshot.get_range_before(point, len(prefix) + extra_length)
        for extra_length in (0, 1)
    }
    items = []
    for index, candidate in enumerate(candidates[:_MAX_CANDIDATES]):
        item: Json = {
            "label": candidate.label,
            "kind": candidate.kind.value,
            "sortText": f"{index:04}",
        }
        item["textEdit"] = {
            "range": ranges[candidate.extra_length],
            "newText": candidate.insert or candidate.label,
        }
        if candidate.extra_length:
            item["filterText"] = before[-candidate.extra_length :] + candidate.label
        if candidate.kind is Kind.Snippet:
            item["insertTextFormat"] = InsertTextFormat.Snippet.value
        if candidate.has_value_list and (name := client.get_extension_capability("suggestCommand")):
            item["command"] = {"title": "Suggest values", "command": name}
        if candidate.detail:
            item["detail"] = candidate.detail
        if candidate.doc:
            item["documentation"] = {"kind": "markdown", "value": candidate.doc}
        items.append(item)
    return {"isIncomplete": is_truncated, "items": items}


def _expects_key(context: CursorContext) -> bool:
    """Return whether to offer keys, rather than values, at the cursor.

    A list entry can start a mapping or be a scalar, so it expects a key only if it has child keys.
    """
    return context.cursor.in_key and (
        context.path[-1:] != (ITEM,) or bool(context.list_child_keys())
    )


def _complete_keys(context: CursorContext, point: Point) -> Iterator[CompletionCandidate]:
    mapping = context.snapshot.workflow.source.data
    for part in context.cursor.path:
        mapping = mapping.get(part) if isinstance(mapping, dict) else None
    rest = context.snapshot.text.get_line(point.line)[point.column :]
    has_colon = re.match(r"[\w-]*:", rest)
    for key in sorted(context.list_child_keys(), key=lambda key: not key.required):
        is_present = isinstance(mapping, dict) and key.name in mapping
        if not is_present and (context.path or _accepts_node_key(context.node, key.name)):
            suffix = "" if has_colon else ":" if key.type.startswith("mapping") else ": "
            has_value_list = suffix == ": " and any(
                _complete_values(_get_value_context(context, key.name))
            )
            yield CompletionCandidate(
                key.name, Kind.Property, key.type, key.doc, key.name + suffix, 0, has_value_list
            )


def _get_value_context(context: CursorContext, key: str) -> CursorContext:
    return replace(context, path=(*context.path, key))


def _complete_snippets(context: CursorContext) -> list[CompletionCandidate]:
    """Offer nodes where a node's id is expected, and a workflow in a file that has no nodes."""
    snippets = []
    if context.cursor.in_key and context.path == ("nodes",):
        snippets = NODE_SNIPPETS
    elif context.cursor.in_key and not context.cursor.path and not context.snapshot.workflow.nodes:
        snippets = [WORKFLOW_SNIPPET]
    return [
        CompletionCandidate(s.label, Kind.Snippet, s.description, insert=s.body) for s in snippets
    ]


def _complete_values(context: CursorContext) -> Iterator[CompletionCandidate]:
    node, workflow = context.node, context.snapshot.workflow
    path = tuple(part for part in context.path if part != ITEM)
    if path[-1:] == ("type",) and (len(path) == 1 if node else path[:1] == ("nodes",)):
        yield from (
            CompletionCandidate(t.name, Kind.Class, t.effects_text, t.doc)
            for t in _list_installed_types()
        )
    elif node and path in list_link_keys(node):
        for name, other in iter_linkable_ports(workflow, node, path[-1]):
            yield CompletionCandidate(name, Kind.Reference, other.type)
    elif FieldOption.CREDENTIAL in context.field_options:
        declared = context.snapshot.project.secrets.credentials
        yield from (
            CompletionCandidate(name, Kind.Constant, credential.type)
            for name, credential in declared.items()
        )
    elif key := context.find_key(context.path):
        yield from (CompletionCandidate(choice, Kind.EnumMember) for choice in key.choices)


@cache
def _list_installed_types() -> list[TypeReference]:
    references = []
    for name in list_node_type_names():
        with suppress(DejarunError):  # a load error is reported where the type is used
            references.append(get_type_reference(name))
    return references


async def _complete_code(
    context: CursorContext, code: str
) -> tuple[str, list[CompletionCandidate]]:
    node, workflow = context.node, context.snapshot.workflow
    assert node
    quote = "''" if context.cursor.typed.startswith("'") else "'"
    cursor = analyze_cursor(code, is_script=FieldOption.SCRIPT in context.field_options)
    prefix, chain = cursor.typed, cursor.receiver
    if cursor.kind == "node_name":
        delimiter = quote if cursor.previous_token == "(" else ""
        others = list_readable_nodes(workflow, node, context.path[1:])
        candidates = [
            CompletionCandidate(
                o.id, Kind.Reference, _describe_node(o), insert=delimiter + o.id + delimiter
            )
            for o in others
        ]
        return prefix, candidates
    if cursor.kind == "identifier":
        candidates = list(_complete_globals(workflow, node, quote))
        if FieldOption.CREDENTIAL_PLACEHOLDER in context.field_options and code.strip() == prefix:
            description = "The node's `value` credential. It cannot be part of an expression."
            candidates.append(CompletionCandidate("$credential", Kind.Variable, doc=description))
        return prefix, candidates
    if chain is None:
        return prefix, []
    if chain.root in ("$", "$input") and not chain.steps:
        members = describe_node_members(workflow) if chain.root == "$" else ITEM_SELECTORS
        return prefix, [CompletionCandidate(m, Kind.Method, doc=doc) for m, doc in members.items()]
    if chain.root in ("$now", "$today") and not chain.steps:
        return prefix, [
            CompletionCandidate(name, Kind.Method) for name in _DATETIME_MEMBERS.split()
        ] + _complete_extension_methods(context, ["date"])
    values = await context.sample_values(chain)
    type_names = [_JAVASCRIPT_TYPES.get(type(value), "") for value in values]
    return prefix, [
        *_complete_members(values, quote, cursor.previous_token == "."),
        *_complete_extension_methods(context, type_names),
    ]


def _complete_extension_methods(
    context: CursorContext, type_names: list[str]
) -> list[CompletionCandidate]:
    if FieldOption.SCRIPT in context.field_options:
        return []
    workflow = context.snapshot.workflow
    names = {name for t in set(type_names) for name in list_extension_methods(workflow, t)}
    return [
        CompletionCandidate(f"{name}()", Kind.Method, "n8n", insert=name)
        for name in sorted(names - {"plus", "minus"})  # `_DATETIME_MEMBERS` has these
    ]


def _describe_node(node: Node) -> str:
    return f"{node.type} · {node.name}" if node.name else node.type


def _accepts_node_key(node: Node | None, key: str) -> bool:
    if node is None:
        return True
    if key in ("description", "parameters", "approval"):
        return node.is_tool
    if key == "tools":
        return node.model_node is not None
    return key not in ("nodes", "output") or node.node_type is None or node.node_type.has_body


def _complete_globals(workflow: Workflow, node: Node, quote: str) -> Iterator[CompletionCandidate]:
    for name, doc in describe_globals(workflow).items():
        if name == "$":
            yield CompletionCandidate("$('…')", Kind.Function, doc=doc, insert=f"$({quote}")
        elif (name != "$loop" or node.within or node.body) and (name != "$args" or node.is_tool):
            yield CompletionCandidate(name, Kind.Variable, doc=doc)


def _complete_members(
    values: list[Value], quote: str, after_plain_dot: bool
) -> Iterator[CompletionCandidate]:
    fields: dict[str, Value] = {}
    for value in values:
        for key, field_value in islice(value.items(), 10_000) if isinstance(value, dict) else ():
            if fields.get(key) is None or fields[key] is UNKNOWN:
                fields[key] = field_value
    for key, sample in fields.items():
        detail = _format_sample(sample)
        if key.replace("$", "_").isidentifier():
            yield CompletionCandidate(key, Kind.Field, detail)
        else:
            yield CompletionCandidate(
                key, Kind.Field, detail, "", f"[{_quote_key(key, quote)}]", after_plain_dot
            )
    value_types = {float if type(value) is int else type(value) for value in values}
    for name in dict.fromkeys(
        n for value_type in value_types for n in _METHODS.get(value_type, "").split()
    ):
        yield CompletionCandidate(name, Kind.Method, insert=name.removesuffix("()"))


def _format_sample(sample: Value) -> str:
    if isinstance(sample, dict) and any(value is UNKNOWN for value in sample.values()):
        return ""
    return "" if sample is UNKNOWN else format_value_preview(sample, 60)


def _quote_key(key: str, quote: str) -> str:
    """Quote `key`, escaping anything that could end the JavaScript string or its YAML scalar."""
    escaped = (c if c.isalnum() or c in " -_./@" else f"\\u{{{ord(c):x}}}" for c in key)
    return quote + "".join(escaped) + quote
