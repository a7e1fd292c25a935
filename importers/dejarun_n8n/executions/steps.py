"""Records one or several runs of an n8n node as one step, with item ancestry and failures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dejarun.common.errors import Failure
from dejarun.common.items import Item, Json
from dejarun.engine.state import Frame
from dejarun.nodes.results import Parents
from dejarun.records.entries import PortRef, Step, StepMessages, StepStatus
from dejarun.records.usage import sum_usage
from dejarun.workflow.model import FEED, Node
from dejarun_n8n.executions import model_runs
from dejarun_n8n.executions.failures import convert_error, get_item_index
from dejarun_n8n.executions.journal import Journal, PortItems
from dejarun_n8n.executions.node_runs import NodeRun, RunGraph

SUB_EXECUTION_KEY = "sub_execution"
"""The key of `Step.state` that has the id of the only execution that the step started."""
_MAX_ITEM_FAILURES = 100


class ImportedStep(NamedTuple):
    id: int
    frame: Frame
    node: Node
    runs: Sequence[NodeRun]


class StepRecorder:
    def __init__(self, journal: Journal, graph: RunGraph) -> None:
        self.journal = journal
        self.graph = graph
        self.redactor = journal.redactor
        self.imported: list[ImportedStep] = []
        self.failed_step: Step | None = None
        self.output_ports: dict[tuple[NodeRun, int], PortRef] = {}
        """The port that holds each output of each recorded run."""

    def record_runs(
        self, frame: Frame, node: Node, inputs: Sequence[PortRef], runs: Sequence[NodeRun]
    ) -> Step:
        """Add the step of `node`, whose output is the concatenated output of `runs`."""
        journal = self.journal
        step = journal.start_node_step(frame, node, inputs, runs)
        self.imported.append(ImportedStep(step.id, frame, node, runs))
        indexes = index_keys(journal.get_items(*inputs).keys)
        messages, outputs = StepMessages(), dict[str, PortItems]()
        error = None
        for run in runs:
            run.is_recorded = True
            self._collect_outputs(step, run, indexes, outputs)
            if run.task.error is not None:
                failure = self._convert_run_error(step, node, run, indexes)
                error = failure if run.has_failed else error
                messages.failed_items += [] if run.has_failed else [failure]
        messages.failed_items += self._list_item_failures(step, node, outputs)
        sub_runs = [sub_run for run in runs for sub_run in run.sub_runs]
        messages.usage = sum_usage(map(model_runs.get_usage, sub_runs))
        messages.logs = self.redactor.mask_json(list(map(model_runs.describe_sub_run, sub_runs)))
        if len(runs) > 1:
            messages.notes.append(f"n8n ran this node {len(runs)} times, once for each input.")
        if sub_execution_id := _get_sub_execution_id(runs[0]):
            messages.notes.append(f"It started n8n execution {sub_execution_id}.")
            journal.update_step(step, state={SUB_EXECUTION_KEY: sub_execution_id})
        journal.update_step(step, messages=None if messages == StepMessages() else messages)
        if error:
            step = journal.update_step(step, status=StepStatus.FAILED, error=error)
            self.failed_step = step if self.graph.failed_run in runs else self.failed_step
            return step
        if node.type == "switch" and not node.disabled:
            self._add_unmatched_items(step, outputs)
        if node.disabled:
            journal.update_step(step, status=StepStatus.SKIPPED, reason="disabled")
        return journal.set_outputs(step, node.ports, outputs)

    def list_parents(
        self, run: NodeRun, output_index: int, indexes: Mapping[int, int]
    ) -> list[Parents]:
        """Return the parents of an output of `run`. `indexes` maps item keys to input indexes."""
        if not any(run.sources):
            return list(range(len(run.outputs[output_index].items)))
        parents: list[Parents] = []
        for item_parents in self.graph.list_parent_keys(run, output_index):
            found = {
                next((indexes[key] for key in keys if key in indexes), -1) for keys in item_parents
            }
            is_known = found and -1 not in found
            parents.append(
                None if not is_known else sorted(found) if len(found) > 1 else min(found)
            )
        return parents

    def _collect_outputs(
        self, step: Step, run: NodeRun, indexes: Mapping[int, int], outputs: dict[str, PortItems]
    ) -> None:
        names = run.placement.ports
        for index, (items, keys) in enumerate(run.outputs):
            name = names[index] if index < len(names) else None
            if name is None and run.body_scope:
                name = FEED
            if name is None:  # the mapping has no port for this output, so nothing is connected
                continue
            self.output_ports[run, index] = step.id, name
            parents = self.list_parents(run, index, indexes)
            if name in outputs:
                earlier = outputs[name]
                items, keys = earlier.items + items, [*earlier.keys, *keys]
                parents = earlier.parents + parents
            outputs[name] = PortItems(items, keys, parents)

    def _add_unmatched_items(self, step: Step, outputs: dict[str, PortItems]) -> None:
        """Give the port `default` the items that a Switch without a fallback output dropped."""
        items, keys = self.journal.get_items(*step.inputs)
        parents = [parent for port in outputs.values() for parent in port.parents]
        if "default" not in outputs and all(isinstance(parent, int) for parent in parents):
            indexes = sorted(set(range(len(items))).difference(parents))
            outputs["default"] = PortItems(
                [items[i] for i in indexes], [keys[i] for i in indexes], list(indexes)
            )

    def _convert_run_error(
        self, step: Step, node: Node, run: NodeRun, indexes: Mapping[int, int]
    ) -> Failure:
        error = run.task.error or {}
        keys = run.inputs[0].keys if run.sources else ()
        index = 0 if len(keys) == 1 else get_item_index(error)
        item = indexes.get(keys[index]) if index is not None and index < len(keys) else None
        return convert_error(error, self.redactor, node, step.address, item)

    def _list_item_failures(
        self, step: Step, node: Node, outputs: Mapping[str, PortItems]
    ) -> list[Failure]:
        """Return a failure for each item that `on_error` passed on."""
        port = outputs.get(node.ports[-1]) if node.on_error in ("continue", "route") else None
        failures: list[Failure] = []
        for item, parent in zip(port.items, port.parents, strict=True) if port else ():
            if node.on_error == "route" or item.json.keys() == {"error"}:
                index = parent if isinstance(parent, int) else None
                error = _get_item_error(item)
                failures.append(convert_error(error, self.redactor, node, step.address, index))
            if len(failures) == _MAX_ITEM_FAILURES:
                break
        return failures


def index_keys(keys: Sequence[int]) -> dict[int, int]:
    """Return the first index of each of `keys`."""
    return dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))


def _get_sub_execution_id(run: NodeRun) -> str | None:
    metadata = run.task.metadata
    if metadata and metadata.sub_execution and (metadata.sub_executions_count or 1) == 1:
        return str(metadata.sub_execution.execution_id)
    execution_id = (run.task.error or {}).get("executionId")
    return None if execution_id is None else str(execution_id)


def _get_item_error(item: Item) -> dict[str, Json]:
    error = item.json.get("error")
    return error if isinstance(error, dict) else {"message": error}
