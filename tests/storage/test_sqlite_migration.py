"""The SQLite migration to format 2 assigns each ledger entry to its attempt and segment."""

import sqlite3
from contextlib import closing

from dejarun.records.entries import SegmentStarted, pack_value
from dejarun.storage.codec import compress_bytes
from dejarun.storage.sqlite.schema import APPLICATION_ID, MIGRATIONS
from dejarun.storage.store import History


async def test_attempts_and_segments_are_backfilled_from_timestamps(tmp_path):
    segments = [
        SegmentStarted(1, "run", 10.0, 0),
        SegmentStarted(1, "continue", 20.0, 0),
        SegmentStarted(2, "resume", 30.0, 0),
    ]
    with closing(sqlite3.connect(tmp_path / "history.db", isolation_level=None)) as connection:
        connection.executescript(
            f"{MIGRATIONS[0]}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1;"
            "INSERT INTO runs (id, workflow, file, trigger, origin, status, attempt, legs, started)"
            " VALUES ('run', 'orders', 'orders.yaml', 'start', 'local', 'failed', 2, 3, 10)"
        )
        connection.execute(
            "INSERT INTO journal (run, lifecycle, entries) VALUES (1, 1, ?)",
            (compress_bytes(pack_value(segments)),),
        )
        connection.executemany(
            "INSERT INTO effects"
            " (run, place, key, step, item, state, request, by_rerun, clock, seed, at, owner)"
            " VALUES ('run', 'send', ?1, 'send', 0, 'done', x'3d31', 0, 0, '', ?1, '')",
            [(timestamp,) for timestamp in (5, 15, 20, 35)],
        )

    history = History(tmp_path / "history.db")
    try:
        effects = await history.effects.list_effects("run")
    finally:
        await history.close()

    assert [(e.attempt, e.segment_number) for e in effects] == [(1, 1), (1, 1), (1, 2), (2, 3)]
