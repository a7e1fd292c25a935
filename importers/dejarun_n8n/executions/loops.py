"""Records the runs of Loop Over Items, and the rounds of a cycle, as the iterations of a loop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from dejarun.common.addresses import list_iterations
from dejarun.common.items import compute_fingerprint
from dejarun.engine.lineage import compute_block_parents
from dejarun.engine.state import Frame
from dejarun.nodes.results import Parents
from dejarun.records.entries import ITERATION, Port, PortRef, Step, StepStatus
from dejarun.workflow.model import FEED, Node
from dejarun_n8n.conversion.loops import TAG_FIELD
from dejarun_n8n.executions.journal import PortItems
from dejarun_n8n.executions.node_runs import ItemList, NodeRun, Scope, get_batch
from dejarun_n8n.executions.steps import ImportedStep, StepRecorder, index_keys

RecordBlock = Callable[[Frame, Sequence[Node], Scope], Awaitable[None]]


class LoopRecorder:
    def __init__(self, steps: StepRecorder, record_block: RecordBlock) -> None:
        self._steps = steps
        self._journal = steps.journal
        self._record_block = record_block

    async def record_loop(
        self, frame: Frame, node: Node, inputs: list[PortRef], scope: Scope, runs: list[NodeRun]
    ) -> None:
        """Record the loop `node`. `runs` are those of Loop Over Items, and empty for a cycle."""
        journal = self._journal
        runs = [run for run in runs if not run.has_failed]
        for run in runs:
            run.is_recorded = True
        step = journal.start_node_step(frame, node, inputs, runs[:1])
        self._steps.imported.append(ImportedStep(step.id, frame, node, ()))
        if runs:
            iterations = await self._record_batches(frame, node, step, runs)
        elif "each_input" in node.config:
            iterations = await self._record_edges(frame, node, step, scope)
        else:
            iterations = await self._record_cycle(frame, node, step, scope)
        failed = self._steps.failed_step
        if failed and failed.address.startswith(f"{step.address}/"):
            journal.end_block(step, status=StepStatus.FAILED)
        else:
            self._record_output(node, step, iterations, runs)

    async def _record_batches(
        self, frame: Frame, node: Node, loop: Step, runs: list[NodeRun]
    ) -> list[Step]:
        journal = self._journal
        items, keys = journal.get_items(*loop.inputs)
        indexes, digests = index_keys(keys), Counter[str]()
        batch_runs = [run for run in runs if run.body_scope]
        size = len(get_batch(batch_runs[0]).items) if batch_runs else 1
        total = max(len(batch_runs), -(-len(items) // size))
        iterations, offset = [], 0
        for run in batch_runs:
            assert run.body_scope
            batch = get_batch(run)
            output_index, count = run.outputs.index(batch), len(batch.items)
            if items[offset : offset + count] == batch.items:
                feed = Port(count, b"", list(range(offset, offset + count)))
            else:
                parents = self._steps.list_parents(run, output_index, indexes)
                feed = Port(count, journal.put_json(batch.items), parents)
            offset += count
            key = _create_batch_key(batch, digests)
            step = self._start_iteration(loop, run.body_scope[-1][1], feed, batch, key, total)
            self._steps.output_ports[run, output_index] = step.id, FEED
            iterations.append(await self._record_body(frame, node, step, run.body_scope))
        return iterations

    async def _record_cycle(self, frame: Frame, node: Node, loop: Step, scope: Scope) -> list[Step]:
        journal = self._journal
        items = journal.get_items(*loop.inputs)
        feed = Port(len(items.items), b"")
        iterations = []
        for number in range(self._steps.graph.iteration_counts[scope, node.id]):
            inner = (*scope, (node.id, number))
            step = self._start_iteration(loop, number, feed, items, str(number), None)
            iterations.append(step := await self._record_body(frame, node, step, inner))
            items = journal.get_items(*(step.carry or ()))
            parents = step.outputs["carry"].parents if step.carry is not None else []
            feed = Port(len(items.items), journal.put_json(items.items), parents)
        return iterations

    async def _record_edges(self, frame: Frame, node: Node, loop: Step, scope: Scope) -> list[Step]:
        """Record a loop with one iteration for each input, which n8n may run in another order."""
        journal, graph = self._journal, self._steps.graph
        scopes_by_key: dict[int, Scope] = {}
        for number in reversed(range(graph.iteration_counts[scope, node.id])):
            inner = (*scope, (node.id, number))
            scopes_by_key |= {k[0]: inner for _, k in graph.header_runs[inner].inputs if k}
        batches = [batch for port in loop.inputs if (batch := journal.get_items(port)).items]
        iterations, offset, digests = [], 0, Counter[str]()
        for number, batch in enumerate(batches):
            count, key = len(batch.items), _create_batch_key(batch, digests)
            feed = Port(count, b"", list(range(offset, offset + count)))
            offset += count
            found = next((scopes_by_key[k] for k in batch.keys if k in scopes_by_key), None)
            if found or not graph.failed_run:
                step = self._start_iteration(loop, number, feed, batch, key, len(batches))
                inner = found or (*scope, (node.id, -1))
                iterations.append(await self._record_body(frame, node, step, inner))
        return iterations

    def _start_iteration(
        self, loop: Step, number: int, feed: Port, items: ItemList, key: str, total: int | None
    ) -> Step:
        step = self._journal.start_step(
            f"{loop.address}/{number}",
            loop.node,
            ITERATION,
            loop.inputs,
            outputs={FEED: feed},
            key=key,
            digest=compute_fingerprint(items.items),
            total=total,
        )
        self._journal.set_items((step.id, FEED), items)
        return step

    async def _record_body(self, outer: Frame, node: Node, step: Step, scope: Scope) -> Step:
        journal = self._journal
        frame = replace(
            outer,
            prefix=f"{step.address}/",
            effect_scope=f"{outer.effect_scope}{node.id}/{step.key}/",
            loop={"index": list_iterations(step.address)[-1], "count": step.total},
        )
        await self._record_block(frame, node.body, scope)
        if (failed := self._steps.failed_step) and failed.address.startswith(frame.prefix):
            return journal.end_block(step, status=StepStatus.FAILED)
        ends = journal.resolve_links(frame, node.ends)
        outputs = {**step.outputs, "main": self._build_port(step, ends)}
        carry = journal.resolve_links(frame, node.carry) if step.total is None else None
        if carry is not None:
            outputs["carry"] = self._build_port(step, carry)
        return journal.end_block(step, outputs=outputs, ends=ends, carry=carry)

    def _build_port(self, iteration: Step, ports: list[PortRef]) -> Port:
        count = len(self._journal.get_items(*ports).items)
        step_index = self._journal.step_index
        return Port(count, b"", compute_block_parents(step_index, ports, count, iteration, FEED))

    def _record_output(
        self, node: Node, step: Step, iterations: list[Step], runs: list[NodeRun]
    ) -> None:
        """Record the items of the body's ends or, if n8n's `done` output has others, those."""
        journal = self._journal
        ends = [port for iteration in iterations for port in iteration.ends or ()]
        items, keys = journal.get_items(*ends)
        parents: list[Parents] = [p for i in iterations for p in i.outputs["main"].parents or ()]
        done_outputs = [
            (run, index)
            for run in runs
            for index, port in enumerate(run.placement.ports)
            if port and run.get_output(index).items
        ]
        self._steps.output_ports |= dict.fromkeys(done_outputs, (step.id, "main"))
        done_keys = [key for run, index in done_outputs for key in run.outputs[index].keys]
        if not done_keys or done_keys == list(keys) or any(TAG_FIELD in i.json for i in items[:1]):
            journal.end_block(step, ends=ends)
        else:
            parents_by_key: Mapping[int, Parents] = dict(zip(keys, parents, strict=True))
            items = [item for run, index in done_outputs for item in run.outputs[index].items]
            keys, parents = done_keys, [parents_by_key.get(key) for key in done_keys]
            journal.end_block(step)
        journal.set_outputs(step, node.ports, {"main": PortItems(items, keys, parents)})


def _create_batch_key(batch: ItemList, digests: Counter[str]) -> str:
    """Return the key of the iteration on `batch`. `digests` counts the loop's earlier batches."""
    digest = compute_fingerprint(batch.items)
    digests[digest] += 1
    return f"{digest}.{digests[digest] - 1}"
