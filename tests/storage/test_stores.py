"""The contract of each store of a history."""

import asyncio
import time

import pytest

from dejarun.common.cron import Recurrence
from dejarun.common.errors import Failure, NotFound
from dejarun.records.alerts import AlertDetails, RunStatusChanged, RunStopped
from dejarun.records.effects import PendingConfirmation
from dejarun.records.entries import RunStatus, SegmentEnded, SegmentStarted
from dejarun.records.triggers import ScheduleId, ScopedKey, SkippedOccurrences
from dejarun.storage.batch import BeginEffect, ClaimIdempotencyKey, EnqueueRun
from dejarun.storage.payloads import compute_ref
from tests.storage.builders import (
    LARGE_PAYLOAD,
    build_intent,
    build_run,
    claim_run,
    end_run,
    start_run,
)


async def test_an_empty_history_has_no_records(history):
    assert await history.runs.list_runs() == []
    assert await history.runs.count_pending_runs() == {}
    assert await history.events.get_latest_cursor() == 0
    assert await history.alerts.get_cursor() is None
    with pytest.raises(NotFound):
        await history.runs.find_run("last")


async def test_runs_are_found_by_prefix_and_status(history):
    failed = await end_run(history, (await start_run(history)).run)
    running = await start_run(history)
    assert await history.runs.find_run(failed.short_id.upper()) == failed
    assert await history.runs.find_run("last-failed", "orders") == failed
    assert (await history.runs.find_run("last")).id == running.run
    assert not await history.runs.is_interrupted_by_restore(running.run)


async def test_a_cancel_request_is_not_overwritten(history, other_history):
    run_id, owner_id = (await start_run(history)).run, history.leases.get_owner_id()
    assert await other_history.runs.request_stop(run_id, "cancel")
    assert await other_history.runs.request_stop(run_id, "pause")
    assert await history.runs.list_owned_runs() == [(run_id, owner_id, "cancel")]
    assert await other_history.leases.is_alive(owner_id)
    assert not await other_history.leases.is_alive("unknown")
    await end_run(history, run_id)
    assert not await history.runs.request_stop(run_id, "pause")


async def test_wake_times_select_due_runs(history):
    run_id = (await start_run(history, EnqueueRun())).run
    assert await history.runs.count_pending_runs() == {None: 1}
    assert [run.id for run in await history.runs.list_due_runs(time.time())] == [run_id]
    await end_run(history, run_id, RunStatus.PAUSED)
    await history.runs.set_wake_time([run_id], 60)
    assert await history.runs.list_due_runs(time.time()) == []
    assert len(await history.runs.list_due_runs(time.time() + 61)) == 1
    await history.runs.clear_wake_time(run_id)
    assert await history.runs.list_due_runs(time.time() + 61) == []


async def test_events_continue_from_a_cursor(history):
    run_id = (await start_run(history)).run
    cursor = await history.events.get_latest_cursor()
    await end_run(history, run_id)
    events, end_cursor = await history.events.list_events(0, None, steps=False)
    assert [event.type for event in events] == ["run.started", "run.ended"]
    assert await history.events.list_events(cursor, run_id, steps=True) == (events[1:], end_cursor)
    assert await history.events.list_events(end_cursor, None, steps=True) == ([], end_cursor)


async def test_a_confirmation_is_redeemed_once_by_its_user_before_it_expires(history):
    valid = PendingConfirmation("valid", "ann", None, "send", "digest", 1, "seed", time.time() + 60)
    expired = PendingConfirmation("expired", "ann", None, "send", "digest", 1, "seed", 1.0)
    for confirmation in (valid, expired):
        await history.effects.create_confirmation(confirmation)
    requests = [("expired", "ann"), ("valid", "bob"), ("valid", "ann"), ("valid", "ann")]
    results = [await history.effects.redeem_confirmation(*request) for request in requests]
    assert results == [None, None, valid, None]


async def test_key_values_expire_and_pop_once(history, other_history):
    store = history.key_values
    assert await store.put_value("a/1", 1, 60)
    assert not await store.put_value("a/1", 2, 60)
    await store.put_value("b", 3, 60)
    await store.put_value("a/expired", 4, -1)
    assert await store.list_by_prefix("a/", int) == [2]
    assert (await store.get_value("b", int), await store.get_value("a/expired", int)) == (3, None)
    pops = (client.key_values.pop_value("b", int) for client in (history, other_history))
    assert set(await asyncio.gather(*pops)) == {3, None}


async def test_module_values_are_swapped_per_node(history):
    store = history.module_values
    assert await store.swap_value("orders", "a", "key", b"1") is None
    assert await store.swap_value("orders", "a", "key", b"2") == b"1"
    assert await store.get_value("orders", "b", "key") is None
    assert await store.swap_value("orders", "a", "key", None) == b"2"
    assert await store.get_value("orders", "a", "key") is None


async def test_only_a_changed_recurrence_advances_the_watermark(history):
    store, schedule_id = history.schedules, ScheduleId("orders", "nightly")
    format_1_key = "Timing(cron='0 2 * * *', every=None, timezone='UTC')"
    await store.register_schedule(schedule_id, format_1_key, 10)
    key = Recurrence("0 2 * * *", None, "UTC").format_storage_key()
    await store.register_schedule(schedule_id, key, 20)
    assert (await store.get_schedule_state(schedule_id)).watermark == 10
    await store.unregister_schedule(schedule_id)
    await store.register_schedule(schedule_id, key, 30)
    await store.register_schedule(schedule_id, "changed", 25)
    assert (await store.get_schedule_state(schedule_id)).watermark == 30


async def test_consecutive_skipped_occurrences_are_merged(history):
    store, schedule_id = history.schedules, ScheduleId("orders", "nightly")
    await store.register_schedule(schedule_id, "key", 0)
    assert await store.skip_occurrences(schedule_id, 0, SkippedOccurrences("missed", 1, 2, 2))
    assert not await store.skip_occurrences(schedule_id, 0, SkippedOccurrences("missed", 1, 2, 2))
    assert await store.skip_occurrences(schedule_id, 2, SkippedOccurrences("missed", 3, 3, 1))
    expected = [SkippedOccurrences("missed", 1, 3, 3)]
    assert await store.list_skipped_occurrences(schedule_id, 5) == expected
    await history.pruning.delete_skipped_occurrences("orders", 4)
    assert await store.list_skipped_occurrences(schedule_id, 5) == []


async def test_alerts_group_runs_and_track_notifications(history):
    store = history.alerts
    first, second = [AlertDetails((await start_run(history)).run, 1, "send", "http") for _ in "12"]
    assert await store.filter_full_local_runs({first.run, "unknown"}) == {first.run}
    await store.record_changes([RunStopped("orders", "cause", s) for s in (first, second)], 0, 7)
    alert = await store.get_alert(await store.find_alert_for_run(first.run))
    assert (alert.runs, alert.unresolved, alert.stop) == (2, 2, second)
    assert [pending.alert for pending in await store.list_pending_notifications()] == [alert.id]

    await store.mark_shown(alert.id, alert.revision, "#ops", "C1", "1.0")
    for text in ("older", "newer"):
        await store.add_note(alert.id, "ann", text)
    for text in ("older", "newer"):
        [pending] = await store.list_pending_notifications()
        assert pending.text == text
        await store.delete_note(pending.note)

    await store.record_changes(
        [RunStatusChanged("orders", second.run, 2, RunStatus.COMPLETED)], 7, 9
    )
    alert_runs = await store.list_alert_runs(alert.id, 0, 5)
    assert [(stop.attempt, unresolved) for stop, unresolved in alert_runs] == [
        (1, True),
        (2, False),
    ]
    assert (await store.get_alert(alert.id)).recovered_by == second.run
    assert await store.get_cursor() == 9


async def test_an_import_appends_but_never_rewrites(history):
    run, payloads = build_run(), {compute_ref(LARGE_PAYLOAD): LARGE_PAYLOAD}
    entries = [SegmentStarted(1, "run", 1.0, 0), SegmentEnded(1, RunStatus.FAILED, 2.0)]
    extended = [*entries, SegmentStarted(2, "resume", 3.0, 0), SegmentEnded(2, RunStatus.FAILED, 4)]
    outcomes = [
        await history.imports.import_run(run, journal, [build_intent(run.id)], payloads)
        for journal in (entries, entries, extended, entries, extended[2:])
    ]
    assert outcomes == ["imported", "known", "updated", "known", "differs"]
    assert (await history.journal.read_entries(run.id))[0] == extended
    assert len(await history.effects.list_effects(run.id)) == 1
    assert len(await history.payload_store.list_run_payloads(run.id)) == 1
    assert (await history.events.list_events(0, None, steps=True))[0] == []


async def test_pruning_keeps_unresolved_runs_shared_payloads_and_keys(history):
    key = ScopedKey("orders/hook", "key", "")
    finished = await start_run(history, precondition=ClaimIdempotencyKey(key))
    resumed, in_doubt, undecided, _running = [await start_run(history) for _ in range(4)]
    private_ref = finished.payloads.put_payload(LARGE_PAYLOAD * 2)
    for recorder in (finished, in_doubt):
        shared_ref = recorder.payloads.put_payload(LARGE_PAYLOAD)
        await recorder.flush()
    await in_doubt.commit(BeginEffect(build_intent(in_doubt.run)))
    await end_run(history, undecided.run, error=Failure("a", None, "", None, kind="needs-decision"))
    *_, resumed_run = [await end_run(history, r.run) for r in (finished, in_doubt, resumed)]

    candidates = await history.pruning.list_prune_candidates(None, [], None, None)
    assert [run.is_prunable for run in candidates] == [True, True, False, False, False]
    filters = "orders", ["failed"], time.time(), 1
    assert await history.pruning.list_prune_candidates(*filters) == candidates[:3]
    await claim_run(history, resumed_run)
    await end_run(history, resumed.run)
    assert await history.pruning.delete_runs(candidates) == candidates[:1]
    await history.pruning.delete_expired_keys()
    await history.reclaim_space()

    assert (await history.journal.read_entries(finished.run))[0] == []
    payloads = await history.payload_store.get_payloads([private_ref, shared_ref], 1000)
    assert list(payloads) == [shared_ref]
    assert (await history.idempotency_keys.find_key(key)).status is RunStatus.FAILED
