"""Where a step's shared state comes from: the history for a run, and the record for a re-run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.common.items import decode_json
from dejarun.engine.shared_state import (
    StatefulStep,
    StateSource,
    Values,
    format_claim_scope,
    get_claim_scope,
    load_state_access,
    load_version,
)
from dejarun.records.shared_state import GRANTED, StateAccess
from dejarun.storage.batch import ClaimDedupeKeys, MarkStateUpdate

if TYPE_CHECKING:
    from dejarun.records.entries import Step
    from dejarun.runs.recorded import RecordedRun
    from dejarun.storage.recorder import Recorder
    from dejarun.storage.store import History


class LiveStateSource(StateSource):
    def __init__(self, history: History, recorder: Recorder) -> None:
        self._history = history
        self._recorder = recorder
        self._is_marked = False

    async def load_values(self, step: StatefulStep, namespace: str) -> Values:
        self._require_recorded_run(step)
        return await _load_stored_values(self._history, _get_environment(step), namespace)

    async def claim_keys(
        self, step: StatefulStep, keys: Sequence[str], seconds: float
    ) -> Mapping[str, str]:
        self._require_recorded_run(step)
        claim = ClaimDedupeKeys(_get_environment(step), get_claim_scope(step), keys, seconds)
        return (await self._recorder.commit(claim)).key_holders

    def on_update(self) -> None:
        if not self._is_marked:
            self._is_marked = True
            self._recorder.commit(MarkStateUpdate())

    def _require_recorded_run(self, step: StatefulStep) -> None:
        if self._history is not step.services.history:
            raise NodeError(
                "State between runs is kept in the history, and this run is not recorded.",
                kind="no-history",
                summary="state requires a recorded run",
                retryable=False,
            )


class RecordedStateSource(StateSource):
    """Supplies `$state` values and deduplication claims as the run `record` saw them, read-only.

    With `step`, the values are those that the step saw. Without it, they are those that the run
    started from, as a replay needs them. What the run did not access is read from the history.
    """

    def __init__(self, record: RecordedRun | None, step: Step | None) -> None:
        self._record = record
        self._step = step
        self._accesses: list[tuple[Step, StateAccess]] | None = None

    async def load_values(self, step: StatefulStep, namespace: str) -> Values:
        if self._record and (ref := await self._find_version(namespace)):
            return await load_version(self._record.step_index.payloads, ref)
        if self._record:
            step.add_note("The run did not read `$state`, so its current values were used.")
        return await _load_stored_values(
            step.services.history, self._get_run_environment(step), namespace
        )

    async def claim_keys(
        self, step: StatefulStep, keys: Sequence[str], seconds: float
    ) -> Mapping[str, str]:
        scope, record = get_claim_scope(step), self._record
        claims = dict((await self._load_own_access()).claims)
        if record and self._step is None:
            for recorded, access in await self._list_accesses():
                if format_claim_scope(record.get_snapshot(recorded).name, recorded.node) == scope:
                    claims |= {k: v for k, v in access.claims.items() if v != record.id}
        if unrecorded_keys := [key for key in keys if key not in claims]:
            holders = await step.services.history.shared_state.find_key_holders(
                self._get_run_environment(step), scope, unrecorded_keys, (step.clock + 1) / 1000
            )
            claims |= {k: v for k, v in holders.items() if not (record and v == record.id)}
        return {key: claims[key] for key in keys if claims.get(key, GRANTED) != GRANTED}

    def _get_run_environment(self, step: StatefulStep) -> str:
        return (self._record.info.environment or "") if self._record else _get_environment(step)

    async def _find_version(self, namespace: str) -> bytes | None:
        if own := (await self._load_own_access()).namespaces.get(namespace):
            return own.view
        entries = [
            (step.id, access.namespaces[namespace])
            for step, access in await self._list_accesses()
            if namespace in access.namespaces
        ]
        if earlier := [entry for id, entry in entries if self._step and id < self._step.id]:
            return earlier[-1].update or earlier[-1].view
        return entries[0][1].base if entries else None

    async def _load_own_access(self) -> StateAccess:
        if self._record is None or self._step is None:
            return StateAccess()
        return await load_state_access(self._record.step_index.payloads, self._step)

    async def _list_accesses(self) -> list[tuple[Step, StateAccess]]:
        if self._record is None:
            return []
        if self._accesses is None:
            payloads = self._record.step_index.payloads
            self._accesses = [
                (step, await load_state_access(payloads, step))
                for step in list_accessing_steps(self._record)
            ]
        return self._accesses


def list_accessing_steps(record: RecordedRun) -> list[Step]:
    """Return the current steps that accessed shared state, in the order that they started."""
    return sorted((step for step in record.steps if step.state_access), key=lambda step: step.id)


def _get_environment(step: StatefulStep) -> str:
    return step.services.settings.environment or ""


async def _load_stored_values(history: History, environment: str, namespace: str) -> Values:
    stored = await history.shared_state.load_values(environment, namespace)
    return {key: decode_json(value) for key, value in stored.items()}
