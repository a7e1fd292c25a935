"""Executes a re-run target, and compares the result with the record."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from dejarun.common.errors import NodeError
from dejarun.common.items import Json
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import EffectBlocked
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.execute import execute, get_skip_reason
from dejarun.engine.services import Services
from dejarun.nodes.base import ControlNode
from dejarun.nodes.results import Effects
from dejarun.records.entries import Step, StepStatus
from dejarun.rerun.result import RerunResult, Verdict
from dejarun.rerun.target import RerunTarget
from dejarun.runs.recorded import RecordedRun
from dejarun.secrets.dry_run import is_dry_run
from dejarun.storage.payloads import compute_ref


async def preview_target(services: Services, target: RerunTarget) -> RerunResult:
    """Execute `target` with effects blocked: a node that reads or writes only resolves its
    config."""
    return await execute_target(
        target, await target.create_step_context(services, BlockingPolicy())
    )


async def resolve_target_config(services: Services, target: RerunTarget) -> list[Json] | None:
    """Resolve the config of `target`. Returns None if it cannot be resolved."""
    step = await target.create_step_context(services, BlockingPolicy())
    step.minimum_effects = Effects.READS  # so that the policy blocks it after config resolution
    with suppress(NodeError, EffectBlocked):
        await execute(step)
    return step.resolved


@contextmanager
def omit_external_credentials(target: RerunTarget) -> Iterator[None]:
    """Require no credential value if another system executed the run of `target`.

    That system has the values, and a step of its run never sends a request.
    """
    token = is_dry_run.set(is_dry_run.get() or bool(target.record and target.record.is_external))
    try:
        yield
    finally:
        is_dry_run.reset(token)


async def execute_target(target: RerunTarget, step: StepExecution) -> RerunResult:
    """Execute `step` and compare it with the record. Propagates ConfirmationRequired."""
    result = RerunResult(target.record.id if target.record else None, step.address, "completed")
    encoded_ports: Mapping[str, bytes] = {}
    try:
        with omit_external_credentials(target):
            output = await execute(step)
    except NodeError as error:
        result.status, result.error = "failed", step.build_failure(error)
    except EffectBlocked:
        result.executed = False
    else:
        result.outputs = {port: output.ports.get(port, ([],))[0] for port in step.node.ports}
        result.variables = step.assigned or {}
        encoded_ports = output.encoded_ports
        if reason := get_skip_reason(step):
            result.status = "skipped"
            step.add_note(f"The node was skipped: {reason}.")
    finally:
        await step.run_context.handles.close()
    if not result.executed:
        is_control_node = isinstance(step.node.node_type, ControlNode)
        explanation = (
            f"a re-run of `{step.node.type}` goes no further"
            if is_control_node
            else "nothing was sent"
        )
        step.add_note(f"Only the config was resolved and compared: {explanation}.")
    return await compare_with_record(result, target, step, encoded_ports)


async def compare_with_record(
    result: RerunResult,
    target: RerunTarget,
    step: StepExecution,
    encoded_ports: Mapping[str, bytes] | None = None,
) -> RerunResult:
    """Add the baseline and the verdict to `result`. `encoded_ports` holds its outputs as JSON."""
    result.effects, result.config = step.effects, step.resolved
    result.notes = list(target.notes)
    result.has_replayed_input = target.create_replayed is not None and target.supplied is None
    if messages := step.messages:
        result.notes += messages.notes
        result.warnings, result.logs = messages.warnings, messages.logs
    record, recorded = target.record, target.step
    if record and recorded and target.supplied is None:
        result.recorded_error = recorded.error
        await _load_baseline(step.services, result, record, recorded, encoded_ports or {})
        result.verdict = _compute_verdict(result, recorded)
    return result


async def load_recorded_config(
    services: Services, record: RecordedRun, step: Step
) -> list[Json] | None:
    """Load the config of `step`. A pure node's config is not stored, so it is resolved again."""
    if step.config or not step.seed or step.effects != Effects.PURE:
        return await record.load_stored_config(step)
    return await resolve_target_config(
        services, RerunTarget.from_step(await record.load_workflow(step), record, step)
    )


async def _load_baseline(
    services: Services,
    result: RerunResult,
    record: RecordedRun,
    recorded: Step,
    encoded_ports: Mapping[str, bytes],
) -> None:
    if not result.executed:
        result.before = {"config": await load_recorded_config(services, record, recorded)}
        return
    result.before = {}
    for name, port in recorded.outputs.items():
        # An output with the recorded hash is the recorded output, which then need not be decoded.
        if name in encoded_ports and compute_ref(encoded_ports[name]) == port.payload:
            result.before[name] = result.outputs[name]
        else:
            result.before[name] = await record.step_index.load_port_items(recorded, name)
    if result.variables or recorded.variables_after:
        initial, final = (
            await record.variables(recorded),
            await record.variables(recorded, after=True),
        )
        names = {
            name for name in final if name in result.variables or final[name] != initial.get(name)
        }
        result.before["variables"] = {name: final[name] for name in names}


def _compute_verdict(result: RerunResult, recorded: Step) -> Verdict:
    had_failed = recorded.status is StepStatus.FAILED
    if result.status == "failed":
        return "still-failing" if had_failed else "broken"
    same = next(result.changes(), None) is None
    if result.executed or (had_failed and result.before["config"] is None):
        if had_failed:
            return "fixed"
        return "new" if not recorded.finished else "same" if same else "changed"
    # Only the config can be compared. The same request would presumably be refused again.
    own_failure = had_failed and recorded.error and recorded.error.step == recorded.address
    if same and own_failure and result.effects is not Effects.PURE:
        return "still-failing"
    return "same" if same else "changed"
