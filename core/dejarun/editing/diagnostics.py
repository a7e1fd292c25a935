"""Diagnostics from evaluating a draft on recorded input, and their quick fixes.

Positions are relative to the node's config, so they stay valid when other nodes are edited.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, KeyPath, encode_json
from dejarun.editing.run_selection import format_location
from dejarun.editing.scope import load_selected_items
from dejarun.editing.symbol_references import get_code_span, get_key_span
from dejarun.engine.context import StepExecution
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.missing_paths import MissingPath, find_missing_path
from dejarun.expressions.references import Reference
from dejarun.workflow.model import Node
from dejarun.workflow.source import Span


@dataclass(frozen=True)
class QuickFix:
    title: str
    edits: list[tuple[Span, str]]


@dataclass(frozen=True)
class Diagnostic:
    severity: Literal["error", "warning", "information"]
    code: str
    message: str
    field: KeyPath = ()
    expression: Expression | None = None
    offset: int | None = None
    """The offset in the text of the config value."""
    missing_path: MissingPath | None = None
    step: str | None = None
    """The address of the recorded step that produced the diagnostic."""

    def get_span(self, node: Node) -> Span:
        expression, missing = self.expression, self.missing_path
        if expression and missing:
            return get_code_span(
                node, expression, missing.read.start, missing.read.ends[missing.depth]
            )
        if expression and FieldOption.SCRIPT in expression.field_options:
            text, start = expression.code.text, self.offset or 0
            return get_code_span(
                node, expression, start, f"{text}\n".index("\n", min(start, len(text)))
            )
        return get_code_span(node, expression) if expression else node.get_span(self.field)

    def list_quick_fixes(self, node: Node) -> list[QuickFix]:
        expression, missing = self.expression, self.missing_path
        if not expression:
            return []
        fixes = []
        if missing and (key := missing.nearest_key):
            span = get_key_span(node, expression, missing.read, missing.depth)
            fixes += [
                QuickFix(f"Change to `{key}`", edits) for edits in _build_key_edits(node, span, key)
            ]
        if self.code == "missing-path" and self.severity == "error" and missing:
            fixes += [
                QuickFix(
                    "Allow it to be missing, with `?? null`",
                    _build_null_guard_edits(node, expression, missing),
                )
            ]
        return [fix for fix in fixes if fix.edits]


async def build_diagnostic(
    step: StepExecution, error: NodeError, index: int | None, expression: Expression | None = None
) -> Diagnostic:
    """Build a diagnostic for `error` in item `index`, naming the iteration and the item."""
    node = step.node
    expression = expression or _find_failed_expression(node, error)
    has_multiple_items = len(step.items) > 1
    location = format_location(step.address, index if has_multiple_items else None)
    location_phrase = f"in {location}" if location else "in the recorded input"
    missing = None
    if expression and error.kind == "missing-path":
        start = (error.offset or 0) - expression.code.offset
        for reference in expression.code.references.paths:
            if reference.start == start:
                missing = await find_missing_reference(step, reference, index or 0)
    if missing:
        message = missing.format_message(location_phrase)
    else:
        message = error.format_with_location(index, location_phrase)
    is_nonfatal = (
        step.is_error_handled(error) or step.frame.workflow.lenient or error.kind == "time-limit"
    )
    message = step.services.secrets.mask_text(message)
    severity: Literal["error", "warning"] = "warning" if is_nonfatal else "error"
    return Diagnostic(
        severity, error.kind, message, error.field, expression, error.offset, missing, step.address
    )


async def find_missing_reference(
    step: StepExecution, reference: Reference, index: int
) -> MissingPath | None:
    value: Json
    if reference.root == "$vars":
        value = dict(await step.frame.variables.load_values())
    elif reference.root != "$json" and not reference.pick:
        return None
    elif items := await load_selected_items(
        step, reference.node, reference.pick or "item", [index]
    ):
        value = items[0].json
    else:
        return None
    return find_missing_path(reference, value)


def _find_failed_expression(node: Node, error: NodeError) -> Expression | None:
    candidates = [
        expression
        for expression in node.compiled_config.all_expressions
        if expression.path == error.field
    ]
    return next((e for e in reversed(candidates) if e.code.offset <= (error.offset or 0)), None)


def _build_key_edits(node: Node, span: Span, key: str) -> list[list[tuple[Span, str]]]:
    """Build edits that replace the key at `span` with `key`.

    `key` comes from run data, so there are no edits if it could parse as code or YAML syntax.
    """
    text = node.source.text
    if key.isidentifier():
        return [[(span, key)]]
    if not key.replace(" ", "").replace("-", "").isalnum():
        return []
    if text[span.start - 1] != ".":
        return [[(span, key)]]
    line = text[text.rfind("\n", 0, span.start) + 1 : span.start]
    quoted = f"'{key}'" if '"' in line else encode_json(key).decode()
    keeps_dot = text[span.start - 2] == "?"
    return [[(Span(span.start - (not keeps_dot), span.end), f"[{quoted}]")]]


def _build_null_guard_edits(
    node: Node, expression: Expression, missing: MissingPath
) -> list[tuple[Span, str]]:
    """Build edits that turn `$json.a.b.trim()` into `$json.a?.b?.trim() ?? null`."""
    text, reference = expression.code.text, missing.read
    if FieldOption.SCRIPT in expression.field_options:
        return []
    edits = []
    for end in reference.ends[max(0, missing.depth - (missing.parent is None)) : -1]:
        offset = len(text) - len(text[end:].lstrip())
        if text[offset] != "?":
            start = get_code_span(node, expression, offset, offset + 1).start
            edits.append((Span(start, start), "?" if text[offset] == "." else "?."))
    code_span = get_code_span(node, expression)
    # JavaScript rejects `??` mixed with `||` or `&&`, and it would bind to one ternary branch.
    if any(operator in text for operator in ("||", "&&", " ? ")):
        return [
            (Span(code_span.start, code_span.start), "("),
            *edits,
            (Span(code_span.end, code_span.end), ") ?? null"),
        ]
    return [*edits, (Span(code_span.end, code_span.end), " ?? null")]
