"""The tables `state_values` and `dedupe_keys`, which the runs of one environment share."""

from __future__ import annotations

import time
from collections.abc import Sequence

from dejarun.storage.backend import Database, Transaction
from dejarun.storage.batch import ClaimDedupeKeys, CommitState
from dejarun.storage.sql.named_locks import acquire_lock
from dejarun.storage.sql.syntax import format_placeholders

_MAX_KEYS_PER_QUERY = 900
_MATCHES_KEY = "environment = ? AND namespace = ? AND key = ?"


def commit_state(transaction: Transaction, commit: CommitState) -> bool:
    """Apply every update of `commit`, or none if a stored value is not the expected one."""
    for namespace in sorted({update.namespace for update in commit.updates}):
        acquire_lock(transaction, f"state/{commit.environment}/{namespace}")
    rows = [((commit.environment, u.namespace, u.key), u) for u in commit.updates]
    for primary_key, update in rows:
        query = f"SELECT value FROM state_values WHERE {_MATCHES_KEY}"
        stored = transaction.execute(query, primary_key).fetchone()
        if (bytes(stored[0]) if stored else None) != update.expected_value:
            return False
    transaction.executemany(
        f"DELETE FROM state_values WHERE {_MATCHES_KEY}", [primary_key for primary_key, _ in rows]
    )
    transaction.executemany(
        "INSERT INTO state_values (environment, namespace, key, value) VALUES (?, ?, ?, ?)",
        [(*primary_key, update.value) for primary_key, update in rows if update.value is not None],
    )
    return True


def mark_state_update(transaction: Transaction, run_row_id: int) -> None:
    transaction.execute("UPDATE runs SET has_state_updates = TRUE WHERE seq = ?", (run_row_id,))


def claim_keys(transaction: Transaction, run_id: str, claim: ClaimDedupeKeys) -> dict[str, str]:
    """Assign the free deduplication keys of `claim` to `run_id`, and return the others' holders."""
    now, scope = time.time(), (claim.environment, claim.scope)
    acquire_lock(transaction, f"dedupe/{claim.environment}/{claim.scope}")
    transaction.execute(
        "DELETE FROM dedupe_keys WHERE environment = ? AND scope = ? AND expires_at <= ?",
        (*scope, now),
    )
    keys = sorted(claim.keys)  # in index order, each page is visited once
    holders = _select_holders(transaction, *scope, keys, now)
    transaction.executemany(
        "INSERT INTO dedupe_keys (environment, scope, key, run, claimed_at, expires_at)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        [(*scope, key, run_id, now, now + claim.seconds) for key in keys],
    )
    return {key: holder for key, holder in holders.items() if holder != run_id}


def release_unused_keys(transaction: Transaction, run_id: str) -> None:
    transaction.execute(
        "DELETE FROM dedupe_keys WHERE run = ?"
        " AND NOT EXISTS (SELECT 1 FROM effects WHERE effects.run = ?)",
        (run_id, run_id),
    )


def _select_holders(
    transaction: Transaction,
    environment: str,
    scope: str,
    keys: Sequence[str],
    now: float,
    claimed_before: float = float("inf"),
) -> dict[str, str]:
    holders: dict[str, str] = {}
    for start in range(0, len(keys), _MAX_KEYS_PER_QUERY):
        chunk = keys[start : start + _MAX_KEYS_PER_QUERY]
        query = (
            "SELECT key, run, claimed_at, expires_at FROM dedupe_keys"
            f" WHERE environment = ? AND scope = ? AND key IN ({format_placeholders(chunk)})"
        )
        rows = transaction.execute(query, (environment, scope, *chunk)).fetchall()
        holders.update(
            (key, run_id)
            for key, run_id, claimed_at, expires_at in rows
            if claimed_at <= claimed_before and expires_at > now
        )
    return holders


class SharedStateStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load_values(self, environment: str, namespace: str) -> dict[str, bytes]:
        """Return the committed JSON value of each key of `namespace`."""
        query = (
            "SELECT key, value FROM state_values WHERE environment = ? AND namespace = ?"
            " ORDER BY key"
        )
        rows = await self._database.fetch_rows(query, environment, namespace)
        return {key: bytes(value) for key, value in rows}

    async def commit_values(self, commit: CommitState) -> bool:
        """Apply the state updates of `commit` outside any run, and return whether they applied.

        None applies if a stored value is not the expected one.
        """
        return await self._database.submit_write(
            lambda transaction: commit_state(transaction, commit)
        )

    async def has_state_updates(self, run_id: str) -> bool:
        query = "SELECT 1 FROM runs WHERE id = ? AND has_state_updates"
        return bool(await self._database.fetch_rows(query, run_id))

    async def find_key_holders(
        self, environment: str, scope: str, keys: Sequence[str], at: float
    ) -> dict[str, str]:
        """Map the deduplication `keys` that were held at Unix time `at` to their run ids."""
        return await self._database.run_read(
            lambda transaction: _select_holders(transaction, environment, scope, keys, at, at), {}
        )
