"""The recorded run and iterations against which the editor evaluates a draft."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dejarun.analysis import FailureCause, SwallowedCause, find_failure_cause
from dejarun.common import addresses
from dejarun.common.errors import NotFound
from dejarun.project import Project
from dejarun.records.entries import Step, StepStatus
from dejarun.replay import ReplayResult
from dejarun.replay.targets import create_replayed_target, has_verified_input
from dejarun.rerun.addressing import select_address
from dejarun.rerun.selection import load_block_workflow
from dejarun.rerun.target import RerunTarget, locate_target
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.alignment import Alignment, align_draft, get_draft_id
from dejarun.workflow.change_detection import is_edited
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.references import collect_dependencies


class RunSelection:
    """Maps draft nodes to recorded steps. It caches results, so replace it when the run grows."""

    def __init__(
        self,
        record: RecordedRun,
        recorded_workflow: Workflow,
        selected_addresses: Sequence[str] = (),
        selected_items: Mapping[str, int] | None = None,
    ) -> None:
        """Create a selection of steps and items in the run `record`.

        `selected_addresses` are the steps that the user selected, the most recent last.
        `selected_items` has the index of the selected input item, by step address.
        """
        self.alignment = Alignment(recorded_workflow, {})
        self._selected_items = selected_items or {}
        self.replay_result: ReplayResult | None = None
        """The latest replay of the draft, which `DraftReplay` sets."""
        self.record = record
        self.recorded_workflow = recorded_workflow
        self._selected_addresses = selected_addresses
        self._addresses: dict[tuple[str, tuple[str, ...]], str] = {}
        self._causes: dict[int, FailureCause | SwallowedCause | None] = {}

    @classmethod
    async def from_record(
        cls,
        record: RecordedRun,
        name: str,
        selected_addresses: Sequence[str] = (),
        selected_items: Mapping[str, int] | None = None,
    ) -> RunSelection:
        """Create a selection for the workflow `name`, which may be a callee of the run."""
        snapshots = [snapshot for snapshot in record.snapshots.values() if snapshot.name == name]
        if not snapshots:
            raise NotFound(f"Run {record.info.short_id} is not of `{name}`.")
        blocks = filter(None, map(addresses.get_block_prefix, reversed(selected_addresses)))
        latest = await record.load_snapshot(snapshots[-1])
        workflow = await load_block_workflow(record, latest, next(blocks, "").removesuffix("/"))
        return cls(record, workflow, selected_addresses, selected_items)

    def set_draft(self, draft: Workflow) -> None:
        """Set the draft whose nodes are passed to the other methods, and match its renamed nodes
        with their recorded steps."""
        self.alignment = align_draft(draft, self.recorded_workflow)

    def get_selected_item_index(self, address: str) -> int | None:
        return self._selected_items.get(address)

    def get_item_index(self, target: RerunTarget, count: int) -> int:
        """Return the index of the input item of `target` to display: the user's selection, else the
        first failed item, else 0. `count` is the number of input items."""
        index = self.get_selected_item_index(target.address)
        if index is not None and index < count:
            return index
        return get_focused_item_index(target.step, count)

    def list_steps(self, node: Node, block: str = "") -> Sequence[Step]:
        id = self.alignment.get_node(node).id
        return self.record.list_node_steps(id, self.recorded_workflow.name, block)

    def list_steps_failed_first(self, node: Node) -> list[Step]:
        return sorted(self.list_steps(node), key=lambda step: not has_failure(step))

    def get_address(self, node: Node) -> str:
        """Return the selected step address of `node`. A selected iteration applies to its whole
        loop."""
        node = self.alignment.get_node(node)
        key = node.id, node.within
        if key not in self._addresses:
            self._addresses[key] = self._find_address(node)
        return self._addresses[key]

    def find_step(self, node: Node) -> Step | None:
        step = self.record.find_step_at(self.get_address(node))
        return (
            step
            if step and self.record.get_snapshot(step).name == self.recorded_workflow.name
            else None
        )

    def find_target(self, workflow: Workflow, node: Node) -> RerunTarget | None:
        """Return the re-run target of `node`, or None if it has no recorded input."""
        alignment = align_draft(workflow, self.recorded_workflow)
        node = alignment.get_node(node)
        try:
            return locate_target(alignment.workflow, node, self.get_address(node), self.record)
        except NotFound:
            return None

    def find_replayed_target(self, workflow: Workflow, node: Node) -> RerunTarget | None:
        """Return a re-run target that gives `node` its input from the draft's latest replay.

        Returns None if the replay has no such input, or if the recorded input is still valid.
        """
        if self.replay_result is None:
            return None
        address = align_draft(workflow, self.recorded_workflow).to_draft_address(
            self.get_address(node)
        )
        step = self.replay_result.steps.get(address)
        if step is None or step.is_reused or not has_verified_input(step):
            return None
        recorded = self.find_step(node)
        if recorded and not (
            step.node.inputs != self.recorded_workflow.by_id.get(recorded.node, node).inputs
            or self.find_edited_upstream_node(workflow, node)
        ):
            return None
        target = create_replayed_target(workflow, node, self.record, step)
        target.step = recorded
        return target

    def find_edited_upstream_node(self, draft: Workflow, node: Node) -> str | None:
        """Return the draft id of the last edited node that `node` depends on."""
        workflow = align_draft(draft, self.recorded_workflow).workflow
        node = workflow.by_name[get_draft_id(node)]
        upstream_nodes = (
            workflow.by_id[id] for id in collect_dependencies(workflow, node) - {node.id}
        )
        edited = [
            other
            for other in upstream_nodes
            if other.order < node.order and self.is_edited(other, workflow)
        ]
        return get_draft_id(max(edited, key=lambda other: other.order)) if edited else None

    async def find_failure_cause(
        self, project: Project, step: Step
    ) -> FailureCause | SwallowedCause | None:
        """Return the schema change that explains the failure of `step`, if the step itself
        failed."""
        if step.id not in self._causes and step.error and step.error.step == step.address:
            self._causes[step.id] = await find_failure_cause(project, self.record, step)
        return self._causes.get(step.id)

    def is_edited(self, node: Node, draft: Workflow) -> bool:
        return is_edited(node, draft, self.recorded_workflow)

    def _find_address(self, node: Node) -> str:
        workflow = self.alignment.workflow
        for choice in reversed(self._selected_addresses):
            if self._shares_block(node, choice):
                return addresses.get_block_prefix(choice) + node.id
            for ancestor in reversed(addresses.list_ancestors(choice)):
                if self.list_steps(node, ancestor):
                    return select_address(self.record, workflow, node, ancestor)
        return select_address(self.record, workflow, node)

    def _shares_block(self, node: Node, address: str) -> bool:
        # The debugger selects an address before its step is recorded.
        selected_step = self.record.find_step_at(address)
        id = selected_step.node if selected_step else address.rpartition("/")[2]
        other = self.recorded_workflow.by_id.get(id)
        return other is not None and other.within == node.within


def has_failure(step: Step) -> bool:
    """Return whether `step` failed, or has failed items that `on_error` handled."""
    return step.status is StepStatus.FAILED or bool(step.messages and step.messages.failed_items)


def get_focused_item_index(step: Step | None, count: int) -> int:
    """Return the index of the item to display: the first failed item of `step`, else 0."""
    failures = [step.error, *(step.messages.failed_items if step.messages else ())] if step else []
    failed_indexes = (f.item for f in failures if f and step and f.step == step.address)
    return next((item for item in failed_indexes if item is not None and item < count), 0)


def format_location(address: str, item: int | None = None) -> str:
    """Format a location such as "iteration 2/17, item 5"; empty with no iteration or `item`."""
    iterations = "/".join(map(str, addresses.list_iterations(address)))
    parts = [f"iteration {iterations}"] * bool(iterations) + [f"item {item}"] * (item is not None)
    return ", ".join(parts)
