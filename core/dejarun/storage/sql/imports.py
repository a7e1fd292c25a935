"""Inserting a run that was exported from another history."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from msgspec.structs import replace

from dejarun.records.effects import Effect
from dejarun.records.entries import Entry, PayloadRef, RunInfo, WorkflowSnapshot
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.sql import journal, runs
from dejarun.storage.sql.effects import replace_imported_effects
from dejarun.storage.sql.payloads import insert_payloads

ImportOutcome: TypeAlias = Literal["imported", "updated", "known", "differs"]


class ImportStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def import_run(
        self,
        run: RunInfo,
        entries: Sequence[Entry],
        effects: Sequence[Effect],
        payloads: Mapping[PayloadRef, bytes],
    ) -> ImportOutcome:
        """Insert `run`, or append the `entries` that its previous import lacks.

        The outcome is `known` if no entry is new, and `differs` if the stored journal conflicts
        with `entries`. Stored entries are never modified.
        """

        def insert_run(transaction: Transaction) -> ImportOutcome:
            query = f"SELECT seq, origin FROM runs WHERE id = ?{transaction.row_lock_clause}"
            row = transaction.execute(query, (run.id,)).fetchone()
            stored_entries = journal.select_entries(transaction, row[0]) if row else []
            new_entries = entries[len(stored_entries) :]
            if stored_entries[: len(entries)] != entries[: len(stored_entries)]:
                return "differs"
            if row and row[1] != "imported":
                return "differs" if new_entries else "known"
            if len(entries) < len(stored_entries):
                return "known"
            imported_run = replace(run, origin="imported")
            row_id = row[0] if row else runs.insert_run(transaction, imported_run, None).row_id
            insert_payloads(transaction, row_id, payloads)
            journal.append_entries(transaction, row_id, new_entries)
            query = "UPDATE runs SET attempt = ?, legs = ?, wake_at = NULL WHERE seq = ?"
            transaction.execute(query, (run.attempt, run.legs, row_id))
            workflows = {entry.name for entry in entries if isinstance(entry, WorkflowSnapshot)}
            for workflow in workflows - {run.workflow}:
                runs.record_call(transaction, row_id, workflow)
            replace_imported_effects(transaction, run.id, effects)
            return "imported" if not row else "updated" if new_entries else "known"

        return await self._database.submit_write(insert_run, durable=True)
