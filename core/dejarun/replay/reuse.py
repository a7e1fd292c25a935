"""Decides whether a recorded step has the result that executing the draft's node would give."""

from __future__ import annotations

from collections.abc import Sequence

from dejarun.common.items import Item, encode_json
from dejarun.engine.state import Frame
from dejarun.records.entries import Port, PortRef, Step
from dejarun.replay.dependencies import NodeDependencies
from dejarun.replay.draft import Draft, Revision
from dejarun.replay.state import ReplayState
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import Node, Workflow

_EMPTY_PORT = Port(0, b"")


class ReuseTracker:
    """Tracks where a replay has deviated from `record`."""

    def __init__(self, replay: ReplayState, draft: Draft, record: RecordedRun) -> None:
        self._replay = replay
        self._draft = draft
        self._record = record
        self._revisions: dict[tuple[int, int], Revision] = {}
        self._latest_revisions: dict[int, Revision] = {}
        self._changed_nodes: set[str] = set()
        self._has_lineage_changed = False

    async def load_revisions(self) -> None:
        for (workflow, number), revision in (
            await self._draft.load_revisions(self._record)
        ).items():
            self._revisions[id(workflow), number] = self._latest_revisions[id(workflow)] = revision

    def get_recorded_id(self, workflow: Workflow, node_id: str) -> str:
        revision = self._latest_revisions.get(id(workflow))
        return revision.recorded_ids.get(node_id, node_id) if revision else node_id

    def find_revision(self, workflow: Workflow, recorded: Step) -> Revision | None:
        return self._revisions.get((id(workflow), recorded.source))

    async def has_same_input(self, inputs: Sequence[PortRef], recorded: Step) -> bool:
        if len(inputs) != len(recorded.inputs):
            return False
        step_index, recorded_index = self._replay.step_index, self._record.step_index
        for (id, name), (recorded_id, recorded_name) in zip(inputs, recorded.inputs, strict=True):
            if name == recorded_name and id in self._replay.unchanged_feeds:
                continue
            step, recorded_step = step_index.by_id[id], recorded_index.by_id[recorded_id]
            port = step.outputs.get(name, _EMPTY_PORT)
            recorded_port = recorded_step.outputs.get(recorded_name, _EMPTY_PORT)
            if port.count != recorded_port.count:
                return False
            if port.payload and recorded_port.payload:
                if port.payload != recorded_port.payload:
                    return False
            elif port.count:
                items = await step_index.load_port_items(step, name)
                recorded_items = await recorded_index.load_port_items(recorded_step, recorded_name)
                if encode_json(items) != encode_json(recorded_items):
                    return False
        return True

    async def has_output(self, recorded: Step, items: list[Item]) -> bool:
        """Return whether `items` are the output of `recorded` on the port `main`."""
        outputs = await self._record.outputs(recorded)
        return encode_json(outputs.get("main", [])) == encode_json(items)

    def has_same_context(
        self, frame: Frame, node: Node, dependencies: NodeDependencies, recorded: Step
    ) -> bool:
        """Return whether the node, and all that it reads besides its input, is unchanged."""
        revision = self.find_revision(frame.workflow, recorded)
        if revision is None or node.id not in revision.unchanged_ids or recorded.node != node.id:
            return False
        uses_variables = dependencies.variables != frozenset() or dependencies.assigned_variables
        if uses_variables and frame.variables.snapshot != recorded.variables:
            return False
        if dependencies.handles and not self._changed_nodes.isdisjoint(dependencies.handles):
            return False
        if dependencies.nodes is not None and not dependencies.nodes:
            return True
        if self._has_lineage_changed or not revision.has_same_wiring:
            return False
        if dependencies.nodes is None:
            return not self._changed_nodes
        return self._changed_nodes.isdisjoint(dependencies.nodes)

    def has_changed_reference(self, dependencies: NodeDependencies) -> bool:
        """Return whether the output of a node in `dependencies.nodes` differs from the record."""
        return not self._changed_nodes.isdisjoint(dependencies.nodes or ())

    def enter_block(
        self, frame: Frame, node: Node, recorded: Step | None, same_input: bool
    ) -> None:
        """Record whether the items that the body of `node` gets may have changed."""
        revision = recorded and self.find_revision(frame.workflow, recorded)
        if not same_input:
            self._changed_nodes.add(node.id)
        if not (revision and node.id in revision.unchanged_ids and revision.has_same_wiring) or (
            node.compiled_config.all_expressions and self._changed_nodes
        ):
            self._has_lineage_changed = True

    def compare_outputs(self, step: Step, recorded: Step | None, *, is_partial: bool) -> bool:
        """Record whether the executed `step` has the output of `recorded`, and return that."""
        if recorded and recorded.finished and recorded.outputs == step.outputs and not is_partial:
            return True
        self._changed_nodes.add(step.node)
        if is_partial or recorded is None or _list_lineage(step) != _list_lineage(recorded):
            self._has_lineage_changed = True
        return False


def _list_lineage(step: Step) -> list[object]:
    return [(name, port.count, port.parents) for name, port in step.outputs.items()]
