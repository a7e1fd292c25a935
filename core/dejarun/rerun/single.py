"""Runs a single re-run, which may read live data and, after confirmation, write."""

from __future__ import annotations

import os
import time
from collections import deque
from contextlib import suppress

from dejarun.common.errors import Conflict, NodeError, UsageError
from dejarun.common.items import compute_fingerprint, decode_json, encode_json
from dejarun.config.environments import describe_environment
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import ConfirmationRequired, EffectBlocked, WriteRequest
from dejarun.engine.effect_policies import BlockingPolicy, find_rerun_clock_and_seed
from dejarun.engine.execute import execute
from dejarun.engine.read_log import get_inherited_reads, load_reusable_reads
from dejarun.engine.services import Services
from dejarun.engine.state import StepState
from dejarun.nodes.results import Effects
from dejarun.records.effects import Effect, PendingConfirmation
from dejarun.records.entries import RunStatus, Step
from dejarun.rerun.confirmation_policy import ConfirmingPolicy
from dejarun.rerun.evaluation import compare_with_record, execute_target
from dejarun.rerun.result import Confirmation, RerunResult
from dejarun.rerun.target import RerunTarget, create_clock_and_seed
from dejarun.storage.payloads import compute_ref
from dejarun.workflow.executability import describe_unexecutable_node
from dejarun.workflow.outline import compute_signature


async def rerun_target(
    services: Services, target: RerunTarget, *, by: str, confirm: str | None, resend: bool
) -> RerunResult:
    if cause := describe_unexecutable_node(target.node):
        raise UsageError(f"{cause} It cannot be re-run, but a replay uses its recorded output.")
    step = await target.create_step_context(services, BlockingPolicy())
    if (
        step.effects.get_stricter(step.minimum_effects) is Effects.PURE
        and step.node.node_type.source is None  # type: ignore[union-attr]
    ):
        return await execute_target(target, step)
    history, record = services.history, target.record
    node_type = step.node.node_type
    is_local = (
        step.effects is Effects.READS and node_type and node_type.reads_only_input(step.node.config)
    )
    if record and record.is_external and not is_local:
        return await _preview_external_step(target, step, is_confirmed=bool(confirm))
    if confirm:
        _check_environment(target, step)
    confirmation = await _redeem_confirmation(services, confirm, by) if confirm else None
    entries = await history.effects.list_effects(record.id, step.effect_scope) if record else []
    reusable_head = get_inherited_reads(target.step) if step.node.is_billed and not resend else None
    resend = resend or _is_fully_sent(target.step)
    resend = resend or await _has_changed_requests(services, target, entries)
    if confirmation:
        step.clock, step.seed = confirmation.clock, confirmation.seed
    elif (
        step.effects.get_stricter(step.minimum_effects) is not Effects.PURE
        and not step.node.is_billed
    ):
        step.clock, step.seed = create_clock_and_seed()
    if record is None:
        step.frame.effect_scope = (
            f"{confirm}/"  # a unique scope, because its writes belong to no run
        )
    recorder = history.create_rerun_recorder(
        record.id if record else "", step.run_context.step_index.payloads
    )
    policy = step.run_context.policy = ConfirmingPolicy(
        history,
        recorder,
        entries,
        resend=resend,
        confirmation=confirmation,
        is_edited=await _is_edited(target),
        orphans={} if resend else await _load_orphaned_writes(target, step),
    )
    policy.reusable_reads, _ = await load_reusable_reads(recorder.payloads, reusable_head)
    try:
        result = await execute_target(target, step)
    except ConfirmationRequired as question:
        return await _request_confirmation(services, target, step, policy, question, by)
    finally:
        if confirmation:
            await recorder.flush()
    if step.messages and step.messages.usage:
        result.notes.append(f"The answers are live: {step.messages.usage}.")
    elif policy.has_read and not is_local:
        result.notes.append("It read live data, which may differ from what the run saw.")
    if result.effects is Effects.UNDECLARED:
        result.notes.append("This node does not declare its effects. It asks before any write.")
    return result


async def _preview_external_step(
    target: RerunTarget, step: StepExecution, *, is_confirmed: bool
) -> RerunResult:
    """Execute `step` with its requests blocked, since its run was executed by another system."""
    note = "The run was imported from another system, so a re-run sends no request."
    if is_confirmed:
        raise Conflict(note)
    result = await execute_target(target, step)
    result.notes += [] if result.executed else [note]
    return result


def _check_environment(target: RerunTarget, step: StepExecution) -> None:
    """Raise Conflict unless `step` would write in the environment of its run."""
    selected = step.services.settings.environment
    if target.record and (run := target.record.info).environment != selected:
        raise Conflict(
            f"`{step.node.id}` writes, and run {run.short_id} used "
            f"{describe_environment(run.environment)}. It cannot write with "
            f"{describe_environment(selected)}. Nothing was sent."
        )


def _is_fully_sent(step: Step | None) -> bool:
    """Return whether `step` finished with no failed item, so that any re-run is a repeat."""
    return bool(step and step.finished and not (step.messages and step.messages.failed_items))


async def _is_edited(target: RerunTarget) -> bool:
    if target.record is None or target.step is None:
        return False
    recorded = (await target.record.load_workflow(target.step)).by_id.get(target.step.node)
    return (
        bool(target.variables)
        or recorded is None
        or compute_signature(recorded) != compute_signature(target.node)
    )


async def _load_orphaned_writes(
    target: RerunTarget, step: StepExecution
) -> dict[str, deque[Effect]]:
    """Return the settled writes of recorded nodes in the block of `step` that the draft lacks.

    They are grouped by request fingerprint, so that a renamed node can adopt them.
    """
    orphans: dict[str, deque[Effect]] = {}
    if target.record is None:
        return orphans
    block_scope = step.frame.effect_scope
    ledger = step.services.history.effects
    for entry in await ledger.list_effects(target.record.id, block_scope[:-1] or None):
        sibling_id = entry.place.removeprefix(block_scope).partition("/")[0]
        if entry.settled and sibling_id not in target.workflow.by_id:
            request = await step.run_context.step_index.payloads.load_payload(
                entry.request, decode_json
            )
            orphans.setdefault(compute_fingerprint(request), deque()).append(entry)
    return orphans


async def _redeem_confirmation(services: Services, token: str, by: str) -> PendingConfirmation:
    confirmation = await services.history.effects.redeem_confirmation(token, by)
    if confirmation is None:
        raise Conflict(
            "This confirmation has been used, has expired, or belongs to another user. "
            "Nothing was sent."
        )
    return confirmation


class _CollectingPolicy(BlockingPolicy):
    """Collects the writes of a step, and blocks them."""

    writes: tuple[WriteRequest, ...] = ()

    async def check_writes(self, step: StepState, writes: object) -> None:
        self.writes = tuple(writes or ())  # type: ignore[arg-type]
        raise EffectBlocked


async def _has_changed_requests(
    services: Services, target: RerunTarget, entries: list[Effect]
) -> bool:
    """Return whether an earlier re-run sent every write, and the draft now changes a request.

    If so, the user is asked to confirm a resend. Identical requests indicate a double click.
    """
    if (clock_and_seed := find_rerun_clock_and_seed(entries)) is None:
        return False
    step = await target.create_step_context(services, policy := _CollectingPolicy())
    step.clock, step.seed = clock_and_seed
    with suppress(EffectBlocked, NodeError):
        await execute(step)
    sent = {entry.key: entry for entry in entries if entry.settled}
    return all(write.key in sent for write in policy.writes) and any(
        sent[w.key].by_rerun and sent[w.key].request != compute_ref(encode_json(w.request))
        for w in policy.writes
    )


async def _request_confirmation(
    services: Services,
    target: RerunTarget,
    step: StepExecution,
    policy: ConfirmingPolicy,
    required: ConfirmationRequired,
    by: str,
) -> RerunResult:
    record = target.record
    if record and record.info.origin == "imported":
        raise Conflict(
            f"`{step.node.id}` writes, and run {record.info.short_id} was imported. Send its "
            "writes from the machine that made it, which has their ledger."
        )
    _check_environment(target, step)
    if record and record.info.status is RunStatus.RUNNING:
        raise Conflict(f"`{step.node.id}` writes, and run {record.info.short_id} is still running.")
    expires = time.time() + services.limits.confirmation_seconds
    token = os.urandom(16).hex()
    run = record.id if record else None
    await services.history.effects.create_confirmation(
        PendingConfirmation(
            token, by, run, step.address, required.digest, step.clock, step.seed, expires
        )
    )
    count = len(required.writes)
    earlier = [policy.known[write.key] for write in required.writes if write.key in policy.known]
    question = f"`{step.address}` writes to the outside world."
    if sent_count := sum(not entry.in_doubt for entry in earlier):
        question += (
            " This was sent before."
            if count == 1
            else f" {sent_count:,} of these were sent before."
        )
    if in_doubt_count := len(earlier) - sent_count:
        subject = "This" if count == 1 else f"{in_doubt_count:,} of these"
        question += f" {subject} may have been sent already."
    question += " Send this request?" if count == 1 else f" Send these {count:,} requests?"
    if omitted_count := sum(entry.id not in policy.replacing for entry in policy.known.values()):
        step.add_note(
            f"Left out: {omitted_count:,} already sent. To send those too, ask for a resend."
        )
    result = RerunResult(run, step.address, "needs-confirmation", executed=False)
    requests = [write.request for write in required.writes]
    result.confirmation = Confirmation(
        token, step.node.id, step.address, requests, len(earlier), expires, question
    )
    return await compare_with_record(result, target, step)
