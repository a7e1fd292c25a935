"""Re-run targets whose input comes from a replay, for nodes that the run did not reach."""

from __future__ import annotations

from collections.abc import Iterable

from dejarun.common import addresses
from dejarun.common.errors import NoRecord
from dejarun.engine.services import Services
from dejarun.replay.replayer import Replayer
from dejarun.replay.result import ReplayedStep, ReplayResult
from dejarun.rerun.target import RerunTarget
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import Node, Workflow


async def replay_to_target(
    services: Services,
    workflow: Workflow,
    node: Node,
    address: str,
    record: RecordedRun,
    others: Iterable[Workflow] = (),
    *,
    needs_input: bool = True,
) -> RerunTarget:
    """Replay `record` up to `address`, and return that step as a re-run target.

    Raises NoRecord if the step is not reached or, with `needs_input`, if its input is incomplete.
    """
    result = await Replayer(services, workflow, others).replay_run(record, stop_after=address)
    step, run = result.steps.get(address), record.info.short_id
    if step is None or (needs_input and not has_verified_input(step)):
        raise NoRecord(
            f"Run {run} did not reach `{address}`, and a replay of the draft gives it no complete "
            f"input{_describe_blocking_step(result, address)}",
            hint=f"dejarun rerun {workflow.source.name} {address} --input FILE",
        )
    target = create_replayed_target(workflow, node, record, step)
    target.notes = [
        f"Run {run} did not reach `{address}`. Its input is from a replay of the draft."
    ]
    return target


def create_replayed_target(
    workflow: Workflow, node: Node, record: RecordedRun, step: ReplayedStep
) -> RerunTarget:
    return RerunTarget(
        workflow, node, record, prefix=step.frame.prefix, create_replayed=step.create_step_context
    )


def has_verified_input(step: ReplayedStep) -> bool:
    """Return whether the items, variables and node outputs that `step` reads are all known."""
    if step.has_partial_input:
        return False
    if not step.is_unverified:
        return True
    configs, node = step.resolved_config, step.node
    if not configs or (None in configs and not step.failures):
        return False
    # A script can read an unknown value after its config has been resolved.
    is_script = (
        node.compiled_config.deferred_expressions or node.type in step.frame.workflow.modules
    )
    return bool(step.requests) or not is_script


def _describe_blocking_step(result: ReplayResult, address: str) -> str:
    """Return the end of an error message, naming the step that kept input from `address`.

    That is the earliest failed or unverified step in the innermost block that has one.
    """
    for block in reversed(
        ["", *(f"{ancestor}/" for ancestor in addresses.list_ancestors(address))]
    ):
        for step in result.steps.values():
            if step.address == address or not step.address.startswith(block):
                continue
            if error := next(iter(step.failures), step.step.error):
                return f": `{step.address}` fails first. {error.message}"
            if step.is_unverified:
                return f": the result of `{step.address}` is not recorded."
    return "."
