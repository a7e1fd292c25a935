"""Applies and records the user's changes to a stopped live run."""

from __future__ import annotations

from dejarun.common.errors import Conflict
from dejarun.common.items import Json, encode_json
from dejarun.debug.stack_frames import StackFrame
from dejarun.debug.suspension import Suspension
from dejarun.engine.context import StepExecution
from dejarun.engine.runner import Runner
from dejarun.records.entries import SKIPPED_IN_DEBUGGER, Port, Step, StepMessages, StepStatus
from dejarun.runs.inputs import convert_variables
from dejarun.storage.batch import SkipEffects

_MAX_QUOTED_BYTES = 80


async def set_variable(
    suspension: Suspension, stack_frame: StackFrame, name: str, value: Json, actor: str
) -> Json:
    """Set the variable `name` and commit it to history, so that any later segment sees it."""
    runner, step = suspension.runner, stack_frame.step
    value = step.services.secrets.mask_json(convert_variables(stack_frame.workflow, {name: value}))[
        name
    ]
    data = encode_json(value)
    quoted = data.decode() if len(data) <= _MAX_QUOTED_BYTES else "a new value"
    note = f"{actor} set `{name}` to {quoted} in the debugger, before `{step.address}`."
    step.frame.variables.assign_values({name: value})
    if stack_frame.record is None:
        # A later segment reapplies the assignment when it reaches this step.
        earlier = runner.step_index.by_address.get(step.address)
        state = earlier.state if earlier else None
        runner.finish_step(
            _start_step(runner, step), step.frame, status=StepStatus.WAITING, state=state
        )
    if not await suspension.reclaim_run(
        actor, [note], {name: runner.recorder.payloads.put_payload(data)}
    ):
        raise Conflict(f"Cannot set `{name}`: another process has claimed the run.")
    await suspension.pause_run()
    return value


async def skip_step(runner: Runner, step: StepExecution, actor: str) -> None:
    """Record a failed step as skipped. It passes its input on, as a disabled node does."""
    effects = await runner.policy.history.effects.list_effects(runner.run.id, step.effect_scope)
    notes = [f"{actor} skipped it after its failure."]
    if in_doubt_ids := [effect.id for effect in effects if effect.in_doubt]:
        notes.append("Its writes that were in doubt are not sent again.")
    ports = dict.fromkeys(step.node.ports, Port(0, b""))
    if step.items:
        ports[step.node.ports[0]] = Port(
            len(step.items), runner.recorder.payloads.put_payload(encode_json(step.items))
        )
    runner.finish_step(
        _start_step(runner, step),
        step.frame,
        status=StepStatus.SKIPPED,
        reason=SKIPPED_IN_DEBUGGER,
        outputs=ports,
        messages=StepMessages(notes=notes),
    )
    await runner.recorder.commit(SkipEffects(in_doubt_ids))


def _start_step(runner: Runner, step: StepExecution) -> Step:
    node = step.node
    return runner.start_step(
        step.address, node.id, node.type, step.frame, step.inputs, clock=step.clock, seed=step.seed
    )
