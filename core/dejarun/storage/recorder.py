"""Buffering a run's journal entries and payloads, and committing them as write batches."""

from __future__ import annotations

import asyncio
from functools import partial

from dejarun.common.errors import HistoryError
from dejarun.records.entries import Entry, Step
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.batch import (
    ClaimRun,
    CommitResult,
    CreateRun,
    Operation,
    Precondition,
    WriteBatch,
)
from dejarun.storage.payloads import PayloadBuffer
from dejarun.storage.sql.batches import apply_batch
from dejarun.storage.sql.journal import MAX_ENTRIES_PER_ROW

UNCLAIMED = 0
"""A fencing token that matches no segment."""

_FLUSH_DELAY_SECONDS = 0.05
_MAX_UNSAVED_BYTES = 16 * 2**20


class Recorder:
    """Buffers and commits the records of one run or re-run. See `History.create_recorder`."""

    def __init__(
        self,
        database: Database,
        payloads: PayloadBuffer,
        run_id: str,
        segment_number: int | None,
        creation: CreateRun | None = None,
    ) -> None:
        self.run = run_id
        self.payloads = payloads
        self.segment_number = segment_number
        """The fencing token of each batch. A successful `ClaimRun` updates it."""
        self.failure: BaseException | None = None
        """The first commit error. No entry is stored after it, so a journal has no gaps."""
        self._database = database
        self._creation = creation
        self._is_fenced = False
        self._entries: list[Entry] = []
        self._operations: tuple[Operation, ...] = ()
        self._flush_timer: asyncio.TimerHandle | None = None

    @property
    def is_fenced(self) -> bool:
        """Whether a commit was rejected because another process has ended or claimed the run."""
        return self._is_fenced

    @property
    def is_full(self) -> bool:
        """Whether the buffer has reached its size limit, so that the caller should flush."""
        return (
            len(self._entries) >= MAX_ENTRIES_PER_ROW
            or self.payloads.unsaved_bytes > _MAX_UNSAVED_BYTES
        )

    def add_entry(self, entry: Entry) -> None:
        """Buffer `entry`. It is committed within 50 ms."""
        self._entries.append(entry)
        if self._flush_timer is None:
            loop = asyncio.get_running_loop()
            self._flush_timer = loop.call_later(_FLUSH_DELAY_SECONDS, self.commit)

    def add_operation(self, operation: Operation) -> None:
        """Buffer `operation` until the next commit or the next event loop iteration."""
        self._operations += (operation,)
        asyncio.get_running_loop().call_soon(self._commit_operations)

    def _commit_operations(self) -> None:
        if self._operations:
            self.commit()

    def remove_pending_entry(self, step: Step) -> bool:
        """Remove `step` if it is the last buffered entry, and return whether it was."""
        if self._entries and self._entries[-1] is step:
            self._entries.pop()
            return True
        return False

    def take_pending_entries(self) -> list[Entry]:
        """Remove and return the buffered entries."""
        if self._flush_timer:
            self._flush_timer.cancel()
            self._flush_timer = None
        entries, self._entries = self._entries, []
        return entries

    async def flush(self, *, durable: bool = False) -> None:
        await self.commit(durable=durable)

    def commit(
        self,
        *operations: Operation,
        precondition: Precondition | None = None,
        durable: bool = False,
    ) -> asyncio.Future[CommitResult]:
        """Commit the buffered entries and payloads with `operations`, as one batch.

        Batches commit in call order, whether or not the future is awaited. The future raises
        HistoryError if the commit fails or is fenced. A failed `precondition` discards the batch.
        """
        if precondition:  # its failure must not discard the buffered operations
            self._commit_operations()
        operations, self._operations = self._operations + operations, ()
        entries, payloads = self.take_pending_entries(), self.payloads.take_unsaved()
        creation, self._creation = self._creation, None
        result: asyncio.Future[CommitResult] = asyncio.get_running_loop().create_future()

        def write_batch(transaction: Transaction) -> CommitResult | None:
            # The state is read in the transaction, so it reflects batches earlier in the group.
            if self.failure and not self._is_fenced:
                return None
            batch = WriteBatch(
                self.run, self.segment_number, entries, payloads, operations, precondition, creation
            )
            if self._is_fenced and isinstance(precondition, ClaimRun):
                return None
            outcome = apply_batch(transaction, batch)
            transaction.add_rollback_callback(
                partial(self._set_fencing_state, self._is_fenced, self.segment_number)
            )
            if outcome.status == "fenced":
                self._is_fenced, self.segment_number = True, UNCLAIMED
            elif outcome.is_committed and isinstance(precondition, ClaimRun):
                self.segment_number = precondition.expected.legs + 1
            return outcome

        def resolve_result(write: asyncio.Future[CommitResult | None]) -> None:
            error = self._get_commit_error(write)
            if error is None:
                self.payloads.mark_saved(payloads)
            else:
                self.failure = self.failure or error
                if isinstance(precondition, ClaimRun):  # the claim was rolled back
                    self.segment_number = UNCLAIMED
            if result.cancelled():
                return
            if error is not None:
                result.set_exception(error)
                result.exception()  # marks it as retrieved: `failure` reports it if nobody awaits
            elif outcome := write.result():
                result.set_result(outcome)

        self._database.submit_write(write_batch, durable=durable).add_done_callback(resolve_result)
        return result

    def _set_fencing_state(self, is_fenced: bool, segment_number: int | None) -> None:
        self._is_fenced, self.segment_number = is_fenced, segment_number

    def _get_commit_error(self, write: asyncio.Future[CommitResult | None]) -> BaseException | None:
        if write.cancelled():
            return HistoryError("The history was closed.")
        if error := write.exception():
            return error
        outcome = write.result()
        if outcome and outcome.status != "fenced":
            return None
        return self.failure or HistoryError(
            f"This process no longer owns run {self.run[:8]}: another process has ended or "
            "claimed it. No further step was recorded, and no further write was started."
        )
