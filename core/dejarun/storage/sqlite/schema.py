"""The DDL of the SQLite history, as migrations between formats."""

from __future__ import annotations

from dejarun.common.errors import HistoryError
from dejarun.storage.backend import TransactionFunction
from dejarun.storage.sql.effects import backfill_attempts
from dejarun.storage.sql.page_index import backfill_page_indexes
from dejarun.storage.sql.warning_counts import backfill_warning_counts
from dejarun.storage.sqlite.connection import Connection

APPLICATION_ID = 0x44454A41  # "DEJA"

# Entry n migrates a history from format n to n + 1. A released entry is never edited.
MIGRATIONS = (
    """
    CREATE TABLE runs (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        workflow TEXT NOT NULL,
        file TEXT NOT NULL,
        trigger TEXT NOT NULL,
        until TEXT,
        origin TEXT NOT NULL,
        status TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        legs INTEGER NOT NULL,
        started REAL NOT NULL,
        ended REAL,
        error BLOB,
        waiting BLOB,
        wake_at REAL,
        owner TEXT,
        request TEXT
    );
    CREATE INDEX runs_by_workflow ON runs (workflow);
    CREATE INDEX runs_by_status ON runs (status, workflow);
    CREATE INDEX runs_failed ON runs (seq) WHERE status = 'failed';
    CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL;
    CREATE INDEX runs_by_wake_at ON runs (wake_at) WHERE wake_at IS NOT NULL;

    CREATE TABLE called_workflows (
        workflow TEXT NOT NULL,
        run INTEGER NOT NULL,
        PRIMARY KEY (workflow, run)
    ) WITHOUT ROWID;

    CREATE TABLE journal (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run INTEGER NOT NULL,
        lifecycle INTEGER NOT NULL,
        entries BLOB NOT NULL
    );
    CREATE INDEX journal_by_run ON journal (run);

    CREATE TABLE payloads (
        id INTEGER PRIMARY KEY,
        hash BLOB NOT NULL UNIQUE,
        data BLOB NOT NULL
    );
    CREATE TABLE run_payloads (
        run INTEGER NOT NULL,
        payload INTEGER NOT NULL,
        PRIMARY KEY (run, payload)
    ) WITHOUT ROWID;
    CREATE INDEX run_payloads_by_payload ON run_payloads (payload);

    CREATE TABLE run_keys (
        scope TEXT NOT NULL,
        key TEXT NOT NULL,
        digest TEXT NOT NULL,
        run TEXT NOT NULL UNIQUE,
        answer BLOB,
        UNIQUE (scope, key)
    );
    CREATE TABLE schedules (
        workflow TEXT NOT NULL,
        trigger TEXT NOT NULL,
        timing TEXT NOT NULL,
        mark REAL NOT NULL,
        run TEXT,
        PRIMARY KEY (workflow, trigger)
    ) WITHOUT ROWID;
    CREATE TABLE skipped_fires (
        workflow TEXT NOT NULL,
        trigger TEXT NOT NULL,
        reason TEXT NOT NULL,
        first REAL NOT NULL,
        last REAL NOT NULL,
        count INTEGER NOT NULL,
        PRIMARY KEY (workflow, trigger, last)
    ) WITHOUT ROWID;

    CREATE TABLE effects (
        id INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        place TEXT NOT NULL,
        key TEXT NOT NULL,
        step TEXT NOT NULL,
        item INTEGER NOT NULL,
        state TEXT NOT NULL,
        request BLOB NOT NULL,
        reply BLOB,
        confirmed_by TEXT,
        by_rerun INTEGER NOT NULL,
        clock INTEGER NOT NULL,
        seed TEXT NOT NULL,
        at REAL NOT NULL,
        owner TEXT NOT NULL,
        replaced INTEGER NOT NULL DEFAULT 0
    );
    CREATE UNIQUE INDEX effects_by_place ON effects (run, place, key, replaced);

    CREATE TABLE storage (
        workflow TEXT NOT NULL,
        node TEXT NOT NULL,
        key TEXT NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (workflow, node, key)
    );

    CREATE TABLE confirmations (
        token TEXT PRIMARY KEY,
        asker TEXT NOT NULL,
        run TEXT,
        step TEXT NOT NULL,
        digest TEXT NOT NULL,
        clock INTEGER NOT NULL,
        seed TEXT NOT NULL,
        expires REAL NOT NULL
    ) WITHOUT ROWID;

    CREATE TABLE alert_cursor (id INTEGER PRIMARY KEY, cursor INTEGER NOT NULL);
    CREATE TABLE alerts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        workflow TEXT NOT NULL,
        cause TEXT NOT NULL,
        waits INTEGER NOT NULL,
        recovered_by TEXT,
        changed REAL NOT NULL DEFAULT 0,
        revision INTEGER NOT NULL DEFAULT 0,
        shown INTEGER NOT NULL DEFAULT 0,
        shown_at REAL,
        channel TEXT,
        channel_id TEXT,
        message TEXT
    );
    CREATE INDEX alerts_by_cause ON alerts (workflow, cause);
    CREATE INDEX alerts_by_age ON alerts (changed);
    CREATE INDEX alerts_failing ON alerts (workflow) WHERE recovered_by IS NULL AND NOT waits;
    CREATE INDEX alerts_owed ON alerts (shown_at) WHERE shown < revision;
    CREATE TABLE alert_runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        alert INTEGER NOT NULL,
        run TEXT NOT NULL,
        unresolved INTEGER NOT NULL,
        stop TEXT NOT NULL,
        UNIQUE (run, alert)
    );
    CREATE INDEX alert_runs_by_alert ON alert_runs (alert, unresolved);
    CREATE TABLE alert_notes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        alert INTEGER NOT NULL,
        who TEXT,
        text TEXT NOT NULL
    );
    CREATE TABLE memos (key TEXT PRIMARY KEY, value BLOB NOT NULL, expires REAL NOT NULL);
    CREATE INDEX memos_by_expiry ON memos (expires);
    """,
    """
    CREATE TABLE history_identity (
        id INTEGER PRIMARY KEY,
        identity TEXT NOT NULL,
        commit_count INTEGER NOT NULL
    );
    CREATE TABLE restored_runs (run TEXT PRIMARY KEY) WITHOUT ROWID;

    ALTER TABLE run_keys ADD COLUMN pruned_at REAL;
    ALTER TABLE run_keys ADD COLUMN final_status TEXT;
    ALTER TABLE run_keys ADD COLUMN route TEXT;
    CREATE UNIQUE INDEX run_keys_by_route ON run_keys (route, key) WHERE route IS NOT NULL;
    CREATE INDEX run_keys_by_pruned_at ON run_keys (pruned_at) WHERE pruned_at IS NOT NULL;

    ALTER TABLE runs ADD COLUMN had_warnings INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN steps_with_failed_items INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN steps_with_warnings INTEGER NOT NULL DEFAULT 0;

    ALTER TABLE runs ADD COLUMN environment TEXT;
    ALTER TABLE runs ADD COLUMN on_failure TEXT;
    ALTER TABLE runs ADD COLUMN failed_run TEXT;
    CREATE TABLE unhandled_stops (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run TEXT NOT NULL,
        segment_number INTEGER NOT NULL,
        workflow TEXT NOT NULL,
        environment TEXT,
        handler TEXT NOT NULL,
        in_doubt INTEGER NOT NULL,
        error BLOB NOT NULL,
        UNIQUE (run, segment_number)
    );

    ALTER TABLE journal ADD COLUMN page_index BLOB;

    ALTER TABLE runs ADD COLUMN has_state_updates INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE state_values (
        environment TEXT NOT NULL,
        namespace TEXT NOT NULL,
        key TEXT NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (environment, namespace, key)
    );
    CREATE TABLE dedupe_keys (
        environment TEXT NOT NULL,
        scope TEXT NOT NULL,
        key TEXT NOT NULL,
        run TEXT NOT NULL,
        claimed_at REAL NOT NULL,
        expires_at REAL NOT NULL,
        PRIMARY KEY (environment, scope, key)
    ) WITHOUT ROWID;
    CREATE INDEX dedupe_keys_by_expiry ON dedupe_keys (environment, scope, expires_at);
    CREATE TABLE run_slots (
        run INTEGER PRIMARY KEY,
        scope TEXT NOT NULL,
        slot_count INTEGER NOT NULL,
        is_granted INTEGER NOT NULL,
        queue_position INTEGER NOT NULL
    );
    CREATE INDEX run_slots_by_position ON run_slots (scope, queue_position);
    CREATE TABLE named_locks (name TEXT PRIMARY KEY) WITHOUT ROWID;

    CREATE TABLE rerun_reads (
        run TEXT NOT NULL,
        effect_scope TEXT NOT NULL,
        item_key TEXT NOT NULL,
        request BLOB NOT NULL,
        step TEXT NOT NULL,
        item INTEGER NOT NULL,
        response BLOB NOT NULL,
        PRIMARY KEY (run, effect_scope, item_key, request)
    ) WITHOUT ROWID;

    ALTER TABLE effects ADD COLUMN request_fingerprint TEXT;
    ALTER TABLE effects ADD COLUMN attempt INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE effects ADD COLUMN segment_number INTEGER NOT NULL DEFAULT 0;
    """,
)

# By target format. The functions run after that format's DDL, in the same transaction.
BACKFILLS: dict[int, tuple[TransactionFunction[None], ...]] = {
    2: (backfill_attempts, backfill_page_indexes, backfill_warning_counts)
}


def needs_migration(connection: Connection, name: str) -> bool:
    """Return whether the history's format is older than the current one.

    Raises HistoryError if the file is not a history, or has a newer format.
    """
    application, version, table_count = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or table_count):
        raise HistoryError(f"{name} is not a dejarun history. It was left as it is.")
    if version > len(MIGRATIONS):
        raise HistoryError(
            f"{name} has format {version}, from a newer dejarun; this one reads up to "
            f"{len(MIGRATIONS)}. It was left as it is. Upgrade dejarun to open it."
        )
    return bool(version < len(MIGRATIONS))


def find_move(connection: Connection) -> tuple[str, bool] | None:
    """Return where `history copy` moved the history and whether it finished, or None."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'moved_to'").fetchall():
        return None
    target, is_complete = connection.execute("SELECT * FROM moved_to").fetchall()[0]
    return target, bool(is_complete)


def migrate_schema(connection: Connection) -> None:
    """Apply each missing migration atomically. The caller must hold the write lock."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version == 0:
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
    for target_version, script in enumerate(MIGRATIONS[version:], version + 1):
        with connection:
            connection.executescript(
                f"BEGIN IMMEDIATE; {script}; PRAGMA application_id = {APPLICATION_ID};"
                f" PRAGMA user_version = {target_version}"
            )
            for backfill in BACKFILLS.get(target_version, ()):
                backfill(connection)
