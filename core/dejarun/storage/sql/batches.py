"""Applying a write batch inside a transaction."""

from __future__ import annotations

from typing import assert_never

from dejarun.records.effects import Effect, EffectState
from dejarun.storage.backend import Transaction
from dejarun.storage.batch import (
    AdvanceSchedule,
    BeginEffect,
    ClaimDedupeKeys,
    ClaimIdempotencyKey,
    ClaimRun,
    ClaimStop,
    CommitResult,
    CommitState,
    EnqueueRun,
    MarkStateUpdate,
    Precondition,
    RecordCall,
    ReleaseEffects,
    ReleaseUnusedDedupeKeys,
    RequestSlot,
    RequireUnchanged,
    SendReply,
    SettleEffect,
    SkipEffects,
    TransferEffects,
    WriteBatch,
)
from dejarun.storage.sql import (
    callers,
    effects,
    failure_stops,
    idempotency,
    journal,
    payloads,
    run_slots,
    runs,
    schedules,
    shared_state,
)
from dejarun.storage.sql.runs import RunRow

_COMMITTED = CommitResult("committed")


def apply_batch(transaction: Transaction, batch: WriteBatch) -> CommitResult:
    precondition, creation = batch.precondition, batch.creation
    if not (batch.entries or batch.payloads or batch.operations or precondition or creation):
        return _COMMITTED
    run = runs.MISSING_RUN if creation else runs.lock_run(transaction, batch.run_id)
    acquires_run = creation is not None or isinstance(precondition, ClaimRun)
    if not (acquires_run or batch.segment_number is None or run.is_running(batch.segment_number)):
        _apply_settlements(transaction, run, batch)
        return CommitResult("fenced")
    if precondition and not _apply_precondition(transaction, batch.run_id, run, precondition):
        return CommitResult("precondition-failed")
    if creation:
        enqueue = any(isinstance(operation, EnqueueRun) for operation in batch.operations)
        run = runs.insert_run(transaction, creation.run, creation.owner_id, enqueue=enqueue)
    elif isinstance(precondition, ClaimRun):
        run = runs.claim_run(transaction, run, precondition)
    payloads.insert_payloads(transaction, run.row_id, batch.payloads)
    journal.append_entries(transaction, run.row_id, batch.entries)
    return _apply_operations(transaction, run, batch)


def _apply_precondition(
    transaction: Transaction, run_id: str, run: RunRow, precondition: Precondition
) -> bool:
    match precondition:
        case CommitState():
            return shared_state.commit_state(transaction, precondition)
        case ClaimRun(expected) | RequireUnchanged(expected):
            return (run.status, run.segment_number) == (expected.status, expected.legs)
        case ClaimIdempotencyKey(key):
            return idempotency.claim_key(transaction, key, run_id)
        case ClaimStop(failed_run_id, segment_number):
            return failure_stops.claim_stop(transaction, failed_run_id, segment_number)
        case AdvanceSchedule(schedule_id, expected_watermark, occurrence):
            return schedules.advance_schedule(
                transaction, schedule_id, expected_watermark, occurrence, run_id
            )
        case _:
            assert_never(precondition)


def _apply_operations(transaction: Transaction, run: RunRow, batch: WriteBatch) -> CommitResult:
    result = _COMMITTED
    for operation in batch.operations:
        match operation:
            case BeginEffect(intent, replaceable_ids):
                outcome = effects.begin_effect(transaction, run, intent, replaceable_ids)
                if isinstance(outcome, Effect):
                    result = CommitResult("committed", conflicting_effect=outcome)
                else:
                    result = CommitResult("committed", effect_id=outcome)
            case SettleEffect(effect_id, state, reply):
                effects.settle_effect(transaction, effect_id, state, reply)
            case SkipEffects(effect_ids):
                for effect_id in effect_ids:
                    effects.settle_effect(transaction, effect_id, EffectState.SKIPPED, None)
            case ReleaseEffects(effect_ids):
                effects.release_effects(transaction, effect_ids)
            case TransferEffects(transfers, displaced):
                effects.transfer_effects(transaction, run, transfers, displaced)
            case MarkStateUpdate():
                shared_state.mark_state_update(transaction, run.row_id)
            case ClaimDedupeKeys():
                holders = shared_state.claim_keys(transaction, batch.run_id, operation)
                result = CommitResult("committed", key_holders=holders)
            case ReleaseUnusedDedupeKeys():
                shared_state.release_unused_keys(transaction, batch.run_id)
            case RequestSlot():
                run_slots.request_slot(transaction, run.row_id, operation)
            case SendReply():
                callers.insert_reply(transaction, batch.run_id, operation)
            case EnqueueRun():
                if batch.creation:  # it was inserted as pending
                    callers.register_caller(transaction, batch.run_id, batch.entries)
                else:
                    runs.enqueue_run(transaction, run.row_id)
            case RecordCall(workflow):
                runs.record_call(transaction, run.row_id, workflow)
            case _:
                assert_never(operation)
    return result


def _apply_settlements(transaction: Transaction, run: RunRow, batch: WriteBatch) -> None:
    """Store the outcomes of writes that a fenced process had already begun."""
    if run is runs.MISSING_RUN:  # the run was pruned, and its effect ids may have been reused
        return
    for operation in batch.operations:
        if isinstance(operation, SettleEffect):
            if (reply := operation.reply) and reply in batch.payloads:
                payloads.insert_payloads(transaction, run.row_id, {reply: batch.payloads[reply]})
            effects.settle_effect(transaction, operation.effect_id, operation.state, reply)
