"""Renders a workflow as a Mermaid flowchart."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dejarun.common.errors import InvalidWorkflow
from dejarun.common.text_formatting import format_count
from dejarun.records.entries import Step, StepStatus
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import FEED, Node, Workflow

if TYPE_CHECKING:
    from dejarun.project import File, Project

# In priority order: a node with many steps gets the first status that any of them has.
_STYLES = {
    StepStatus.FAILED: "fill:#ffebe9,stroke:#cf222e,color:#1f2328",
    StepStatus.WAITING: "fill:#fff8c5,stroke:#9a6700,color:#1f2328",
    StepStatus.RUNNING: "fill:#ddf4ff,stroke:#0969da,color:#1f2328",
    StepStatus.CANCELED: "fill:#fff1e5,stroke:#bc4c00,color:#1f2328",
    StepStatus.COMPLETED: "fill:#dafbe1,stroke:#1a7f37,color:#1f2328",
    StepStatus.SKIPPED: "fill:#f6f8fa,stroke:#8c959f,color:#57606a",
}
_MARKUP = re.compile(r"[^\w .,()/-]")


async def render_mermaid(project: Project, file: File, run: str | None = None) -> str:
    """Render `file` as a flowchart. With `run`, add each node's status, item count and duration."""
    workflow = await project.load(file)
    if workflow.errors:
        raise InvalidWorkflow(workflow.errors)
    record = await project.record(run, workflow=workflow.name) if run else None
    if record:
        record.check_workflow_name(workflow)
    return "\n".join(_MermaidRenderer(workflow, record).render_lines()) + "\n"


class _MermaidRenderer:
    def __init__(self, workflow: Workflow, record: RecordedRun | None) -> None:
        self._workflow = workflow
        self._record = record
        # Use numbered names, because a node id may be a Mermaid keyword such as `end`.
        self._names = {id: f"n{number}" for number, id in enumerate(workflow.by_id)}
        self._steps: dict[str, list[Step]] = {id: [] for id in workflow.by_id}
        if record:
            sources = record.find_snapshot_numbers(workflow)
            for id in workflow.by_id:
                self._steps[id] = [s for s in record.list_node_steps(id) if s.source in sources]

    def render_lines(self) -> Iterator[str]:
        yield "flowchart TD"
        yield from self._render_block(self._workflow.nodes, "  ")
        for node in self._workflow.by_id.values():
            for source, port in node.inputs:
                label = "" if port in ("main", FEED) else f'|"{_escape_text(port)}"|'
                arrow = "-.->" if port == FEED else "-->"
                yield f"  {self._names[source]} {arrow}{label} {self._names[node.id]}"
        for status, style in _STYLES.items():
            if names := [
                name for id, name in self._names.items() if self._get_status(id) is status
            ]:
                yield f"  classDef {status} {style}"
                yield f"  class {','.join(names)} {status}"

    def _render_block(self, nodes: Sequence[Node], indent: str) -> Iterator[str]:
        for node in nodes:
            name = self._names[node.id]
            opening, closing = "[", "]"
            if node.is_trigger:
                opening, closing = "([", "])"
            elif node.is_block:
                opening, closing = "[[", "]]"
            label = "<br>".join(map(_escape_text, self._render_label(node)))
            yield f'{indent}{name}{opening}"{label}"{closing}'
            if node.body:
                yield f'{indent}subgraph {name}_body["in {_escape_text(node.id)}"]'
                yield from self._render_block(node.body, indent + "  ")
                yield f"{indent}end"

    def _render_label(self, node: Node) -> Iterator[str]:
        yield f"{node.name or node.id} ({node.type}{', disabled' if node.disabled else ''})"
        if self._record is None:
            return
        steps = self._steps[node.id]
        if not steps:
            yield "not reached"
            return
        status = self._get_status(node.id)
        matching_count = sum(step.status is status for step in steps)
        yield (
            f"{status} in {matching_count:,} of {len(steps):,} steps"
            if len(steps) > 1
            else str(status)
        )
        if status is not StepStatus.SKIPPED:
            items, seconds = sum(s.item_count for s in steps), sum(s.seconds for s in steps)
            time = f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:,.1f} s"
            yield f"{format_count(items, 'item')}, {time}"

    def _get_status(self, id: str) -> StepStatus | None:
        statuses = {step.status for step in self._steps[id]}
        return next((status for status in _STYLES if status in statuses), None)


def _escape_text(text: str) -> str:
    """Replace the characters that Mermaid or HTML could parse as markup with entity codes."""
    return _MARKUP.sub(lambda match: f"#{ord(match.group())};", text)
