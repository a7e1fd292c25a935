"""Caches the previews of a draft's nodes across versions of the draft."""

from __future__ import annotations

from dejarun.editing.diagnostics import Diagnostic
from dejarun.editing.draft_replay import DraftReplay
from dejarun.editing.preview import Preview
from dejarun.editing.run_selection import RunSelection
from dejarun.project import Project
from dejarun.workflow.model import Node, Workflow


class PreviewCache:
    def __init__(self, project: Project, run_selection: RunSelection) -> None:
        self.run_selection = run_selection
        self.replay = DraftReplay(project, run_selection)
        self._project = project
        self._entries: dict[str, tuple[object, Preview | None]] = {}

    def get_preview(self, workflow: Workflow, node: Node) -> Preview | None:
        """Return the preview of `node`, or None if neither the run nor a replay gives it input."""
        replayed = self.run_selection.find_replayed_target(workflow, node)
        key = _get_cache_key(workflow, node), replayed and self.replay.version
        cached_key, preview = self._entries.get(node.id, (None, None))
        if key != cached_key:
            target = replayed or self.run_selection.find_target(workflow, node)
            preview = Preview(self._project, self.run_selection, target) if target else None
            self._entries[node.id] = key, preview
        return preview

    def list_previews(self, workflow: Workflow) -> list[tuple[Node, Preview]]:
        for removed_id in self._entries.keys() - workflow.by_id.keys():
            del self._entries[removed_id]
        previews = ((node, self.get_preview(workflow, node)) for node in workflow.by_id.values())
        return [(node, preview) for node, preview in previews if preview]

    def list_diagnostics(
        self, workflow: Workflow, node: Node, preview: Preview | None
    ) -> list[Diagnostic]:
        """List the diagnostics of `node`: those of `preview` and, once that has finished without
        errors, those of the draft's replay."""
        diagnostics = preview.list_diagnostics(workflow) if preview else []
        is_pending = preview and not preview.finished
        if not is_pending and not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            diagnostics += self.replay.iter_diagnostics(node)
        return diagnostics


def _get_cache_key(workflow: Workflow, node: Node) -> object:
    """Return a key that changes whenever the preview of `node` must be evaluated again.

    It can contain `compiled_config`, because that object is reused while its text is unchanged.
    """
    referenced_nodes = [
        other and (other.id, other.ports, other.within, other.order < node.order)
        for expression in node.compiled_config.all_expressions
        for reference in expression.code.references.nodes
        for other in [workflow.by_name.get(reference.node or "")]
    ]
    return (
        node.compiled_config,
        node.inputs,
        referenced_nodes,
        workflow.variables,
        workflow.expressions,
        workflow.timezone,
    )
