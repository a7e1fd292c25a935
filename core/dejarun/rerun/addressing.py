"""Selects the address that a bare node id refers to in a run."""

from __future__ import annotations

from dejarun.common import addresses
from dejarun.records.entries import RunStatus, Step, StepStatus
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import Node, Workflow


def select_address(record: RecordedRun, workflow: Workflow, node: Node, block: str = "") -> str:
    """Return the address of `node` in the iteration that failed or stopped, else in the last one.

    The run may have no step there. With `block`, an address, prefer the steps inside it.
    """
    names = {snapshot.name for snapshot in record.snapshots.values()}
    name = workflow.name if workflow.name in names else None

    def select_step(node: Node, block: str) -> Step | None:
        return record.select_default_step(record.list_node_steps(node.id, name, block))

    def build_address(node: Node) -> str:
        if step := select_step(node, block):
            return step.address
        if not node.within:
            sibling = next(filter(None, (select_step(n, block) for n in workflow.nodes)), None)
            return addresses.get_block_prefix(sibling.address if sibling else "") + node.id
        loop = build_address(workflow.by_id[node.within[-1]])
        iteration = record.select_default_step(record.step_table.list_children(loop))
        return f"{iteration.address if iteration else f'{loop}/0'}/{node.id}"

    address = build_address(node)
    stop = _find_stop_address(record)
    step = record.find_step_at(address)
    has_failed = step is not None and step.status is StepStatus.FAILED
    for iteration in addresses.list_ancestors(address):
        loop, _, number = iteration.rpartition("/")
        if not number.isdecimal() or (f"{block}/".startswith(f"{loop}/") and block != loop):
            continue
        if stop.startswith(f"{loop}/"):
            expected = "/".join(stop.split("/")[: iteration.count("/") + 1])
        elif has_failed:
            continue
        else:
            expected = _find_failed_iteration(record, loop) or iteration
        if expected != iteration:
            if select_step(node, expected):
                return select_address(record, workflow, node, expected)
            parts = address.removeprefix(iteration).split("/")
            return expected + "/".join("0" if part.isdecimal() else part for part in parts)
    return address


def _find_stop_address(record: RecordedRun) -> str:
    """Return the address of the step at which the run stopped, or ""."""
    info = record.info
    if (stop := info.error or info.waiting) and stop.step:
        return stop.step
    if info.status in (RunStatus.CANCELED, RunStatus.FAILED, RunStatus.PAUSED):
        return next((step.address for step in record.list_last_steps(1)), "")
    return ""


def _find_failed_iteration(record: RecordedRun, loop: str) -> str | None:
    """Return the address of the first iteration of `loop` whose failure `on_error` handled."""
    iteration = record.select_default_step(record.step_table.list_children(loop))
    return iteration.address if iteration and iteration.status is StepStatus.FAILED else None
