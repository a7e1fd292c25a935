"""The contract under concurrency: each client has its own connections, as another host would."""

import asyncio
import os

import pytest

from dejarun.records.alerts import AlertDetails, RunStopped
from dejarun.records.entries import RunStatus
from dejarun.records.triggers import ScheduleId, ScopedKey
from dejarun.storage.batch import (
    AdvanceSchedule,
    BeginEffect,
    ClaimDedupeKeys,
    ClaimIdempotencyKey,
    CommitState,
    RequestSlot,
    StateUpdate,
    WriteBatch,
)
from dejarun.storage.store import History
from tests.storage.builders import LARGE_PAYLOAD, build_intent, claim_run, end_run, start_run

CLIENT_COUNT = 4
ROUND_COUNT = 10
pytestmark = pytest.mark.parametrize("location", ["sqlite-file", "postgres"], indirect=True)


@pytest.fixture
async def clients(location):
    """Clients that first connect at the same time, and so all try to create the schema."""
    histories = [History(location) for _ in range(CLIENT_COUNT)]
    await asyncio.gather(*(history.check_writable() for history in histories))
    yield histories
    await asyncio.gather(*(history.close() for history in histories))


async def test_one_client_wins_each_compare_and_set(clients):
    first, schedule_id = clients[0], ScheduleId("orders", "timer")
    await first.schedules.register_schedule(schedule_id, "hourly", 0)
    for number in range(ROUND_COUNT):
        key = ClaimIdempotencyKey(ScopedKey("orders", str(number), "digest", "POST /"))
        for precondition in (key, AdvanceSchedule(schedule_id, number, number + 1)):
            recorders = await asyncio.gather(
                *(start_run(client, precondition=precondition) for client in clients)
            )
            [winner] = filter(None, recorders)

        run = await end_run(first, winner.run)
        claims = await asyncio.gather(*(claim_run(client, run) for client in clients))
        assert sum(is_claimed for _, is_claimed in claims) == 1

        batch = WriteBatch(run.id, None, operations=[BeginEffect(build_intent(run.id))])
        results = await asyncio.gather(*(client.commit_batch(batch) for client in clients))
        assert sum(result.conflicting_effect is None for result in results) == 1

        memos = await asyncio.gather(*(c.key_values.put_value(run.id, 1, 60) for c in clients))
        assert sum(memos) == 1

        changes = [RunStopped("orders", "cause", AlertDetails(run.id, 1, "send", "http"))]
        recordings = (c.alerts.record_changes(changes, number, number + 1) for c in clients)
        assert sum(await asyncio.gather(*recordings)) == 1
    assert len(await first.alerts.list_pending_notifications()) == 1


async def test_no_update_of_state_or_module_storage_is_lost(clients):
    async def increment_counter(client):
        for _ in range(ROUND_COUNT):
            while True:
                old = (await client.shared_state.load_values("", "orders")).get("count")
                update = StateUpdate("orders", "count", old, b"%d" % (int(old or 0) + 1))
                if await client.shared_state.commit_values(CommitState("", [update])):
                    break

    await asyncio.gather(*map(increment_counter, clients))
    state = await clients[0].shared_state.load_values("", "orders")
    assert int(state["count"]) == CLIENT_COUNT * ROUND_COUNT

    values = [b"%d" % number for number in range(CLIENT_COUNT * ROUND_COUNT)]
    replaced = await asyncio.gather(
        *(
            clients[int(value) % CLIENT_COUNT].module_values.swap_value("w", "n", "key", value)
            for value in values
        )
    )
    last = await clients[0].module_values.get_value("w", "n", "key")
    assert sorted(filter(None, [*replaced, last])) == sorted(values)


async def test_each_dedupe_key_has_one_holder(clients):
    recorders = [await start_run(client) for client in clients]
    for number in range(ROUND_COUNT):
        keys = [f"{number}-{index}" for index in range(20)]
        results = await asyncio.gather(
            *(
                recorder.commit(ClaimDedupeKeys("", "orders", keys[:: (-1) ** index], 60))
                for index, recorder in enumerate(recorders)
            )
        )
        assert all(sum(key not in result.key_holders for result in results) == 1 for key in keys)


async def test_run_slots_are_never_exceeded(clients):
    running_ids, running_counts = set(), []

    async def execute_runs(client):
        for _ in range(ROUND_COUNT):
            run_id = (await start_run(client, RequestSlot("orders", 2))).run
            while await client.run_slots.is_waiting(run_id):
                await asyncio.sleep(0.001)
            running_ids.add(run_id)
            running_counts.append(len(running_ids))
            await client.check_writable()
            running_ids.remove(run_id)
            await end_run(client, run_id)

    await asyncio.gather(*map(execute_runs, clients))
    assert max(running_counts) <= 2


async def test_pruning_keeps_a_payload_that_another_run_references_meanwhile(clients):
    async def store_and_prune(client, workflow):
        for _ in range(3 * ROUND_COUNT):
            recorder = await start_run(client, workflow=workflow)
            ref = recorder.payloads.put_payload(LARGE_PAYLOAD)
            await recorder.flush()
            await end_run(client, recorder.run)
            assert await client.payload_store.get_payload(ref)
            candidates = await client.pruning.list_prune_candidates(workflow, [], None, None)
            assert len(await client.pruning.delete_runs(candidates)) == 1
        return ref

    refs = await asyncio.gather(*map(store_and_prune, clients, "ab"))
    assert await clients[0].payload_store.get_payload(refs[0]) is None


async def test_a_reader_sees_every_event_once_and_in_order(clients):
    async def execute_runs(client):
        for _ in range(3 * ROUND_COUNT):
            await end_run(client, (await start_run(client)).run, RunStatus.COMPLETED)

    writers, cursor, types_by_run = asyncio.gather(*map(execute_runs, clients[1:])), 0, {}
    while True:
        was_done = writers.done()
        events, cursor = await clients[0].events.list_events(cursor, None, steps=False)
        for event in events:
            types_by_run.setdefault(event.run, []).append(event.type)
        if was_done and not events:
            break
    await writers
    expected = [["run.started", "run.ended"]] * 3 * ROUND_COUNT * (CLIENT_COUNT - 1)
    assert list(types_by_run.values()) == expected


async def test_keys_may_be_long_and_contain_control_characters(clients):
    history = clients[0]
    keys = ["a\0b", "a\1\1b", "a\1\2b", "a?%s\\", os.urandom(20_000).hex()]
    for key in keys:
        scoped_key = ScopedKey("orders", key, "digest", "POST /")
        recorder = await start_run(history, precondition=ClaimIdempotencyKey(scoped_key))
        assert await start_run(history, precondition=ClaimIdempotencyKey(scoped_key)) is None
        assert (await history.idempotency_keys.find_key(scoped_key)).run == recorder.run
        assert await history.key_values.put_value(key, key, 60)
        assert await history.module_values.swap_value("w", "n", key, b"1") is None
        assert await history.module_values.get_value("w", "n", key) == b"1"
        update = StateUpdate("orders", key, None, b"1")
        assert await history.shared_state.commit_values(CommitState("", [update]))
    assert list(await history.shared_state.load_values("", "orders")) == sorted(keys)
    assert await history.key_values.list_by_prefix("a\0", str) == ["a\0b"]
    claim = ClaimDedupeKeys("", "orders", keys, 60)
    assert (await recorder.commit(claim)).key_holders == {}
    result = await (await start_run(history)).commit(claim)
    assert result.key_holders == dict.fromkeys(keys, recorder.run)
