"""Records the node runs that have no address in the workflow, under `addresses.EXTRA_RUNS`.

The block is divided into iterations, so that `$('x')` finds the nearest run of a node.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from dejarun.common.addresses import EXTRA_RUNS
from dejarun.engine.state import Frame
from dejarun.records.entries import ITERATION, Port, PortRef, Step
from dejarun.workflow.model import FEED, Node
from dejarun_n8n.executions.journal import PortItems
from dejarun_n8n.executions.node_runs import NodeRun
from dejarun_n8n.executions.steps import StepRecorder, index_keys

RecordRuns = Callable[[Frame, Node, Sequence[PortRef], Sequence[NodeRun]], Awaitable[None]]


async def record_extra_runs(
    steps: StepRecorder, frame: Frame, runs: Sequence[NodeRun], record_runs: RecordRuns
) -> None:
    """Record each of `runs` as a step.

    A new iteration starts when a node repeats, or when no port has exactly the input of a run.
    """
    journal = steps.journal
    node_id = runs[0].placement.id  # a debugger shows the block at this node
    block = journal.start_step(frame.prefix + EXTRA_RUNS, node_id, "block", ())
    names: set[str] = set()
    iteration_count = 0
    for run in runs:
        ports = [steps.output_ports[s] for s in run.sources if s and s in steps.output_ports]
        expected = [
            list(keys) for source, (_, keys) in zip(run.sources, run.inputs, strict=True) if source
        ]
        is_exact = [list(journal.get_items(port).keys) for port in ports] == expected
        if not names or run.name in names or not is_exact:
            suffix = f"{EXTRA_RUNS}/{iteration_count}"
            iteration_count, names = iteration_count + 1, set()
            iteration = journal.start_step(
                frame.prefix + suffix, node_id, ITERATION, ports, outputs={FEED: Port(0, b"")}
            )
            inner = replace(
                frame,
                prefix=f"{frame.prefix}{suffix}/",
                effect_scope=f"{frame.effect_scope}{suffix}/",
            )
            ports = ports if is_exact else _record_feed(steps, iteration, run)
        names.add(run.name)
        await record_runs(inner, frame.workflow.by_id[run.placement.id], ports, [run])
        journal.end_block(iteration)
    journal.end_block(block)


def _record_feed(steps: StepRecorder, iteration: Step, run: NodeRun) -> list[PortRef]:
    """Give `iteration` a port for each input of `run`, and return those ports."""
    indexes = index_keys(steps.journal.get_items(*iteration.inputs).keys)
    outputs = {
        f"{FEED}{number or ''}": PortItems(items, keys, [indexes.get(key) for key in keys])
        for number, (items, keys) in enumerate(run.inputs)
    }
    steps.journal.set_outputs(iteration, list(outputs), outputs)
    return [(iteration.id, name) for name in outputs]
