"""Records a step's reads, and reuses the responses of items that finished earlier.

A step that is executed again extends the list of its unfinished predecessor, so finished items
stay reusable across any number of failed attempts.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from dejarun.common.errors import DejarunError, NodeError
from dejarun.common.items import Json, decode_json, encode_json
from dejarun.engine.step_index import StepIndex
from dejarun.records.entries import PayloadRef, Step, StepMessages, pack_value
from dejarun.records.reads import ReadBatch, ReadError, RecordedRead, unpack_read_batch
from dejarun.secrets import Secrets
from dejarun.storage.payloads import PayloadBuffer
from dejarun.storage.recorder import Recorder

_CHECKPOINT_SECONDS = 0.02
REUSE_NOTE = "Items that had finished were not read again: their recorded responses are reused."

ReusableReads = dict[tuple[str, PayloadRef], deque[RecordedRead]]
"""The reads of finished items, by item key and request."""


class ReadRequest(NamedTuple):
    """A read that a step is about to make."""

    item: int
    request: Json
    """Everything that determines the response, with secrets masked."""
    is_reusable: bool = True
    """False for a read of local state, which a resume always repeats."""
    is_billed: bool = False
    """True for a read that costs money, such as a model call."""


class ReadingStep(Protocol):
    id: int
    messages: StepMessages | None

    def get_item_key(self, index: int) -> str: ...

    def warn(self, message: str) -> None: ...

    def add_note(self, message: str) -> None: ...


class ReadLog:
    """Records the reads of a running step, and reuses responses from its earlier attempts."""

    def __init__(
        self, step: ReadingStep, step_index: StepIndex, recorder: Recorder, secrets: Secrets
    ) -> None:
        self._step = step
        self._step_index = step_index
        self._recorder = recorder
        self._secrets = secrets
        self._payloads = recorder.payloads
        self._head = step_index.by_id[step.id].reads
        self._unloaded_head = self._head
        self._load_lock = asyncio.Lock()
        self._reusable: ReusableReads = {}
        self._read_count = 0
        self._pending_reads: list[RecordedRead] = []
        self._pending_items: dict[str, list[int]] = {}
        self._read_indexes_by_item: defaultdict[int, list[int]] = defaultdict(list)
        self._timer: asyncio.TimerHandle | None = None

    async def perform_read(
        self, read: ReadRequest, send: Callable[[], Awaitable[Json]], *, may_reuse: bool = True
    ) -> Json:
        """Return the reusable response to `read`, or call `send`. Record the outcome."""
        step = self._step
        if self._unloaded_head:
            await self._load_reusable_reads()
        item_key = step.get_item_key(read.item)
        request_ref = self._payloads.put_payload(encode_json(read.request))
        matches = self._reusable.get((item_key, request_ref))
        if matches and read.is_reusable and may_reuse:
            return await self._reuse_response(read, matches.popleft())
        record = RecordedRead(step.id, read.item, item_key, request_ref, None)
        warning_count = len(step.messages.warnings) if step.messages else 0
        try:
            response = await send()
        except NodeError as error:
            self._append_read(read, replace(record, error=self._mask_error(error)))
            await self._commit_billed_read(read, is_successful=False)
            raise
        warnings = tuple(step.messages.warnings[warning_count:]) if step.messages else ()
        try:
            response_ref = self._payloads.put_payload(encode_json(response))
        except (TypeError, ValueError, msgspec.EncodeError, DejarunError):
            response_ref = None
        self._append_read(read, replace(record, response=response_ref, warnings=warnings))
        await self._commit_billed_read(read, is_successful=True)
        return response

    def discard_try(self, item: int, *, only_last_read: bool = False) -> None:
        """Exclude the reads of a failed try of `item` from reuse. They stay recorded."""
        del self._read_indexes_by_item[item][-1 if only_last_read else 0 :]

    def finish_item(self, item: int) -> None:
        """Mark the reads of `item` as reusable."""
        if read_indexes := self._read_indexes_by_item.pop(item, None):
            self._pending_items[self._step.get_item_key(item)] = read_indexes
            self._schedule_checkpoint()

    def flush_batch(self) -> PayloadRef | None:
        """Store the pending reads as a batch, and return the value for `Step.reads`."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._pending_reads or self._pending_items:
            batch = ReadBatch(self._head, self._pending_reads, self._pending_items)
            self._head = self._payloads.put_payload(pack_value(batch))
            self._pending_reads, self._pending_items = [], {}
        return self._head

    def save_checkpoint(self) -> None:
        """Append the running step to the journal with its reads so far, to survive a crash."""
        step_index = self._step_index
        running = step_index.by_id[self._step.id]
        is_announced = not self._recorder.remove_pending_entry(running) or running.announced
        usage = self._step.messages.usage if self._step.messages else None
        messages = StepMessages(usage=usage) if usage else running.messages
        running = replace(
            running, reads=self.flush_batch(), announced=is_announced, messages=messages
        )
        step_index.add_step(running)
        self._recorder.add_entry(running)

    async def _commit_billed_read(self, read: ReadRequest, *, is_successful: bool) -> None:
        """If `read` is billed, commit it with the step's usage, and mark it as reusable."""
        if not read.is_billed:
            return
        if is_successful:
            read_indexes = list(self._read_indexes_by_item[read.item])
            self._pending_items[self._step.get_item_key(read.item)] = read_indexes
        self.save_checkpoint()
        await self._recorder.flush()

    def _schedule_checkpoint(self) -> None:
        if self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_CHECKPOINT_SECONDS, self.save_checkpoint)

    def _append_read(self, read: ReadRequest, record: RecordedRead) -> None:
        if read.is_reusable:
            self._read_indexes_by_item[read.item].append(self._read_count)
        self._read_count += 1
        self._pending_reads.append(record)
        self._schedule_checkpoint()

    async def _reuse_response(self, read: ReadRequest, earlier: RecordedRead) -> Json:
        step = self._step
        assert earlier.response is not None
        response = await self._payloads.load_payload(earlier.response, decode_json)
        step.add_note(REUSE_NOTE)
        for warning in earlier.warnings:
            step.warn(warning)
        self._append_read(read, replace(earlier, step_id=step.id, item=read.item, is_reused=True))
        return response

    async def _load_reusable_reads(self) -> None:
        async with self._load_lock:
            if self._unloaded_head is None:
                return
            self._reusable, self._read_count = await load_reusable_reads(
                self._payloads, self._unloaded_head
            )
            self._unloaded_head = None

    def _mask_error(self, error: NodeError) -> ReadError:
        secrets = self._secrets
        return ReadError(
            secrets.mask_text(error.message),
            error.kind,
            secrets.mask_text(error.summary),
            tuple(error.field),
            secrets.mask_json(error.details),
            error.retryable,
            error.retry_after,
        )


def get_inherited_reads(earlier: Step | None) -> PayloadRef | None:
    """Return the reads that a step takes over from `earlier`, the last record at its address.

    A step whose combined output exceeded a limit passes on nothing, because the same responses
    would fail it again.
    """
    if earlier is None or earlier.finished:
        return None
    if earlier.error and earlier.error.kind == "limit" and earlier.error.item is None:
        return None
    return earlier.reads


async def load_reusable_reads(
    payloads: PayloadBuffer, head: PayloadRef | None
) -> tuple[ReusableReads, int]:
    """Load the linked list of recorded reads at `head`.

    Returns the reads of finished items, which a resume may reuse, and the total read count.
    """
    reads: list[RecordedRead] = []
    finished_items: dict[str, list[int]] = {}
    for batch in await _load_batches(payloads, head):
        reads += batch.reads
        for read in batch.reads:
            if not read.is_reused:  # a new request reopens the item
                finished_items.pop(read.item_key, None)
        finished_items.update(batch.finished_items)
    reusable: ReusableReads = {}
    for item_key, read_indexes in finished_items.items():
        for read in map(reads.__getitem__, read_indexes):
            if read.response is not None:
                reusable.setdefault((item_key, read.request), deque()).append(read)
    return reusable, len(reads)


async def load_step_reads(payloads: PayloadBuffer, step: Step) -> list[RecordedRead]:
    """Return the reads of this execution of `step`, in order of completion."""
    batches = await _load_batches(payloads, step.reads)
    return [read for batch in batches for read in batch.reads if read.step_id == step.id]


async def _load_batches(payloads: PayloadBuffer, head: PayloadRef | None) -> list[ReadBatch]:
    batches = []
    while head:
        batches.append(await payloads.load_payload(head, unpack_read_batch))
        head = batches[-1].previous
    return batches[::-1]
