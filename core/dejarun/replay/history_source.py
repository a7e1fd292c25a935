"""The replay source that reads a run from the history."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from dejarun.common.errors import Failure
from dejarun.common.items import Item, Json, compute_fingerprint
from dejarun.engine.effect_policies import find_rerun_clock_and_seed
from dejarun.engine.variables import Variables
from dejarun.records.effects import Effect, EffectState
from dejarun.records.entries import Decision, PayloadRef, RunStatus, Step, StepStatus
from dejarun.records.reads import ReadError
from dejarun.replay.outputs import collect_final_outputs
from dejarun.replay.source import Exchange, Outcome, ReplaySource
from dejarun.runs.recorded import RecordedRun
from dejarun.storage.payloads import PayloadBuffer
from dejarun.storage.store import History

_OUTCOMES: Mapping[EffectState, Outcome] = {
    EffectState.DONE: "done",
    EffectState.REFUSED: "failed",
    EffectState.SENDING: "in-doubt",
    EffectState.IN_DOUBT: "in-doubt",
    EffectState.SKIPPED: "skipped",
}


class HistorySource(ReplaySource):
    """A replay source for a run in the history. It loads and caches reads and writes lazily."""

    record: RecordedRun

    def __init__(
        self, history: History, record: RecordedRun, effects: Sequence[Effect] | None = None
    ) -> None:
        """Create a source for `record`. `effects` are its ledger entries, if already loaded."""
        self.run = record.info
        self.record = record
        self._history = history
        self._effects = effects
        self._exchanges: list[Exchange] | None = None
        self._rerun_effects: dict[str, list[Effect]] | None = None
        self._decisions = {leg.decision.step: leg.decision for leg in record.legs if leg.decision}

    def iter_payload_refs(self) -> Iterator[PayloadRef]:
        """Yield the references of the run's outputs and writes, to prefetch them."""
        for step in self.record.steps:
            for port in step.outputs.values():
                yield port.payload
        for effect in self._effects or ():
            yield from (effect.request, effect.reply or b"")

    def create_payload_buffer(self) -> PayloadBuffer:
        return PayloadBuffer(self._history.payloads)

    async def load_input(self) -> list[Item]:
        return await self.record.load_run_input()

    def create_variables(self, defaults: Mapping[str, Json], payloads: PayloadBuffer) -> Variables:
        variables = Variables(defaults, payloads)
        variables.override_values(self.record.legs[0].variables)
        return variables

    def find_clock_and_seed(self, address: str) -> tuple[int, str] | None:
        step = self.record.find_step_at(address)
        return (step.clock, step.seed) if step and step.seed else None

    async def find_rerun_clock_and_seed(self, effect_scope: str) -> tuple[int, str] | None:
        if self._rerun_effects is None:
            by_scope: dict[str, list[Effect]] = {}
            for effect in await self._list_effects():
                if effect.by_rerun and effect.state is not EffectState.REFUSED:
                    by_scope.setdefault(effect.place, []).append(effect)
            self._rerun_effects = by_scope
        return find_rerun_clock_and_seed(self._rerun_effects.get(effect_scope, ()))

    def find_decision(self, address: str) -> Decision | Literal["expired"] | None:
        step = self.record.find_step_at(address)
        if step is None or step.status not in (StepStatus.COMPLETED, StepStatus.FAILED):
            return None
        if step.state and "approved" in step.state:
            return self._decisions.get(address)
        return "expired" if step.error and step.error.kind == "approval-expired" else None

    async def list_final_outputs(self) -> list[PayloadRef]:
        steps = [step for step in self.record.steps if "/" not in step.address]
        return await collect_final_outputs(self.record.step_index, steps)

    async def list_exchanges(self) -> Sequence[Exchange]:
        if self._exchanges is None:
            reads = await self._add_rerun_reads(await self._load_reads())
            self._exchanges = reads + await self._load_writes()
        return self._exchanges

    async def _list_effects(self) -> Sequence[Effect]:
        if self._effects is None:
            self._effects = await self._history.effects.list_all_effects([self.run.id])
        return self._effects

    async def _load_reads(self) -> list[Exchange]:
        record = self.record
        by_id, by_address = record.step_table.all_steps
        return [
            Exchange(
                False,
                step.address,
                read.item,
                compute_fingerprint(await record.load_json(read.request)),
                read.request,
                "failed" if read.error else "done",
                read.response,
                read.error,
                read.warnings,
                is_current=by_address.get(step.address) is step,
            )
            for step in by_id.values()
            if step.reads
            for read in await record.list_reads(step)
        ]

    async def _add_rerun_reads(self, reads: list[Exchange]) -> list[Exchange]:
        """Return `reads` plus the reads that re-runs saved, unless the run has completed.

        As in a resume, a re-run's response takes precedence if its step is unfinished.
        """
        if self.run.status is RunStatus.COMPLETED:
            return reads
        record, preferred = self.record, list[Exchange]()
        for saved in await self._history.rerun_reads.list_reads(self.run.id):
            step, request = record.find_step_at(saved.step), saved.key.request
            is_current = not (step and step.finished)
            fingerprint = compute_fingerprint(await record.load_json(request))
            (preferred if is_current else reads).append(
                Exchange(
                    False,
                    saved.step,
                    saved.item,
                    fingerprint,
                    request,
                    "done",
                    saved.response,
                    is_current=is_current,
                )
            )
        return preferred + reads

    async def _load_writes(self) -> list[Exchange]:
        record = self.record
        if not (effects := await self._list_effects()):
            return []
        steps_by_scope = {
            record.step_index.get_effect_scope(step.address): step
            for step in record.steps
            if step.effects != "pure"
        }
        exchanges: dict[tuple[str, str, str], Exchange] = {}
        for effect in effects:
            if (outcome := _OUTCOMES.get(effect.state)) is None:
                continue
            step = steps_by_scope.get(effect.place)
            fingerprint = effect.request_fingerprint or compute_fingerprint(
                await record.load_json(effect.request)
            )
            key = effect.place, effect.key, fingerprint
            if outcome == "failed" and key in exchanges and exchanges[key].outcome == "done":
                continue
            error = _find_write_error(step, effect) if step and outcome != "done" else None
            if outcome == "in-doubt" and error is None and record.is_external:
                outcome = "unknown"
            exchanges[key] = Exchange(
                True,
                step.address if step else effect.step,
                effect.item,
                fingerprint,
                effect.request,
                outcome,
                effect.reply,
                error,
                write_id=(effect.place, effect.key),
                is_current=step is not None,
            )
        return list(exchanges.values())


def _find_write_error(step: Step, effect: Effect) -> ReadError | None:
    """Return the error of the failed write `effect`, from its item's failure in `step`.

    The ledger does not store errors.
    """
    if effect.by_rerun or effect.attempt not in (0, step.attempt):
        return None
    failures: list[Failure | None] = [step.error]
    failures += step.messages.failed_items if step.messages else ()
    for failure in failures:
        if failure and failure.item == effect.item:
            return ReadError(
                failure.message, failure.kind, failure.summary, (), failure.details, False, None
            )
    return None
