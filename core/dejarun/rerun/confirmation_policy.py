"""The effect policy of a single re-run: allows reads, and allows writes after confirmation."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence

from dejarun.common.errors import Conflict
from dejarun.common.items import Json, compute_fingerprint, decode_json, encode_json
from dejarun.engine.answers import StepAnswers
from dejarun.engine.control_exceptions import ConfirmationRequired, WriteRequest
from dejarun.engine.effect_policies import LivePolicy
from dejarun.engine.read_log import REUSE_NOTE, ReadRequest, ReusableReads
from dejarun.engine.state import StepState
from dejarun.nodes.context import Perform
from dejarun.nodes.results import Effects
from dejarun.records.effects import Effect, PendingConfirmation
from dejarun.records.reads import RerunRead
from dejarun.storage.recorder import Recorder
from dejarun.storage.store import History


class ConfirmingPolicy(LivePolicy):
    by_rerun = True

    def __init__(
        self,
        history: History,
        recorder: Recorder,
        entries: Sequence[Effect],
        *,
        resend: bool,
        confirmation: PendingConfirmation | None,
        is_edited: bool,
        orphans: Mapping[str, deque[Effect]],
    ) -> None:
        """Create the policy for a re-run of the step whose ledger entries are `entries`.

        Without `resend`, settled entries are reused. `is_edited` is true if the draft's node
        differs from the recorded one. `orphans` are the completed writes of nodes that the draft
        has renamed or removed, by request fingerprint.
        """
        super().__init__(history, recorder)
        self.answers = StepAnswers(keep=True)
        self.confirmed_by = confirmation.asker if confirmation else None
        self.known = {entry.key: entry for entry in entries}
        self.replacing = {entry.id for entry in entries if resend or entry.in_doubt}
        self.has_read = False
        self.reusable_reads: ReusableReads = {}
        """The billed reads of the items that the recorded step finished before it stopped."""
        self._confirmation = confirmation
        self._confirmed = False
        self._is_edited = is_edited
        self._orphans = orphans
        self._adopted: dict[str, Effect] = {}

    def is_edited_since(self, entry: Effect) -> bool:
        return self._is_edited and not entry.by_rerun

    async def check_writes(self, step: StepState, writes: Sequence[WriteRequest] | None) -> None:
        if writes is not None:
            self._require_confirmation(step, [write for write in writes if self._is_unsent(write)])
        elif step.effects is Effects.WRITES:
            # Its requests are known only at run time, so the confirmation shows its config.
            self._require_confirmation(
                step, [step.build_write_request(0, {"config": step.resolved})]
            )

    async def list_settled_effects(self, step: StepState) -> list[Effect]:
        return [entry for entry in self.known.values() if entry.id not in self.replacing]

    async def perform_read(self, step: StepState, read: ReadRequest, send: Perform) -> Json:
        if read.is_billed and self.recorder.run:
            return await self._perform_billed_read(step, read, send)
        self.has_read = True
        return await super().perform_read(step, read, send)

    async def _perform_billed_read(self, step: StepState, read: ReadRequest, send: Perform) -> Json:
        """Perform or reuse a read that costs money, such as a model call, and return its response.

        A later resume uses the same response for the same request, unless the history is read-only.
        """
        key, payloads = self._build_rerun_read_key(step, read), self.recorder.payloads
        is_writable = await self.history.is_writable()
        matches = self.reusable_reads.get((key.item_key, key.request))
        if matches and (recorded_ref := matches.popleft().response):
            step.add_note(REUSE_NOTE)
            if is_writable:
                await self.history.rerun_reads.delete_read(key)
            return await payloads.load_payload(recorded_ref, decode_json)
        self.has_read = True
        response = await super().perform_read(step, read, send)
        if not is_writable:
            return response
        payloads.put_payload(encode_json(read.request))
        response_ref = payloads.put_payload(encode_json(response))
        await self.recorder.flush()
        await self.history.rerun_reads.put_read(
            RerunRead(key, step.address, read.item, response_ref)
        )
        return response

    async def perform_write(self, step: StepState, write: WriteRequest, perform: Perform) -> Json:
        if self._is_unsent(write):
            self._require_confirmation(step, [write])
        if orphan := self._adopted.get(write.key):
            return await self._adopt_response(step, orphan)
        return await super().perform_write(step, write, perform)

    def _is_unsent(self, write: WriteRequest) -> bool:
        entry = self.known.get(write.key)
        if entry is not None:
            return entry.id in self.replacing
        if write.key not in self._adopted:
            if not (equal := self._orphans.get(compute_fingerprint(write.request))):
                return True
            self._adopted[write.key] = equal.popleft()
        return False

    def _require_confirmation(self, step: StepState, writes: Sequence[WriteRequest]) -> None:
        if self._confirmed or not writes:
            return
        # The digest includes the ledger state, which invalidates a second confirmation.
        sent = sorted((entry.id, entry.state) for entry in self.known.values())
        digest = compute_fingerprint(
            [self.recorder.run, step.address, step.node.definition, writes, sent]
        )
        if self._confirmation is None:
            raise ConfirmationRequired(writes, digest)
        if self._confirmation.digest != digest:
            raise Conflict(
                "The request has changed, or has been sent, since it was shown. Nothing was sent "
                "now; re-run the node to see it again."
            )
        self._confirmed = True

    async def _is_in_flight(self, entry: Effect) -> bool:
        return True  # the entry did not exist when the confirmation was requested
