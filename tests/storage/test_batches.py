"""The contract of write batches: preconditions, fencing, atomicity and the ledger."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from dejarun.common.errors import HistoryError
from dejarun.records.effects import EffectState
from dejarun.records.entries import RunStatus, SegmentEnded, StepsDiscarded
from dejarun.records.triggers import ScheduleId, ScopedKey
from dejarun.storage.batch import (
    AdvanceSchedule,
    BeginEffect,
    ClaimIdempotencyKey,
    ClaimRun,
    RecordCall,
    ReleaseEffects,
    RequireUnchanged,
    SettleEffect,
    SkipEffects,
    TransferEffects,
    WriteBatch,
)
from tests.storage.builders import LARGE_PAYLOAD, build_intent, claim_run, end_run, start_run


async def test_one_concurrent_claim_succeeds_and_the_others_are_fenced(history, other_history):
    run = await end_run(history, (await start_run(history)).run)
    claims = await asyncio.gather(*(claim_run(h, run) for h in (history, other_history) * 2))
    assert sum(is_claimed for _, is_claimed in claims) == 1
    for recorder, is_claimed in claims:
        if is_claimed:
            assert (await recorder.commit(BeginEffect(build_intent(run.id)))).effect_id
        else:
            with pytest.raises(HistoryError, match="no longer owns"):
                await recorder.commit(BeginEffect(build_intent(run.id, "other.0.0")))
    assert len(await history.effects.list_effects(run.id)) == 1
    assert len((await history.journal.read_entries(run.id))[0]) == 3


@pytest.mark.parametrize("is_reclaimed", [False, True])
async def test_a_process_that_lost_a_run_can_only_settle(history, other_history, is_reclaimed):
    stale = await start_run(history)
    effect_id = (await stale.commit(BeginEffect(build_intent(stale.run)))).effect_id
    run = await end_run(other_history, stale.run)
    if is_reclaimed:
        await claim_run(other_history, run)
    run, journal = await history.runs.find_run(run.id), await history.journal.read_entries(run.id)

    stale.add_entry(SegmentEnded(1, RunStatus.COMPLETED, time.time()))
    with pytest.raises(HistoryError, match="no longer owns"):
        await stale.flush()
    for operation in BeginEffect(build_intent(run.id, "next.0.0")), ReleaseEffects([effect_id]):
        with pytest.raises(HistoryError, match="no longer owns"):
            await stale.commit(operation)
    with pytest.raises(HistoryError, match="no longer owns"):
        await stale.commit(precondition=ClaimRun(run, 3, "stale"))
    reply = stale.payloads.put_payload(LARGE_PAYLOAD)
    with pytest.raises(HistoryError, match="no longer owns"):
        await stale.commit(SettleEffect(effect_id, EffectState.DONE, reply))

    assert await history.journal.read_entries(run.id) == journal
    assert await history.runs.find_run(run.id) == run
    [effect] = await other_history.effects.list_effects(run.id)
    assert effect.state is EffectState.DONE
    assert await other_history.payloads.load_payload(effect.reply, bytes) == LARGE_PAYLOAD


async def test_commit_batch_reports_a_stale_token_and_a_failed_precondition(history):
    run = await history.runs.find_run((await start_run(history)).run)
    entries = [StepsDiscarded(["a"])]
    outdated = RequireUnchanged(replace(run, status=RunStatus.PAUSED))
    batches = {
        "fenced": WriteBatch(run.id, 2, entries),
        "precondition-failed": WriteBatch(run.id, None, entries, precondition=outdated),
        "committed": WriteBatch(run.id, 1, entries),
    }
    for expected_status, batch in batches.items():
        assert (await history.commit_batch(batch)).status == expected_status
    assert (await history.journal.read_entries(run.id))[0][1:] == entries


async def test_a_failed_commit_is_rolled_back_and_stops_later_batches(history):
    recorder = await start_run(history)
    recorder.add_entry(StepsDiscarded(["a"]))
    failing = recorder.commit(BeginEffect(replace(build_intent(recorder.run), request=None)))
    await asyncio.sleep(0)  # the writer takes the first batch, so the next is in another group
    recorder.add_entry(StepsDiscarded(["b"]))
    results = await asyncio.gather(failing, recorder.commit(), return_exceptions=True)
    assert [type(result) for result in results] == [HistoryError, HistoryError]
    assert len((await history.journal.read_entries(recorder.run))[0]) == 1


async def test_a_write_begins_once_until_it_is_refused_or_released(history):
    recorder = await start_run(history)
    begin = BeginEffect(build_intent(recorder.run))
    first, second = await asyncio.gather(recorder.commit(begin), recorder.commit(begin))
    assert second.conflicting_effect.id == first.effect_id
    await recorder.commit(SettleEffect(first.effect_id, EffectState.REFUSED))
    third = await recorder.commit(begin)
    fourth = await recorder.commit(ReleaseEffects([third.effect_id]), begin)
    fifth = await recorder.commit(BeginEffect(begin.intent, {fourth.effect_id}))
    await recorder.commit(SkipEffects([fifth.effect_id]))
    assert 0 < first.effect_id < third.effect_id < fourth.effect_id < fifth.effect_id
    [effect] = await history.effects.list_effects(recorder.run)
    assert (effect.id, effect.state) == (fifth.effect_id, EffectState.SKIPPED)


async def test_entries_store_their_attempt_segment_and_fingerprint(history):
    first = await start_run(history)
    await first.commit(BeginEffect(build_intent(first.run, scope="a")))
    second, _ = await claim_run(history, await end_run(history, first.run))
    await second.commit(BeginEffect(build_intent(first.run, scope="b")))
    await end_run(history, first.run)
    rerun = history.create_rerun_recorder(first.run, second.payloads)
    await rerun.commit(BeginEffect(build_intent(first.run, scope="c")))
    effects = await history.effects.list_effects(first.run)
    assert [(e.attempt, e.segment_number) for e in effects] == [(1, 1), (2, 2), (2, 2)]
    assert {effect.request_fingerprint for effect in effects} == {"hash"}


async def test_effects_are_listed_by_scope_and_can_be_transferred(history):
    recorder = await start_run(history)
    for scope in ("loop", "loop/x/send", "loop-2", "loop0", "Loop"):
        await recorder.commit(BeginEffect(build_intent(recorder.run, scope=scope)))
    outer, inner = await history.effects.list_effects(recorder.run, "loop")
    assert (outer.place, inner.place) == ("loop", "loop/x/send")
    await recorder.commit(TransferEffects([replace(inner, place="loop")], displaced=[outer]))
    effects = await history.effects.list_effects(recorder.run, "loop")
    assert [(effect.step, effect.key) for effect in effects] == [
        ("loop", f"item.displaced-{outer.id}.0"),
        ("loop/x/send", "item.0.0"),
    ]


async def test_an_idempotency_key_creates_one_run(history, other_history):
    claim = ClaimIdempotencyKey(ScopedKey("orders/hook", "key", "digest", "POST /orders"))
    clients = (history, other_history) * 2
    await asyncio.gather(*(start_run(client, precondition=claim) for client in clients))
    [run] = await history.runs.list_runs()
    await history.idempotency_keys.store_response(run.id, b"ok")
    record = await history.idempotency_keys.find_key(claim.key._replace(scope="renamed/hook"))
    assert record == (run.id, "digest", b"ok", RunStatus.RUNNING)
    assert await history.idempotency_keys.find_key(claim.key._replace(key="other")) is None


async def test_a_schedule_occurrence_creates_one_run(history, other_history):
    schedule_id, watermark = ScheduleId("orders", "nightly"), time.time()
    await history.schedules.register_schedule(schedule_id, "daily", watermark)
    advance = AdvanceSchedule(schedule_id, watermark, watermark + 60)
    await asyncio.gather(*(start_run(h, precondition=advance) for h in (history, other_history)))
    [run] = await history.runs.list_runs()
    assert await history.schedules.get_schedule_state(schedule_id) == (watermark + 60, run.id)


async def test_a_calling_run_is_listed_under_its_callee(history):
    caller = await start_run(history, RecordCall("mail"), RecordCall("mail"))
    callee = await start_run(history, workflow="mail")

    async def list_ids(**filters):
        return [run.id for run in await history.runs.list_runs("mail", **filters)]

    assert await list_ids() == [callee.run]
    assert await list_ids(or_called=True) == [callee.run, caller.run]
    assert await list_ids(or_called=True, before=callee.run, status="running") == [caller.run]
