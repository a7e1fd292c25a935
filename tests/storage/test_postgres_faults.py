"""The PostgreSQL back end under lost connections, restarts, deadlocks and unexpected schemas."""

import asyncio
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress

import pytest
from psycopg.conninfo import conninfo_to_dict

from dejarun.common.errors import HistoryError
from dejarun.records.entries import SegmentStarted
from dejarun.storage.batch import BeginEffect, ClaimRun
from dejarun.storage.postgres import session, writer
from dejarun.storage.store import History
from tests.storage.builders import build_intent, build_run, claim_run, end_run, start_run
from tests.support.postgres import PASSWORD, PostgresServer
from tests.support.tools import find_tool


class FaultyProxy:
    """Forwards connections to `port`, counts requests, and can cut a connection at a COMMIT."""

    def __init__(self, port):
        self.server_port = port
        self.request_count = 0
        self.fault = None  # "request" or "response": the part of the next COMMIT that is lost

    async def forward_connection(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.server_port)

        async def forward_responses():
            while data := await server_reader.read(2**16):
                if self.fault == "response" and b"COMMIT\0" in data:
                    self.fault = None
                    break
                client_writer.write(data)
            client_writer.close()

        responses = asyncio.create_task(forward_responses())
        with suppress(ConnectionError):
            while data := await client_reader.read(2**16):
                self.request_count += 1
                if self.fault == "request" and b"COMMIT\0" in data:
                    self.fault = None
                    break
                server_writer.write(data)
        responses.cancel()
        client_writer.close()
        server_writer.close()


@pytest.fixture
async def open_history(postgres):
    histories = []

    def create_history(database=postgres, **options):
        histories.append(History(conninfo_to_dict(database.url) | options))
        return histories[-1]

    yield create_history
    for history in histories:
        await history.close()


@pytest.fixture
async def proxy(postgres, open_history):
    proxy = FaultyProxy(postgres.port)
    server = await asyncio.start_server(proxy.forward_connection, "127.0.0.1", 0)
    proxy.history = open_history(port=server.sockets[0].getsockname()[1])
    yield proxy
    await proxy.history.close()
    server.close()


async def wait_for_condition(check):
    async with asyncio.timeout(30):
        while not await check():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("fault", ["request", "response"])
async def test_a_commit_of_unknown_outcome_is_applied_once(proxy, open_history, fault, monkeypatch):
    # Without prepared statements, the text of each COMMIT is visible to the proxy.
    monkeypatch.setattr("dejarun.storage.postgres.connection._MAX_PREPARED_STATEMENTS", 0)
    history = proxy.history
    await history.check_writable()

    proxy.fault = fault
    recorder = await start_run(history)
    assert proxy.fault is None
    proxy.fault = fault
    result = await recorder.commit(BeginEffect(build_intent(recorder.run)))
    assert (proxy.fault, result.conflicting_effect) == (None, None)
    run = await end_run(history, recorder.run)

    recorder = history.create_recorder(run.id)
    proxy.fault = fault
    claim = recorder.commit(precondition=ClaimRun(run, 2, history.leases.get_owner_id()))
    recorder.add_entry(SegmentStarted(2, "resume", 0, 0))
    assert (await recorder.commit()).is_committed and (await claim).is_committed

    assert [effect.id for effect in await history.effects.list_effects(run.id)] == [
        result.effect_id
    ]
    assert len((await history.journal.read_entries(run.id))[0]) == 3
    assert await open_history().leases.is_alive(history.leases.get_owner_id())


async def test_a_group_of_new_runs_takes_one_round_trip_for_each(proxy):
    await start_run(proxy.history)
    await proxy.history.events.get_latest_cursor()
    proxy.request_count = 0
    await asyncio.gather(*(start_run(proxy.history) for _ in range(50)))
    assert proxy.request_count < 2 * 50


async def test_a_bad_batch_fails_only_its_own_run(open_history):
    history = open_history()
    existing = await history.runs.find_run((await start_run(history)).run)
    runs = build_run(), existing, build_run()
    recorders = [history.create_recorder(run.id, run) for run in runs]
    commits = [recorder.commit() for recorder in recorders]
    recorders[1].add_entry(SegmentStarted(1, "run", 0, 0))
    commits.append(recorders[1].commit())

    results = await asyncio.gather(*commits, return_exceptions=True)

    assert [isinstance(result, HistoryError) for result in results] == [False, True, False, True]
    assert len(await history.runs.list_runs()) == 3
    assert len((await history.journal.read_entries(existing.id))[0]) == 1


async def test_a_deadlock_is_retried(open_history, postgres):
    postgres.execute(f"ALTER DATABASE {postgres.name} SET deadlock_timeout = '20ms'")
    barrier, calls = threading.Barrier(2), []

    def lock_in_order(names):
        def insert_rows(transaction):
            query = "INSERT INTO named_locks VALUES (?) ON CONFLICT DO NOTHING"
            transaction.execute(query, names[:1]).rowcount  # noqa: B018
            calls.append(names)
            if calls.count(names) == 1:
                barrier.wait(30)
            transaction.execute(query, names[1:])

        return open_history()._database.submit_write(insert_rows)

    await asyncio.gather(lock_in_order(["a", "b"]), lock_in_order(["b", "a"]))
    assert len(calls) >= 3


async def test_a_paused_transaction_does_not_block_a_takeover(open_history, monkeypatch):
    paused, other = open_history(), open_history()
    await other.check_writable()
    monkeypatch.setattr(session, "IDLE_TRANSACTION_TIMEOUT_SECONDS", 0.5)
    recorder = await start_run(paused)
    is_paused, may_continue = threading.Event(), threading.Event()

    def pause_transaction(transaction):
        is_paused.set()
        may_continue.wait(30)

    intent = recorder.commit(BeginEffect(build_intent(recorder.run)))
    pause = paused._database.submit_write(pause_transaction)
    await asyncio.to_thread(is_paused.wait, 30)
    assert (await claim_run(other, await end_run(other, recorder.run)))[1]
    may_continue.set()

    with pytest.raises(HistoryError, match="no longer owns"):
        await intent
    await pause
    assert await other.effects.list_effects(recorder.run) == []


async def test_an_event_that_commits_late_is_not_skipped(open_history):
    slow, fast = open_history(), open_history()
    await fast.check_writable()
    is_inserted, may_commit = threading.Event(), threading.Event()

    def delay_commit(transaction):
        transaction.flush_statements()
        is_inserted.set()
        may_commit.wait(30)

    run = build_run()
    recorder = slow.create_recorder(run.id, run)
    recorder.add_entry(SegmentStarted(1, "run", 0, 0))
    late_commit = asyncio.gather(recorder.commit(), slow._database.submit_write(delay_commit))
    await asyncio.to_thread(is_inserted.wait, 30)
    early_run_id = (await start_run(fast)).run
    early_events, cursor = await fast.events.list_events(0, None, steps=False)
    may_commit.set()
    await late_commit

    late_events, _ = await fast.events.list_events(cursor, None, steps=False)
    assert [event.run for event in early_events + late_events] == [early_run_id, run.id]


async def test_writes_and_leases_survive_a_restart(open_history, monkeypatch):
    monkeypatch.setattr(writer, "_PING_INTERVAL_SECONDS", 3600)
    monkeypatch.setattr("dejarun.storage.postgres.leases.RESTART_GRACE_SECONDS", 3600.0)
    with PostgresServer() as server:
        database = server.create_database()
        owner, observer = open_history(database), open_history(database)
        recorder, owner_id = await start_run(owner), owner.leases.get_owner_id()
        server.stop_server()
        await asyncio.to_thread(server.start_server)
        assert await observer.leases.is_alive(owner_id)  # it has not reconnected yet
        monkeypatch.setattr("dejarun.storage.postgres.leases.RESTART_GRACE_SECONDS", 0.0)
        assert not await observer.leases.is_alive(owner_id)

        server.stop_server()
        intent = recorder.commit(BeginEffect(build_intent(recorder.run)))
        first_read = asyncio.create_task(owner.effects.count_done(recorder.run))
        await asyncio.to_thread(server.start_server)
        assert (await intent).is_committed and await first_read == 0
        assert await observer.leases.is_alive(owner_id)
        await owner.close()
        assert not await observer.leases.is_alive(owner_id)

        server.stop_server()
        monkeypatch.setattr(session, "RECONNECT_TIMEOUT_SECONDS", 0)
        with pytest.raises(HistoryError, match=r"cannot be read: .*refused"):
            await observer.runs.list_runs()


async def test_an_idle_process_regains_its_lease(open_history, postgres):
    owner, observer = open_history(), open_history()
    await start_run(owner)
    postgres.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid != pg_backend_pid()"
    )
    await wait_for_condition(lambda: observer.leases.is_alive(owner.leases.get_owner_id()))


async def test_a_process_that_stops_pinging_loses_its_leases(open_history, monkeypatch):
    monkeypatch.setattr(writer, "_PING_INTERVAL_SECONDS", 3600)
    monkeypatch.setattr(writer, "IDLE_SESSION_TIMEOUT_SECONDS", 0.5)
    paused, other = open_history(), open_history()
    assert await paused.leases.acquire_alert_lease()
    await wait_for_condition(other.leases.acquire_alert_lease)
    assert not await other.leases.is_alive(paused.leases.get_owner_id())
    assert not await paused.leases.has_alert_lease()


async def test_the_number_of_connections_is_bounded(open_history, postgres):
    history = open_history()
    await asyncio.gather(*(f() for f in [history.runs.list_runs, history.check_writable] * 100))
    [(count,)] = postgres.execute(
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'dejarun'"
    )
    assert 2 <= count <= 3


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE dejarun.schema_version SET version = 99", "version 99, from a newer dejarun"),
        ("DROP TABLE dejarun.schema_version", "is not a dejarun history"),
    ],
)
async def test_an_unknown_schema_is_refused(open_history, postgres, statement, message):
    await open_history().check_writable()
    postgres.execute(statement)
    for operation in (open_history().check_writable, open_history().runs.list_runs):
        with pytest.raises(HistoryError, match=message) as caught:
            await operation()
        assert PASSWORD not in str(caught.value)


async def test_both_schemas_have_the_same_columns(open_history, postgres, tmp_path):
    for history in (open_history(), History(tmp_path / "history.db")):
        await history.check_writable()
        await history.close()
    with closing(sqlite3.connect(tmp_path / "history.db")) as connection:
        sqlite_columns = connection.execute(
            "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c"
            " WHERE t.type = 'table' AND t.name NOT IN ('sqlite_sequence', 'history_identity')"
        ).fetchall()
    columns = postgres.execute(
        "SELECT table_name, column_name FROM information_schema.columns"
        " WHERE table_schema = 'dejarun'"
    )
    assert set(sqlite_columns) - set(columns) == set()


async def test_writes_of_a_run_restored_from_a_dump_are_in_doubt(
    open_history, postgres, postgres_server
):
    run_id = (await start_run(open_history())).run
    postgres.execute("VACUUM (FULL, FREEZE) dejarun.history_identity")
    assert not await open_history().runs.is_interrupted_by_restore(run_id)

    copy = postgres_server.create_database()
    command = [find_tool("pg_dump", "postgres"), "--format=custom", "--schema=dejarun"]
    dump = subprocess.run([*command, postgres.url], capture_output=True, check=True).stdout
    subprocess.run([find_tool("pg_restore", "postgres"), "-d", copy.url], input=dump, check=True)

    restored = open_history(copy)
    assert await restored.runs.is_interrupted_by_restore(run_id)
    recorder, _ = await claim_run(restored, await end_run(restored, run_id))
    assert (await recorder.commit(BeginEffect(build_intent(run_id)))).conflicting_effect.in_doubt
