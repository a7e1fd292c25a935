"""Loops, turns, calls, sleeps, approvals and responses in a live run."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, compute_fingerprint
from dejarun.engine.control_exceptions import RunPaused
from dejarun.engine.lineage import compute_block_parents
from dejarun.engine.state import Frame, StepState
from dejarun.engine.variables import Variables
from dejarun.nodes.context import LoopPlan, TurnResult
from dejarun.nodes.results import Output
from dejarun.records.entries import Decision, WaitCondition
from dejarun.storage.batch import RecordCall
from dejarun.workflow.loader import resolve_callee_file

if TYPE_CHECKING:
    from dejarun.engine.options import RunOptions
    from dejarun.engine.runner import Runner
    from dejarun.engine.turns import TurnRunner


class RunController:
    """Creates the flow control of each step, and holds the state shared within a run segment."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.called_workflows: set[str] = set()
        self.has_responded = False
        self.call_variables: dict[tuple[str, str], Variables] = {}
        """The variables of unfinished calls by effect scope and input digest, kept for `retry`."""

    def create_step_control(self, runner: Runner, step: StepState) -> StepControl:
        return StepControl(self, runner, step)


class StepControl:
    """The engine's implementation of `dejarun.nodes.FlowControl`, which documents its methods."""

    def __init__(self, controller: RunController, runner: Runner, step: StepState) -> None:
        self._controller = controller
        self._runner = runner
        self._step = step

    async def run_loop(self, plan: LoopPlan) -> Output:
        from dejarun.engine.loops import Loop

        return await Loop(self._runner, self._step, plan).run()

    async def run_turn(self, item: int, conversation: Item) -> TurnResult:
        return await self._get_turn_runner().run_turn(item, conversation)

    def _get_turn_runner(self) -> TurnRunner:
        from dejarun.engine.turns import TurnRunner

        if TurnRunner not in (cache := self._step.cache):
            cache[TurnRunner] = TurnRunner(self._runner, self._step)
        turn_runner: TurnRunner = cache[TurnRunner]
        return turn_runner

    async def call_workflow(self, variables: Mapping[str, Json], items: list[Item]) -> Output:
        runner, step = self._runner, self._step
        step_index = step.run_context.step_index
        if step.frame.depth >= (max_depth := step.services.limits.call_depth):
            message = f"Workflows call each other over {max_depth} deep (`limits.call_depth`)."
            raise NodeError(message, kind="limit", summary="calls too deep", retryable=False)
        callee = runner.get_workflow(
            resolve_callee_file(step.frame.workflow, step.node.callee or "")
        )
        if callee.name not in self._controller.called_workflows:
            self._controller.called_workflows.add(callee.name)
            runner.recorder.commit(RecordCall(callee.name))
        prefix = f"{step.address}/"
        digest = compute_fingerprint([callee.source.name, items])
        # `state` is set from the second try on, which must keep the steps of the first.
        if step.state is None and step.previous_state.get("digest", digest) != digest:
            runner.discard_steps(
                [address for address in step_index.by_address if address.startswith(prefix)]
            )
        runner.save_step_state(step, {"digest": digest})
        call_key = step.effect_scope, digest
        is_retryable = step.frame.is_retryable or step.node.retry is not None
        if (callee_variables := self._controller.call_variables.get(call_key)) is None:
            callee_variables = Variables(callee.variables, step_index.payloads)
            callee_variables.assign_values(variables)
            if is_retryable:
                self._controller.call_variables[call_key] = callee_variables
        frame = Frame(
            callee,
            callee_variables,
            prefix,
            f"{step.effect_scope}/",
            depth=step.frame.depth + 1,
            is_retryable=is_retryable,
        )
        trigger = callee.get_trigger()
        inputs = step.inputs if step.has_own_input else ()
        last = await runner.run_workflow(frame, trigger, inputs, items)
        port_refs = [(last.id, port) for port in last.outputs] if last else []
        output_items = await step_index.load_items(port_refs)
        root = step_index.by_address[prefix + trigger.id]
        parents = compute_block_parents(step_index, port_refs, len(output_items), root, "main")
        runner.release_steps(frame, step.frame)
        self._controller.call_variables.pop(call_key, None)
        return Output.from_items(output_items, parents)

    async def sleep_until(self, until: float) -> None:
        runner, step = self._runner, self._step
        until = self._record_deadline(until) or until
        max_sleep = self._controller.options.longest_sleep
        waiting = WaitCondition("wait", step.address, until=until)
        if max_sleep is not None and until - time.time() > max_sleep:
            raise RunPaused(waiting)
        while (remaining := until - time.time()) > 0:
            with suppress(TimeoutError):
                # The monotonic clock stops during system suspend, so check the time each minute.
                async with asyncio.timeout(min(remaining, 60)):
                    await runner.pause_requested.wait()
                raise RunPaused(WaitCondition("pause", step.address))

    def wait_for_approval(self, message: str | None, until: float | None) -> Decision | None:
        step, until = self._step, self._record_deadline(until)
        decision = self._runner.pop_decision(step.address)
        if until is not None and (decision.at if decision else time.time()) >= until:
            decision = None
        elif decision is None:
            raise RunPaused(WaitCondition("approval", step.address, message, until))
        # Drop the deadline, so that a later attempt requests a new approval.
        step.state = {"approved": decision.approved, "by": decision.by} if decision else None
        return decision

    def send_response(self, response: Json) -> None:
        step, respond = self._step, self._controller.options.respond
        if respond is None:
            step.warn("Nobody is waiting for an answer, so this one was not sent.")
        elif self._controller.has_responded:
            step.warn("The caller already has an answer, so this one was not sent.")
        else:
            self._controller.has_responded = True
            if respond(response) is False:
                step.warn("The caller has gone, so this answer was not sent.")

    def _record_deadline(self, until: float | None) -> float | None:
        """Record `until`, or keep the deadline of an earlier attempt of the unchanged node."""
        step = self._step
        is_same_node = step.previous_state.get("node") == step.node.definition
        until = step.previous_state["until"] if is_same_node else until
        self._runner.save_step_state(step, {"node": step.node.definition, "until": until})
        return until
