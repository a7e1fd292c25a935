"""Traverses the converted workflow, and records the node runs of each block as its steps.

The runs of a node in one iteration become one step if that step has their input and would give
their output. Any other run becomes a step of its own under `addresses.EXTRA_RUNS`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec.structs import replace as replace_fields

from dejarun.engine.state import Frame
from dejarun.nodes.base import HandleNode
from dejarun.nodes.results import Effects
from dejarun.records.entries import PortRef, Step, StepMessages, StepStatus
from dejarun.replay.dependencies import analyze_node
from dejarun.workflow.model import Node
from dejarun_n8n.conversion.result import Conversion
from dejarun_n8n.executions.agents import TurnRecorder
from dejarun_n8n.executions.evaluation import Evaluator
from dejarun_n8n.executions.extra_runs import record_extra_runs
from dejarun_n8n.executions.items import list_missing_ids, restore_content
from dejarun_n8n.executions.journal import PortItems
from dejarun_n8n.executions.loops import LoopRecorder
from dejarun_n8n.executions.node_runs import NodeRun, Scope
from dejarun_n8n.executions.steps import ImportedStep, StepRecorder, index_keys


class BlockRecorder:
    def __init__(self, conversion: Conversion, steps: StepRecorder, evaluator: Evaluator) -> None:
        self._conversion = conversion
        self._steps = steps
        self._journal = steps.journal
        self._evaluator = evaluator
        self._loops = LoopRecorder(steps, self.record_block)
        self._turns = TurnRecorder(steps, evaluator)

    async def record_block(self, frame: Frame, nodes: Sequence[Node], scope: Scope) -> None:
        """Record the steps of `nodes`, and then the other node runs of `scope`."""
        graph = self._steps.graph
        runs_by_id = graph.runs_by_scope.get(scope, {})
        separated_ids = _select_separated_ids(frame, nodes, runs_by_id)
        for node in nodes:
            inputs = self._journal.resolve_links(frame, node.inputs)
            runs = runs_by_id.get(node.id, [])
            if node.id in self._conversion.loops and (
                runs or graph.iteration_counts[scope, node.id]
            ):
                await self._loops.record_loop(frame, node, inputs, scope, runs)
            elif runs:
                await self._record_node(frame, node, inputs, runs, node.id in separated_ids)
            elif len(inputs) == len(node.inputs):
                await self._record_without_run(frame, node, inputs)
        candidates = [run for runs in runs_by_id.values() for run in runs] if scope else graph.runs
        if remaining := [run for run in candidates if not run.is_recorded]:
            remaining.sort(key=lambda run: run.position)
            await record_extra_runs(self._steps, frame, remaining, self._record_runs)

    async def _record_node(
        self,
        frame: Frame,
        node: Node,
        ports: list[PortRef],
        runs: list[NodeRun],
        is_separated: bool,
    ) -> None:
        """Record all of `runs` as the node's step or, if that is not possible, one of them."""
        indexes = index_keys(self._journal.get_items(*ports).keys)
        matching = [run for run in runs if all(k in indexes for k in _list_first_keys(run))]
        matching.sort(key=lambda run: [indexes[key] for key in _list_first_keys(run)])
        single = next((run for run in matching if run.precedes_failure), None)
        candidates = [[single] if single else matching[:1]]
        if not is_separated and all(map(_list_first_keys, matching)):
            candidates.insert(0, matching)
        for selected in filter(None, candidates):
            if (inputs := self._select_inputs(ports, selected)) is not None:
                await self._record_runs(frame, node, inputs, selected)
                return

    def _select_inputs(self, ports: list[PortRef], runs: list[NodeRun]) -> list[PortRef] | None:
        """Return those of `ports` that together have exactly the input of `runs`, or None."""
        expected = [key for run in runs for _, keys in run.inputs for key in keys]
        inputs, offset = [], 0
        for port in ports:
            keys = list(self._journal.get_items(port).keys)
            if keys == expected[offset : offset + len(keys)]:
                inputs.append(port)
                offset += len(keys)
        return inputs if offset == len(expected) else None

    async def _record_runs(
        self, frame: Frame, node: Node, inputs: Sequence[PortRef], runs: Sequence[NodeRun]
    ) -> None:
        step = self._steps.record_runs(frame, node, inputs, runs)
        if node.model_node:
            await self._turns.record_turns(frame, node, step, runs)
        elif node.effects is Effects.PURE and step.inputs and not node.is_block:
            await self._restore_binary_content(frame, node, step)

    async def _restore_binary_content(self, frame: Frame, node: Node, step: Step) -> None:
        """Recompute the binary data that the pure `step` created, for the steps that read it."""
        journal = self._journal
        items = journal.get_items((step.id, "main")).items
        missing_ids = list_missing_ids(items)
        if not missing_ids or missing_ids <= list_missing_ids(
            journal.get_items(*step.inputs).items
        ):
            return
        output = (await self._evaluator.evaluate_step(frame, node, step)).output
        if output and restore_content(items, output.ports.get("main", ([],))[0]):
            port = replace_fields(step.outputs["main"], payload=journal.put_json(items))
            messages = step.messages or StepMessages()
            messages.notes.append("n8n did not record its binary data, so that was recomputed.")
            journal.update_step(step, outputs={**step.outputs, "main": port}, messages=messages)

    async def _record_without_run(self, frame: Frame, node: Node, inputs: list[PortRef]) -> None:
        """Record a node that n8n did not execute, or that the conversion added."""
        journal = self._journal
        items, keys = journal.get_items(*inputs)
        if node.is_trigger or (items and node.id not in self._conversion.generated_ids):
            if node.is_trigger or not self._steps.graph.failed_run:
                reason = "another trigger started this run" if node.is_trigger else "n8n skipped it"
                address, skipped = frame.prefix + node.id, StepStatus.SKIPPED
                journal.start_step(
                    address, node.id, node.type, inputs, status=skipped, reason=reason
                )
            return
        step = journal.start_node_step(frame, node, inputs)
        outputs = {}
        if not items:
            journal.update_step(step, status=StepStatus.SKIPPED, reason="no input items")
        elif isinstance(node.node_type, HandleNode):
            outputs["main"] = PortItems(items, keys, list(range(len(items))))
            self._steps.imported.append(ImportedStep(step.id, frame, node, ()))
        elif output := (
            await self._evaluator.evaluate_step(frame, node, step, is_limited=False)
        ).output:
            for name, (produced, parents) in output.ports.items():
                parent_keys = [keys[p] if isinstance(p, int) else -1 for p in parents]
                outputs[name] = PortItems(produced, parent_keys, parents)
        journal.set_outputs(step, node.ports, outputs)


def _list_first_keys(run: NodeRun) -> list[int]:
    return [keys[0] for _, keys in run.inputs if keys]


def _select_separated_ids(
    frame: Frame, nodes: Sequence[Node], runs_by_id: Mapping[str, list[NodeRun]]
) -> set[str]:
    """Return the ids of the nodes whose runs, one for each incoming edge, cannot be one step.

    That holds if a run failed, if the node's result depends on all of its items, if it starts
    other executions, or if it feeds a node for which this holds.
    """
    separated: set[str] = set()
    feeding_ids: set[str] = set()
    for node in reversed(nodes):
        runs = runs_by_id.get(node.id, ())
        if (
            len(runs) > 1
            and not (node.body and not node.model_node)
            and (
                node.id in feeding_ids
                or node.execute_once
                or node.is_block
                or any(run.has_failed for run in runs)
                or (
                    node.effects is Effects.PURE
                    and analyze_node(frame.workflow, node).needs_all_items
                )
            )
        ):
            separated.add(node.id)
            feeding_ids.update(link.node for link in node.inputs)
    return separated
