"""The workflows that a replay executes, and how they differ from recorded versions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from dejarun.replay.dependencies import NodeDependencies, analyze_node
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.change_detection import find_renames, is_changed
from dejarun.workflow.model import Node, Workflow


class Revision:
    """The difference between a workflow of the draft and one recorded version of it."""

    def __init__(self, draft: Workflow, recorded: Workflow) -> None:
        self.draft = draft
        self.recorded = recorded
        self.changed_nodes = [
            node
            for id, node in draft.by_id.items()
            if is_changed(node, draft, recorded) or node.retry != recorded.by_id[id].retry
        ]
        self.unchanged_ids = draft.by_id.keys() - {node.id for node in self.changed_nodes}
        self._renames = find_renames(recorded, draft)
        self.recorded_ids = {new: old for old, new in self._renames.items() if new != old}
        """The recorded id of each renamed node, by its id in the draft."""
        self.has_same_wiring = _list_wiring(draft) == _list_wiring(recorded)
        self.is_identical = self.has_same_wiring and not self.changed_nodes

    @property
    def removed_nodes(self) -> list[Node]:
        """The recorded nodes that the draft has removed, as opposed to renamed."""
        return [
            node
            for id, node in self.recorded.by_id.items()
            if self._renames.get(id, id) not in self.draft.by_id
        ]

    @property
    def rewired_nodes(self) -> dict[Node, Node]:
        """Maps each draft node whose links changed, other than by renames, to its recorded node."""
        pairs = (
            (self.draft.by_id.get(self._renames.get(id, id)), recorded)
            for id, recorded in self.recorded.by_id.items()
        )
        return {
            node: recorded
            for node, recorded in pairs
            if node and _list_links(node, {}) != _list_links(recorded, self._renames)
        }


class Draft:
    """A workflow and its callees, with analyses that are cached across runs."""

    def __init__(self, workflows: Mapping[Path, Workflow]) -> None:
        """Create a draft of error-free `workflows`, the first of which is the entry point."""
        self.workflows = workflows
        self.main = next(iter(workflows.values()))
        self.source_numbers = {workflow: n for n, workflow in enumerate(workflows.values())}
        self._dependencies: dict[int, NodeDependencies] = {}
        self._revisions: dict[object, Revision] = {}

    def get_dependencies(self, workflow: Workflow, node: Node) -> NodeDependencies:
        if (dependencies := self._dependencies.get(id(node))) is None:
            dependencies = self._dependencies[id(node)] = analyze_node(workflow, node)
        return dependencies

    async def load_revisions(self, record: RecordedRun) -> dict[tuple[Workflow, int], Revision]:
        """Compare each workflow with its snapshots in `record`, by ascending snapshot number."""
        revisions = {}
        for workflow in self.workflows.values():
            for number in sorted(record.find_snapshot_numbers(workflow)):
                snapshot = record.snapshots[number]
                key = workflow, snapshot.file, snapshot.text, *snapshot.modules.items()
                if key not in self._revisions:
                    self._revisions[key] = Revision(workflow, await record.load_snapshot(snapshot))
                revisions[workflow, number] = self._revisions[key]
        return revisions


def _list_links(node: Node, renames: Mapping[str, str]) -> list[list[tuple[str, str]]]:
    return [
        [(renames.get(id, id), port) for id, port in links]
        for links in (node.inputs, node.ends, node.carry)
    ]


def _list_wiring(workflow: Workflow) -> list[object]:
    return [
        (node.id, node.within, node.inputs, node.ends, node.carry)
        for node in workflow.by_id.values()
    ]
