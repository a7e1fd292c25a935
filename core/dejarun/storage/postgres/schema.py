"""The DDL of the PostgreSQL history, in the schema `dejarun`, as migrations between versions."""

from __future__ import annotations

from dejarun.common.errors import HistoryError
from dejarun.storage.postgres.connection import Connection
from dejarun.storage.sql.restore import interrupt_restored_runs

SCHEMA = "dejarun"
LOCK_CLASS = 0x44454A41  # "DEJA": the first key of the advisory locks that have two keys
_MIGRATION_LOCK = 1

# A B-tree entry holds at most 2,704 bytes. So keys that come from users' data are unique by
# `hash_text(key)`, and are looked up through a hash index.
_VERSION_1 = """
    CREATE TABLE schema_version (version bigint NOT NULL);
    INSERT INTO schema_version VALUES (0);
    CREATE FUNCTION hash_text(text) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT
        AS $$ SELECT sha256(convert_to($1, 'UTF8')) $$;

    CREATE TABLE history_identity (identity TEXT NOT NULL);
    CREATE TABLE writers (
        owner TEXT PRIMARY KEY,
        commit_number bigint NOT NULL,
        committed_at timestamptz NOT NULL,
        server_started_at timestamptz NOT NULL
    );

    CREATE TABLE runs (
        seq bigserial PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        workflow TEXT NOT NULL,
        file TEXT NOT NULL,
        trigger TEXT NOT NULL,
        until TEXT,
        origin TEXT NOT NULL,
        status TEXT NOT NULL,
        attempt bigint NOT NULL,
        legs bigint NOT NULL,
        started float8 NOT NULL,
        ended float8,
        error bytea,
        waiting bytea,
        wake_at float8,
        owner TEXT,
        request TEXT,
        had_warnings boolean NOT NULL DEFAULT FALSE,
        steps_with_failed_items bigint NOT NULL DEFAULT 0,
        steps_with_warnings bigint NOT NULL DEFAULT 0,
        environment TEXT,
        on_failure TEXT,
        failed_run TEXT,
        has_state_updates boolean NOT NULL DEFAULT FALSE
    );
    CREATE INDEX runs_by_workflow ON runs (workflow, seq);
    CREATE INDEX runs_by_status ON runs (status, workflow, seq);
    CREATE INDEX runs_failed ON runs (seq) WHERE status = 'failed';
    CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL;
    CREATE INDEX runs_by_wake_at ON runs (wake_at) WHERE wake_at IS NOT NULL;
    CREATE TABLE restored_runs (run TEXT PRIMARY KEY);
    CREATE TABLE called_workflows (
        workflow TEXT NOT NULL,
        run bigint NOT NULL,
        PRIMARY KEY (workflow, run)
    );
    CREATE INDEX called_workflows_by_run ON called_workflows (run);

    CREATE TABLE journal (
        id bigserial PRIMARY KEY,
        run bigint NOT NULL,
        lifecycle boolean NOT NULL,
        entries bytea NOT NULL,
        page_index bytea,
        position bigint
    );
    ALTER TABLE journal ALTER entries SET STORAGE EXTERNAL;
    CREATE INDEX journal_by_run ON journal (run, id);
    CREATE INDEX journal_by_position ON journal (position);
    CREATE TABLE last_position (position bigint NOT NULL);
    INSERT INTO last_position VALUES (0);
    CREATE FUNCTION assign_positions() RETURNS void LANGUAGE plpgsql
    SET enable_seqscan = off SET enable_bitmapscan = off AS $$
    DECLARE base bigint; row_ids bigint[];
    BEGIN
        PERFORM FROM journal WHERE position IS NULL LIMIT 1;
        IF NOT FOUND THEN RETURN; END IF;
        SELECT position INTO base FROM last_position FOR UPDATE;
        row_ids := ARRAY(SELECT id FROM journal WHERE position IS NULL ORDER BY id + 0);
        FOR row_index IN 1 .. cardinality(row_ids) LOOP
            UPDATE journal SET position = base + row_index WHERE id = row_ids[row_index];
        END LOOP;
        UPDATE last_position SET position = base + cardinality(row_ids);
    END $$;

    CREATE TABLE payloads (
        id bigserial PRIMARY KEY,
        hash bytea NOT NULL UNIQUE,
        data bytea NOT NULL
    );
    ALTER TABLE payloads ALTER data SET STORAGE EXTERNAL;
    CREATE TABLE run_payloads (
        run bigint NOT NULL,
        payload bigint NOT NULL,
        PRIMARY KEY (run, payload)
    );
    CREATE INDEX run_payloads_by_payload ON run_payloads (payload);

    CREATE TABLE run_keys (
        scope TEXT NOT NULL,
        key TEXT NOT NULL,
        digest TEXT NOT NULL,
        run TEXT NOT NULL UNIQUE,
        answer bytea,
        pruned_at float8,
        final_status TEXT,
        route TEXT
    );
    CREATE UNIQUE INDEX run_keys_by_scope ON run_keys (scope, hash_text(key));
    CREATE UNIQUE INDEX run_keys_by_route ON run_keys (route, hash_text(key))
        WHERE route IS NOT NULL;
    CREATE INDEX run_keys_by_key ON run_keys USING hash (key);
    CREATE INDEX run_keys_by_pruned_at ON run_keys (pruned_at) WHERE pruned_at IS NOT NULL;

    CREATE TABLE schedules (
        workflow TEXT NOT NULL,
        trigger TEXT NOT NULL,
        timing TEXT NOT NULL,
        mark float8 NOT NULL,
        run TEXT,
        PRIMARY KEY (workflow, trigger)
    );
    CREATE TABLE skipped_fires (
        workflow TEXT NOT NULL,
        trigger TEXT NOT NULL,
        reason TEXT NOT NULL,
        first float8 NOT NULL,
        last float8 NOT NULL,
        count bigint NOT NULL,
        PRIMARY KEY (workflow, trigger, last)
    );

    CREATE TABLE effects (
        id bigserial PRIMARY KEY,
        run TEXT NOT NULL,
        place TEXT NOT NULL,
        key TEXT NOT NULL,
        step TEXT NOT NULL,
        item bigint NOT NULL,
        state TEXT NOT NULL,
        request bytea NOT NULL,
        reply bytea,
        confirmed_by TEXT,
        by_rerun boolean NOT NULL,
        clock bigint NOT NULL,
        seed TEXT NOT NULL,
        at float8 NOT NULL,
        owner TEXT NOT NULL,
        replaced bigint NOT NULL DEFAULT 0,
        request_fingerprint TEXT,
        attempt bigint NOT NULL DEFAULT 0,
        segment_number bigint NOT NULL DEFAULT 0
    );
    CREATE UNIQUE INDEX effects_by_place ON effects (run, place, key, replaced);
    CREATE TABLE confirmations (
        token TEXT PRIMARY KEY,
        asker TEXT NOT NULL,
        run TEXT,
        step TEXT NOT NULL,
        digest TEXT NOT NULL,
        clock bigint NOT NULL,
        seed TEXT NOT NULL,
        expires float8 NOT NULL
    );
    CREATE TABLE rerun_reads (
        run TEXT NOT NULL,
        effect_scope TEXT NOT NULL,
        item_key TEXT NOT NULL,
        request bytea NOT NULL,
        step TEXT NOT NULL,
        item bigint NOT NULL,
        response bytea NOT NULL,
        PRIMARY KEY (run, effect_scope, item_key, request)
    );
    CREATE TABLE unhandled_stops (
        id bigserial PRIMARY KEY,
        run TEXT NOT NULL,
        segment_number bigint NOT NULL,
        workflow TEXT NOT NULL,
        environment TEXT,
        handler TEXT NOT NULL,
        in_doubt boolean NOT NULL,
        error bytea NOT NULL,
        UNIQUE (run, segment_number)
    );

    CREATE TABLE storage (
        workflow TEXT NOT NULL,
        node TEXT NOT NULL,
        key TEXT NOT NULL,
        value bytea NOT NULL
    );
    CREATE UNIQUE INDEX storage_by_node ON storage (workflow, node, hash_text(key));
    CREATE INDEX storage_by_key ON storage USING hash (key);
    CREATE TABLE memos (key TEXT NOT NULL, value bytea NOT NULL, expires float8 NOT NULL);
    CREATE UNIQUE INDEX memos_by_hash ON memos (hash_text(key));
    CREATE INDEX memos_by_key ON memos USING hash (key);
    CREATE INDEX memos_by_expiry ON memos (expires);
    CREATE TABLE state_values (
        environment TEXT NOT NULL,
        namespace TEXT NOT NULL,
        key TEXT NOT NULL,
        value bytea NOT NULL
    );
    CREATE UNIQUE INDEX state_values_by_namespace
        ON state_values (environment, namespace, hash_text(key));
    CREATE INDEX state_values_by_key ON state_values USING hash (key);
    CREATE TABLE dedupe_keys (
        environment TEXT NOT NULL,
        scope TEXT NOT NULL,
        key TEXT NOT NULL,
        run TEXT NOT NULL,
        claimed_at float8 NOT NULL,
        expires_at float8 NOT NULL
    );
    CREATE UNIQUE INDEX dedupe_keys_by_hash ON dedupe_keys (hash_text(key), environment, scope);
    CREATE INDEX dedupe_keys_by_key ON dedupe_keys USING hash (key);
    CREATE INDEX dedupe_keys_by_expiry ON dedupe_keys (environment, scope, expires_at);
    CREATE INDEX dedupe_keys_by_run ON dedupe_keys (run);
    CREATE TABLE run_slots (
        run bigint PRIMARY KEY,
        scope TEXT NOT NULL,
        slot_count bigint NOT NULL,
        is_granted boolean NOT NULL,
        queue_position bigint NOT NULL
    );
    CREATE INDEX run_slots_by_position ON run_slots (scope, queue_position);
    CREATE TABLE named_locks (name TEXT PRIMARY KEY);

    CREATE TABLE alert_cursor (id bigint PRIMARY KEY, cursor bigint NOT NULL);
    CREATE TABLE alerts (
        id bigserial PRIMARY KEY,
        workflow TEXT NOT NULL,
        cause TEXT NOT NULL,
        waits boolean NOT NULL,
        recovered_by TEXT,
        changed float8 NOT NULL DEFAULT 0,
        revision bigint NOT NULL DEFAULT 0,
        shown bigint NOT NULL DEFAULT 0,
        shown_at float8,
        channel TEXT,
        channel_id TEXT,
        message TEXT
    );
    CREATE INDEX alerts_by_workflow ON alerts (workflow, id);
    CREATE INDEX alerts_by_age ON alerts (changed);
    CREATE INDEX alerts_failing ON alerts (workflow) WHERE recovered_by IS NULL AND NOT waits;
    CREATE INDEX alerts_owed ON alerts (shown_at) WHERE shown < revision;
    CREATE TABLE alert_runs (
        id bigserial PRIMARY KEY,
        alert bigint NOT NULL,
        run TEXT NOT NULL,
        unresolved boolean NOT NULL,
        stop TEXT NOT NULL,
        UNIQUE (run, alert)
    );
    CREATE INDEX alert_runs_by_alert ON alert_runs (alert, unresolved, id);
    CREATE TABLE alert_notes (
        id bigserial PRIMARY KEY,
        alert bigint NOT NULL,
        who TEXT,
        text TEXT NOT NULL
    );
""".replace(" TEXT", ' text COLLATE "C"')  # prefix ranges need bytewise ordering

# Entry n migrates the schema from version n to n + 1. A released entry is never edited.
MIGRATIONS = (_VERSION_1,)


def prepare_schema(connection: Connection, name: str) -> None:
    """Apply the missing migrations in one transaction. Concurrent callers wait for the first.

    Raises HistoryError if the schema is not a history, or has a newer version.
    """
    if _read_version(connection, name) == len(MIGRATIONS):
        return
    connection.execute("BEGIN")
    connection.execute(f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, {_MIGRATION_LOCK})")
    version = _read_version(connection, name)
    # CREATE SCHEMA IF NOT EXISTS needs a privilege on the database even if the schema exists.
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = ?", (SCHEMA,)).rowcount:
        connection.execute_script(f"CREATE SCHEMA {SCHEMA}")
    for target_version, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.execute_script(f"{script}; UPDATE schema_version SET version = {target_version}")
    if version == 0:
        _store_identity(connection)
    connection.execute_script("COMMIT")


def _read_version(connection: Connection, name: str) -> int:
    tables = connection.execute(
        "SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
        " WHERE nspname = ? AND relkind = 'r'",
        (SCHEMA,),
    ).fetchall()
    if not tables:
        return 0
    if ("schema_version",) not in tables or ("history_identity",) not in tables:
        raise HistoryError(
            f"The schema `{SCHEMA}` of {name} is not a dejarun history. It was left as it is."
        )
    (version,) = connection.execute(f"SELECT max(version) FROM {SCHEMA}.schema_version").fetchone()
    if version is None:
        raise HistoryError(f"The history {name} is incomplete. Is it being restored?")
    if version > len(MIGRATIONS):
        raise HistoryError(
            f"{name} has schema version {version}, from a newer dejarun; this one reads up to "
            f"{len(MIGRATIONS)}. It was left as it is. Upgrade dejarun to open it."
        )
    return int(version)


def detect_restore(connection: Connection) -> None:
    """Interrupt the unfinished runs if the history was restored from a logical dump.

    The identity row holds the id of the transaction that wrote it. A restore writes the row in
    another transaction. Replication and pg_upgrade preserve that id.
    """
    query = "SELECT FROM history_identity WHERE identity = xmin::text || '-' || tableoid::text"
    if connection.execute(query).rowcount:
        return
    connection.execute("BEGIN")
    connection.execute(f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, {_MIGRATION_LOCK})")
    if not connection.execute(query).rowcount:
        interrupt_restored_runs(connection)
        _store_identity(connection)
    connection.execute_script("COMMIT")


def _store_identity(connection: Connection) -> None:
    connection.execute("DELETE FROM history_identity")
    connection.execute(
        "INSERT INTO history_identity"
        " SELECT pg_current_xact_id()::xid::text || '-' || 'history_identity'::regclass::oid::text"
    )
