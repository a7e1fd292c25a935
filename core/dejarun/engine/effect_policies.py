"""Effect policies, which control a step's I/O. Each kind of execution has its own policy."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Final

import msgspec

from dejarun.common.decisions import KEEP, SEND
from dejarun.common.errors import DejarunError, NodeError
from dejarun.common.items import Json, compute_fingerprint, decode_json, encode_json
from dejarun.engine import control_exceptions
from dejarun.engine.answers import StepAnswers
from dejarun.engine.control_exceptions import CanceledAfterWrite, EffectBlocked, WriteRequest
from dejarun.engine.parallel import shield_from_sibling_failure
from dejarun.engine.read_log import ReadLog, ReadRequest
from dejarun.engine.state import EffectPolicy, StepState
from dejarun.nodes.context import Perform
from dejarun.nodes.results import Effects
from dejarun.records.effects import Effect, EffectState
from dejarun.records.reads import RerunRead, RerunReadKey
from dejarun.records.usage import ModelAnswer
from dejarun.storage.batch import BeginEffect, CommitResult, SettleEffect
from dejarun.storage.payloads import compute_ref
from dejarun.storage.recorder import Recorder
from dejarun.storage.store import History

if TYPE_CHECKING:
    from dejarun.engine.matching import WriteMatcher

SKIPPED: Final = object()
"""Replaces the response to an in-doubt write that the user chose not to send again."""


class _WriteAttempt(msgspec.Struct):
    intent: Effect
    intent_commit: asyncio.Future[CommitResult]
    is_canceled: bool = False
    effect_id: int | None = None
    """Set once the ledger has accepted the intent."""
    state: EffectState = EffectState.IN_DOUBT
    response: bytes | None = None


class BlockingPolicy(EffectPolicy):
    """The effect policy of previews, tests and bulk re-runs: blocks every read and write."""

    async def check_writes(self, step: StepState, writes: Sequence[WriteRequest] | None) -> None:
        if writes is not None or step.effects is not Effects.UNDECLARED:
            raise EffectBlocked

    async def list_settled_effects(self, step: StepState) -> list[Effect]:
        return []

    def is_edited_since(self, entry: Effect) -> bool:
        return False

    async def perform_read(self, step: StepState, read: ReadRequest, send: Perform) -> Json:
        raise EffectBlocked

    async def perform_write(self, step: StepState, write: WriteRequest, send: Perform) -> Json:
        raise EffectBlocked


class LivePolicy(EffectPolicy):
    """The effect policy of a live run: records each read, and sends each write at most once.

    A write's intent is committed to the ledger before the write is sent.
    """

    by_rerun = False

    def __init__(self, history: History, recorder: Recorder) -> None:
        self.history = history
        self.recorder = recorder
        self.confirmed_by: str | None = None
        self.may_have_earlier_writes = False
        """Whether the ledger may hold entries from before this process claimed the run."""
        self.answers = StepAnswers()
        self.replacing: set[int] = set()
        self.matcher: WriteMatcher | None = None
        """Set if the ledger has entries from earlier segments of the run."""
        self._last_settlement: asyncio.Future[CommitResult] | None = None

    async def list_effects(self, effect_scope: str) -> list[Effect]:
        if not self.may_have_earlier_writes:
            return []
        return await self._load_effects(effect_scope)

    async def check_writes(self, step: StepState, writes: Sequence[WriteRequest] | None) -> None:
        if self.matcher is None:
            return
        if entries := await self.list_effects(step.effect_scope):
            from dejarun.engine.matching import select_dropped_items

            item_keys = {step.get_item_key(index) for index in range(len(step.items) or 1)}
            self.matcher.mark_dropped(select_dropped_items(entries, item_keys))
        await self.matcher.match_writes(step, writes or ())

    async def list_settled_effects(self, step: StepState) -> list[Effect]:
        if not (self.may_have_earlier_writes or step.frame.is_retryable):
            return []
        entries = await self._load_effects(step.effect_scope)
        return [
            entry
            for entry in entries
            if entry.settled and not (self.matcher and self.matcher.belongs_to_moved_node(entry))
        ]

    def is_edited_since(self, entry: Effect) -> bool:
        return self.matcher is not None and self.matcher.revisions.is_edited(entry)

    async def perform_read(self, step: StepState, read: ReadRequest, send: Perform) -> Json:
        async def send_and_mask() -> Json:
            return step.services.secrets.mask_json(await send())

        if self.by_rerun:  # a re-run never appends to the journal
            return await send_and_mask()
        if step.read_log is None:
            step.read_log = ReadLog(
                step, step.run_context.step_index, self.recorder, step.services.secrets
            )
        if not read.is_billed:
            return await step.read_log.perform_read(read, send_and_mask)
        if self.may_have_earlier_writes:
            store = self.history.rerun_reads
            if saved := await store.find_read(self._build_rerun_read_key(step, read)):
                response = await step.read_log.perform_read(
                    read, lambda: self._adopt_rerun_read(step, saved), may_reuse=False
                )
                await store.delete_read(saved.key)  # the journal has it now
                return response
        return await shield_from_sibling_failure(step.read_log.perform_read(read, send_and_mask))

    def _build_rerun_read_key(self, step: StepState, read: ReadRequest) -> RerunReadKey:
        request = compute_ref(encode_json(read.request))
        item_key = step.get_item_key(read.item)
        return RerunReadKey(self.recorder.run, step.effect_scope, item_key, request)

    async def _adopt_rerun_read(self, step: StepState, saved: RerunRead) -> Json:
        response = await self.recorder.payloads.load_payload(saved.response, decode_json)
        usage = ModelAnswer.from_response(response).usage
        step.add_usage(usage.input_tokens, usage.output_tokens)
        step.add_note("Adopted the answer that a re-run got; the model was not called again.")
        return response

    async def perform_write(self, step: StepState, write: WriteRequest, send: Perform) -> Json:
        if self.matcher:
            await self.matcher.match_writes(step, [write])
        intent = self._build_intent(step, write)
        control_exceptions.mark_fault_point("before-intent")
        # The intent and the outcome are queued here and not in the task, so that one item's
        # outcome and the next item's intent share a transaction.
        attempt = _WriteAttempt(intent, self._commit_intent(intent))
        # A separate task, so that cancellation cannot leave a sent write unrecorded.
        task = asyncio.create_task(self._send_write(step, attempt, send))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            attempt.is_canceled = True
            while not task.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([task])
            if task.cancelled() or task.exception():
                raise
            raise CanceledAfterWrite(task.result()) from None
        finally:
            if task.done():
                self._settle_effect(attempt)

    def _build_intent(self, step: StepState, write: WriteRequest) -> Effect:
        return Effect(
            0,
            self.recorder.run,
            step.effect_scope,
            write.key,
            step.address,
            write.item,
            EffectState.SENDING,
            self.recorder.payloads.put_payload(encode_json(write.request)),
            None,
            self.confirmed_by,
            self.by_rerun,
            step.clock,
            step.seed,
            time.time(),
            self.history.leases.get_owner_id(),
            compute_fingerprint(write.request),
        )

    def _commit_intent(self, intent: Effect) -> asyncio.Future[CommitResult]:
        return self.recorder.commit(BeginEffect(intent, self.replacing), durable=True)

    async def _send_write(self, step: StepState, attempt: _WriteAttempt, send: Perform) -> Json:
        """Wait until the intent is on disk, send the write, and set the outcome of `attempt`."""
        result = await attempt.intent_commit
        while (entry := result.conflicting_effect) is not None:
            if not await self._may_replace_entry(step, entry, attempt.intent):
                return await self._adopt_response(step, entry)
            self.replacing.add(entry.id)
            result = await self._commit_intent(attempt.intent)
        control_exceptions.mark_fault_point("after-intent")
        attempt.effect_id = result.effect_id
        if attempt.is_canceled:
            attempt.state = EffectState.REFUSED
            raise asyncio.CancelledError
        try:
            response = step.services.secrets.mask_json(await send())
            attempt.response = encode_json(response)
        except DejarunError:
            raise
        except Exception as cause:
            error = convert_to_node_error(cause, in_doubt=True)
            if not error.in_doubt:
                attempt.state = EffectState.REFUSED
            raise error from None
        control_exceptions.mark_fault_point("after-send")
        attempt.state = EffectState.DONE
        return response

    def _settle_effect(self, attempt: _WriteAttempt) -> None:
        if attempt.effect_id is None:
            return
        response = (
            self.recorder.payloads.put_payload(attempt.response) if attempt.response else None
        )
        # Not awaited: commits keep their order, so this is on disk before any later intent is.
        settled = self.recorder.commit(SettleEffect(attempt.effect_id, attempt.state, response))
        settled.add_done_callback(lambda _: control_exceptions.mark_fault_point("after-reply"))
        self._last_settlement = settled

    async def _load_effects(self, effect_scope: str) -> list[Effect]:
        if self._last_settlement and not self._last_settlement.done():
            await asyncio.wait([self._last_settlement])
        return await self.history.effects.list_effects(self.recorder.run, effect_scope)

    async def _may_replace_entry(self, step: StepState, entry: Effect, intent: Effect) -> bool:
        if (
            entry.state is EffectState.SENDING
            and entry.by_rerun
            and await self._is_in_flight(entry)
        ):
            message = "A re-run is sending this very write now. Try again when it has ended."
            raise NodeError(message, kind="needs-decision", summary="a re-run is sending this")
        if entry.in_doubt:
            if step.node.retry and step.node.retry.in_doubt:
                return True
            raise NodeError("An earlier try of this write may have happened.", in_doubt=True)
        if entry.by_rerun and entry.request != intent.request:
            choice = self.answers.require_answer(
                "request-changed",
                step.address,
                f"A re-run confirmed by {entry.confirmed_by} has done this write, but the request "
                "has changed since. Keep its reply, or send the new request as well.",
                [KEEP, SEND],
                summary="the request changed after a re-run sent it",
            )
            return choice == SEND
        return False

    async def _is_in_flight(self, entry: Effect) -> bool:
        return await self.history.leases.is_alive(entry.owner)

    async def _adopt_response(self, step: StepState, entry: Effect) -> Json:
        if entry.reply is None:
            step.warn(f"Item {entry.item} was in doubt and was skipped: it goes on with no reply.")
            return SKIPPED
        step.add_note(
            f"Adopted the response of a re-run confirmed by {entry.confirmed_by}; nothing was sent."
            if entry.by_rerun
            else "Writes that were already done were not sent again: their replies are reused."
        )
        return await self.recorder.payloads.load_payload(entry.reply, decode_json)


def convert_to_node_error(error: Exception, *, in_doubt: bool = False) -> NodeError:
    """Return `error` if it is a NodeError, else a new NodeError with its text and `in_doubt`."""
    if isinstance(error, NodeError):
        return error
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return NodeError(message, kind="node-error", summary=type(error).__name__, in_doubt=in_doubt)


def find_rerun_clock_and_seed(entries: Sequence[Effect]) -> tuple[int, str] | None:
    """Return the clock and seed of the latest re-run among `entries`.

    With them, an unchanged config resolves to the same requests as in that re-run.
    """
    latest = max((e for e in entries if e.by_rerun), key=lambda e: e.id, default=None)
    return (latest.clock, latest.seed) if latest else None
