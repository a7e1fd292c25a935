"""`$state` and deduplication keys in a replay, which starts from the recorded values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dejarun.common.items import Json, encode_json
from dejarun.engine.shared_state import (
    StatefulStep,
    StateSource,
    Values,
    format_claim_scope,
    get_claim_scope,
    load_state_access,
    load_version,
)
from dejarun.engine.state import RunContext
from dejarun.records.entries import Step
from dejarun.records.shared_state import GRANTED
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.state_sources import list_accessing_steps

StateByNamespace = dict[str, dict[str, Json]]
HoldersByScope = dict[str, dict[str, str]]


async def has_same_state(run_context: RunContext, recorded: Step) -> bool:
    """Whether `recorded` only read state, and would read the same values now."""
    payloads = run_context.step_index.payloads
    access = await load_state_access(payloads, recorded)
    if access.claims or any(entry.update for entry in access.namespaces.values()):
        return False
    for name, entry in access.namespaces.items():
        namespace = run_context.get_shared_state().namespaces.get(name)
        current = (
            namespace.current.values if namespace else await load_version(payloads, entry.base)
        )
        if encode_json(current) != encode_json(await load_version(payloads, entry.view)):
            return False
    return True


async def collect_state(record: RecordedRun) -> tuple[StateByNamespace, HoldersByScope]:
    """Return the state that the run started from, and the keys that other runs held."""
    payloads = record.step_index.payloads
    state: StateByNamespace = {}
    holders: HoldersByScope = {}
    for step in list_accessing_steps(record):
        access = await load_state_access(payloads, step)
        for name, entry in access.namespaces.items():
            if name not in state:
                state[name] = dict(await load_version(payloads, entry.base))
        scope = format_claim_scope(record.get_snapshot(step).name, step.node)
        for key, holder in access.claims.items():
            if holder not in (GRANTED, record.id):
                holders.setdefault(scope, {})[key] = holder
    return state, holders


class FixedStateSource(StateSource):
    """A state source with constant `$state` values and deduplication keys, from a recording."""

    def __init__(self, state: StateByNamespace, holders: HoldersByScope) -> None:
        self._state = state
        self._holders = holders

    async def load_values(self, step: StatefulStep, namespace: str) -> Values:
        return self._state.get(namespace, {})

    async def claim_keys(
        self, step: StatefulStep, keys: Sequence[str], seconds: float
    ) -> Mapping[str, str]:
        holders = self._holders.get(get_claim_scope(step), {})
        return {key: holders[key] for key in keys if key in holders}


class ReplayedStateSource(StateSource):
    """A state source that gives a step the `$state` that it had in a finished replay."""

    def __init__(self, run_context: RunContext) -> None:
        self._step_index = run_context.step_index
        self._source = run_context.get_shared_state().source

    async def load_values(self, step: StatefulStep, namespace: str) -> Values:
        payloads = self._step_index.payloads
        for id in range(step.id - 1, -1, -1):
            if (earlier := self._step_index.by_id.get(id)) and earlier.state_access:
                entry = (await load_state_access(payloads, earlier)).namespaces.get(namespace)
                if entry and entry.update:
                    return await load_version(payloads, entry.update)
        return await self._source.load_values(step, namespace)

    async def claim_keys(
        self, step: StatefulStep, keys: Sequence[str], seconds: float
    ) -> Mapping[str, str]:
        return await self._source.claim_keys(step, keys, seconds)
