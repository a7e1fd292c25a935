"""Statements for runs whose caller waits on another host. They need the job queue's tables."""

from __future__ import annotations

from collections.abc import Sequence

from dejarun.records.entries import Entry, SegmentStarted
from dejarun.records.jobs import CALLER_ENTRYPOINT
from dejarun.storage.backend import Transaction
from dejarun.storage.batch import SendReply
from dejarun.storage.codec import compress_bytes


def register_caller(transaction: Transaction, run_id: str, entries: Sequence[Entry]) -> None:
    """If a caller waits for the run that was just inserted with `entries`, give its first job and
    its later jobs the entrypoint for callers."""
    if any(type(e) is SegmentStarted and e.handover and e.handover.has_caller for e in entries):
        transaction.execute(
            "WITH caller AS (INSERT INTO run_callers (run) VALUES (?))"
            f" UPDATE pgqueuer SET priority = 2, entrypoint = '{CALLER_ENTRYPOINT}'"
            " WHERE id = (SELECT currval('pgqueuer_id_seq'))",
            (run_id,),
        )


def insert_reply(transaction: Transaction, run_id: str, reply: SendReply) -> None:
    """Store the run's response for its caller. The first response of a run is final."""
    query = "INSERT INTO run_replies (run, response) VALUES (?, ?) ON CONFLICT DO NOTHING"
    transaction.execute(query, (run_id, reply.response))
    if reply.has_idempotency_key:
        query = "UPDATE run_keys SET answer = ? WHERE run = ? AND answer IS NULL"
        transaction.execute(query, (compress_bytes(reply.response), run_id))
