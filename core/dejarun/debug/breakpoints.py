"""Debugger breakpoints, with their conditions, hit counts and log messages.

Each is bound to a node id, so it applies to every version of the workflow.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dejarun.common.errors import NodeError, UsageError
from dejarun.debug import evaluation
from dejarun.engine.context import StepExecution
from dejarun.engine.services import Services
from dejarun.expressions.compiler import Expression, convert_to_text
from dejarun.project import Project
from dejarun.workflow.model import Node, Workflow

_HIT_COUNT = re.compile(r"\s*(===?|>=?|<=?|%)?\s*(\d{1,18})\s*")
_HIT_TESTS: dict[str, Callable[[int, int], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "%": lambda hit, every: hit % every == 0,
}
_IN_BRACES = re.compile(r"\{\{(.+?)\}\}(?!\})|\{((?:[^{}]|\{[^{}]*\})+)\}", re.S)
_MAX_LOG_LINES = 100


@dataclass(frozen=True)
class Match:
    """The items of a step for which a breakpoint's condition holds."""

    items: Sequence[int]
    error: str | None = None
    """Why the condition could not be evaluated. An error stops the run, so that no hit is
    missed."""


@dataclass(eq=False)
class Breakpoint:
    line: int
    """Once it is bound, the first line of its node."""
    condition: str | None = None
    hit_count: str | None = None
    message: str | None = None
    """If set, this is a log point, which prints the message and does not stop."""
    node: str | None = field(default=None, init=False)
    binding_error: str | None = field(default=None, init=False)
    """Why the breakpoint could not be bound to a node."""
    hits: int = field(default=0, init=False)
    _compiled_condition: Expression | None = field(default=None, init=False)
    _parts: list[str | Expression] = field(default_factory=list, init=False)
    _hit_predicate: Callable[[int], bool] | None = field(default=None, init=False)
    _warned: bool = field(default=False, init=False)

    @property
    def identity(self) -> Hashable:
        return self.node, self.condition, self.hit_count, self.message

    async def bind_to_node(self, services: Services, workflow: Workflow) -> None:
        try:
            node = find_node_at_line(workflow, self.line)
            self.node, self.line = node.id, node.line
            if self.condition:
                code = evaluation.strip_expression_delimiters(self.condition)
                await evaluation.compile_expression(services, code)
                # Coerce to boolean: a missing field is false here, but an error in a config.
                self._compiled_condition = await evaluation.compile_expression(
                    services, f"!!({code}\n)"
                )
            if self.hit_count:
                self._hit_predicate = _parse_hit_count(self.hit_count)
            position, message = 0, self.message or ""
            for match in _IN_BRACES.finditer(message):
                inner = await evaluation.compile_expression(services, match[1] or match[2])
                self._parts += [message[position : match.start()], inner]
                position = match.end()
            self._parts.append(message[position:])
        except UsageError as error:
            self.binding_error = error.message

    async def match_items(self, step: StepExecution, warn: Callable[[str], None]) -> Match | None:
        all_indexes = range(len(step.items) or 1)
        if self._compiled_condition is None:
            return Match(all_indexes)
        context = evaluation.copy_step_context(step)
        try:
            results = await evaluation.evaluate_for_items(
                context, self._compiled_condition, all_indexes
            )
        except NodeError as error:
            message = (
                f"The condition `{self.condition}` failed. {evaluation.format_error(step, error)}"
            )
            return Match([error.item or 0], message)
        if context.messages and context.messages.warnings and not self._warned:
            self._warned = True
            warn(f"The condition `{self.condition}`: {context.messages.warnings[0]}")
        items = [index for index in all_indexes if results[index]]
        return Match(items) if items else None

    def matches_hit_count(self, hit: int) -> bool:
        """Return whether match number `hit`, counted from 1, satisfies `hit_count`."""
        return self._hit_predicate is None or self._hit_predicate(hit)

    async def format_log_lines(self, step: StepExecution, match: Match) -> list[str]:
        """Format the lines that a log point prints: one for each matched item if `message`
        references the current item, and otherwise a single line."""
        references = (
            r
            for p in self._parts
            if isinstance(p, Expression)
            for r in p.code.references.references
        )
        per_item = any(
            reference.root == "$json" or reference.pick == "item" for reference in references
        )
        context = evaluation.copy_step_context(step)

        async def format_part(part: str | Expression, item: int) -> str:
            if isinstance(part, str):
                return part
            try:
                (value,) = await evaluation.evaluate_for_items(context, part, [item])
            except NodeError as error:
                return f"<{error.message}>"
            return "null" if value is None else convert_to_text(value)

        lines = [
            step.services.secrets.mask_text(
                "".join([await format_part(p, item) for p in self._parts])
            )
            for item in match.items[: _MAX_LOG_LINES if per_item else 1]
        ]
        if per_item and (more := len(match.items) - len(lines)):
            lines.append(f"… and {more:,} more items")
        return lines


class Breakpoints:
    def __init__(self) -> None:
        self.on_failure = True
        self.before_write = False
        self._by_text: dict[tuple[Path, Hashable], list[Breakpoint]] = {}
        self._by_node: dict[str, dict[Path, list[Breakpoint]]] = {}

    async def replace_for_workflow(
        self,
        project: Project,
        workflow: Workflow,
        requested: Sequence[Breakpoint],
        version: Hashable = None,
    ) -> list[Breakpoint]:
        """Bind and replace all breakpoints of `workflow`; `version` identifies a recorded snapshot.

        An unchanged breakpoint keeps its hit count.
        """
        key = workflow.file, version
        before = {known.identity: known for known in self._by_text.get(key, ())}
        bound = []
        for candidate in requested:
            await candidate.bind_to_node(project.services, workflow)
            retained = before.pop(candidate.identity, candidate)
            retained.line = candidate.line
            bound.append(retained)
        self._by_text[key] = [breakpoint for breakpoint in bound if not breakpoint.binding_error]
        self._by_node = {}
        for (file, _), group in self._by_text.items():
            for breakpoint in group:
                self._by_node.setdefault(breakpoint.node or "", {}).setdefault(file, []).append(
                    breakpoint
                )
        return bound

    def has_node(self, node: str) -> bool:
        return node in self._by_node

    def list_for_node(self, file: Path, node: str) -> Sequence[Breakpoint]:
        return self._by_node[node].get(file, ()) if node in self._by_node else ()


def find_node_at_line(workflow: Workflow, line: int) -> Node:
    """Return the innermost node whose text contains `line`. A comment or blank line counts as part
    of the next line with content."""
    source = workflow.source
    while line < len(source.line_starts) and source.get_line(line).lstrip()[:1] in ("", "#"):
        line += 1
    preceding_nodes = [node for node in workflow.by_id.values() if node.line <= line]
    for id in (
        (preceding_nodes[-1].id, *reversed(preceding_nodes[-1].within)) if preceding_nodes else ()
    ):
        node = workflow.by_id[id]
        span = source.values.get(node.path) or source.get_key_span(node.path)
        if line <= source.get_position(len(source.text[: span[1]].rstrip()))[0]:
            return node
    raise UsageError("This line is not part of a node.")


def _parse_hit_count(hit_count: str) -> Callable[[int], bool]:
    match = _HIT_COUNT.fullmatch(hit_count)
    if match is None or (match[1] == "%" and not int(match[2])):
        raise UsageError(f"Write a hit count like `3`, `>=3` or `%10`, not `{hit_count}`.")
    test, number = _HIT_TESTS.get(match[1], operator.eq), int(match[2])
    return lambda hit: test(hit, number)
