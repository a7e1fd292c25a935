"""Repeats the variable assignments of the steps that a resume reuses.

Under `on_error: stop_branch`, a reused step can have run before a step that precedes it in the
workflow. If both assign one variable, the recorded value of the reused step lacks the other's
update. Its assignments are then evaluated again, from its recorded workflow, input, clock and seed.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace

from dejarun.common.errors import NodeError
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import StepFailed
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.execute import execute
from dejarun.engine.state import Frame, RunContext
from dejarun.nodes.base import ControlNode
from dejarun.nodes.results import Effects
from dejarun.records.entries import ITERATION, Step
from dejarun.workflow.model import Node, Workflow


class VariableReplayer:
    def __init__(
        self, run_context: RunContext, load_workflow: Callable[[Step], Awaitable[Workflow]] | None
    ) -> None:
        """Create a replayer that executes steps in a copy of `run_context` with effects blocked.

        `load_workflow` returns the workflow version that a recorded step ran from. It is None in a
        run's first segment, where every step ran from the current version.
        """
        self._run_context = replace(run_context, policy=BlockingPolicy(), create_control=None)
        self._steps = run_context.step_index.by_address
        self._load_workflow = load_workflow

    async def replay_step(self, frame: Frame, step: Step) -> None:
        """Apply the assignments of `step` to `frame.variables`. Records and sends nothing."""
        if step.variables_after is None:
            return
        variables = frame.variables
        changes = await variables.load_changes(step.variables, step.variables_after)
        if not variables.has_newer_assignment(changes, step.id):
            variables.replay_changes(changes, step.id)
            return
        if self._load_workflow:
            frame = replace(frame, workflow=await self._load_workflow(step))
        node = frame.workflow.by_id[step.node]
        if step.type == ITERATION:
            await self._replay_body(frame, node, step)
        elif node.body:
            await self._replay_iterations(frame, step)
            saved_output = {name: ref for name, ref in changes.items() if name == node.save_as}
            variables.replay_changes(saved_output, step.id)
        elif _can_evaluate_again(node, step):
            await self._evaluate_assignments(frame, node, step)
        else:
            variables.replay_changes(changes, step.id)

    async def _replay_iterations(self, frame: Frame, loop: Step) -> None:
        number = 0
        while iteration := self._steps.get(f"{loop.address}/{number}"):
            await self.replay_step(frame, iteration)
            number += 1

    async def _replay_body(self, frame: Frame, loop: Node, iteration: Step) -> None:
        number = int(iteration.address.rpartition("/")[2])
        frame = replace(
            frame, prefix=f"{iteration.address}/", loop={"index": number, "count": iteration.total}
        )
        for node in loop.body:
            if step := self._steps.get(frame.prefix + node.id):
                await self.replay_step(frame, step)

    async def _evaluate_assignments(self, frame: Frame, node: Node, step: Step) -> None:
        items = await self._run_context.step_index.load_items(step.inputs)
        execution = StepExecution(
            self._run_context, frame, node, step.id, step.inputs, items, step.clock, step.seed
        )
        try:
            await execute(execution)
        except NodeError as error:
            raise StepFailed(execution.build_failure(error)) from None
        frame.variables.assign_values(execution.assigned or {}, step.id)


def _can_evaluate_again(node: Node, step: Step) -> bool:
    """Return whether `step` is safe to execute again: no I/O, shared state or flow control."""
    is_pure = step.effects == Effects.PURE and not step.state_access
    return is_pure and not isinstance(node.node_type, ControlNode)
