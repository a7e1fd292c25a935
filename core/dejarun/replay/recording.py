"""A run as plain data, which can be stored in a file and replayed without a history."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from dejarun.common.errors import Failure
from dejarun.common.items import Item, Json, compute_fingerprint, encode_json
from dejarun.engine.variables import Variables
from dejarun.records.entries import Decision, PayloadRef, RunInfo, RunStatus
from dejarun.records.reads import ReadError
from dejarun.replay.history_source import HistorySource
from dejarun.replay.shared_state import (
    FixedStateSource,
    HoldersByScope,
    StateByNamespace,
    collect_state,
)
from dejarun.replay.source import Exchange, Outcome, ReplaySource
from dejarun.storage.payloads import PayloadBuffer, PayloadCache, compute_ref


class RecordedRequest(Struct, omit_defaults=True):
    step: str
    request: Json
    response: Json = None
    item: int = 0
    outcome: Outcome = "done"
    error: ReadError | None = None


class Recording(Struct, omit_defaults=True):
    """A run as plain data: the inputs and responses to replay, and the results to compare."""

    workflow: str
    trigger: str
    input: list[Item]
    run: str = ""
    """The value of `$run.id`, on which `$step.key` depends."""
    until: str | None = None
    variables: dict[str, Json] = {}
    reads: list[RecordedRequest] = []
    writes: list[RecordedRequest] = []
    clocks: dict[str, tuple[int, str]] = {}
    """The clock and seed by step address. Other steps derive theirs from earlier steps."""
    decisions: dict[str, Decision | Literal["expired"]] = {}
    error: Failure | None = None
    outputs: list[list[Item]] | None = None
    """The items of each port that feeds no node. If None, outputs are not compared."""
    attachments: list[bytes] = []
    """The binary data that items and responses reference by content."""
    state: StateByNamespace = {}
    """The state that the run started from. `$state` has the workflow's name."""
    claimed_keys: HoldersByScope = {}
    """The deduplication keys that other runs held."""


class RecordingSource(ReplaySource):
    def __init__(self, recording: Recording, cache: PayloadCache) -> None:
        """Create a source for `recording`. `cache` supplies binary data that it does not embed."""
        status = RunStatus.FAILED if recording.error else RunStatus.COMPLETED
        self.run = RunInfo(
            id=recording.run,
            workflow=recording.workflow,
            file="",
            trigger=recording.trigger,
            until=recording.until,
            origin="local",
            status=status,
            attempt=1,
            legs=1,
            started=0,
            error=recording.error,
        )
        self._recording = recording
        self._cache = cache
        self._payloads = list(recording.attachments)
        self._exchanges = [
            self._build_exchange(recorded, is_write, index)
            for is_write, requests in ((False, recording.reads), (True, recording.writes))
            for index, recorded in enumerate(requests)
        ]

    def create_payload_buffer(self) -> PayloadBuffer:
        buffer = PayloadBuffer(self._cache)
        for data in self._payloads:
            buffer.put_payload(data)
        return buffer

    async def load_input(self) -> list[Item]:
        return self._recording.input

    def create_variables(self, defaults: Mapping[str, Json], payloads: PayloadBuffer) -> Variables:
        variables = Variables(defaults, payloads)
        variables.assign_values(self._recording.variables)
        return variables

    def create_state_source(self) -> FixedStateSource:
        return FixedStateSource(self._recording.state, self._recording.claimed_keys)

    async def list_exchanges(self) -> Sequence[Exchange]:
        return self._exchanges

    def find_clock_and_seed(self, address: str) -> tuple[int, str] | None:
        return self._recording.clocks.get(address)

    def find_decision(self, address: str) -> Decision | Literal["expired"] | None:
        return self._recording.decisions.get(address)

    async def list_final_outputs(self) -> list[PayloadRef] | None:
        if (outputs := self._recording.outputs) is None:
            return None
        return sorted(compute_ref(encode_json(items)) for items in outputs)

    def _build_exchange(self, recorded: RecordedRequest, is_write: bool, index: int) -> Exchange:
        return Exchange(
            is_write,
            recorded.step,
            recorded.item,
            compute_fingerprint(recorded.request),
            self._store_json(recorded.request),
            recorded.outcome,
            self._store_json(recorded.response) if recorded.outcome == "done" else None,
            recorded.error,
            write_id=(recorded.step, str(index)),
        )

    def _store_json(self, value: Json) -> PayloadRef:
        self._payloads.append(encode_json(value))
        return compute_ref(self._payloads[-1])


async def build_recording(source: HistorySource) -> Recording:
    """Copy the current steps of `source` to a Recording, except for `attachments`."""
    record, run = source.record, source.run
    requests: dict[object, tuple[bool, RecordedRequest]] = {}
    for exchange in await source.list_exchanges():
        if exchange.is_current:
            response = await record.load_json(exchange.response) if exchange.response else None
            request = await record.load_json(exchange.request)
            # Only the last version of each write is kept.
            requests[exchange.write_id if exchange.is_write else exchange] = (
                exchange.is_write,
                RecordedRequest(
                    exchange.step,
                    request,
                    response,
                    exchange.item,
                    exchange.outcome,
                    exchange.error,
                ),
            )
    top_level_steps = [step for step in record.steps if "/" not in step.address]
    consumed = {port_ref for step in top_level_steps for port_ref in step.inputs}
    variables = source.create_variables({}, source.create_payload_buffer())
    state, claimed_keys = await collect_state(record)
    return Recording(
        run.workflow,
        run.trigger,
        await source.load_input(),
        run.id,
        run.until,
        dict(await variables.load_values()),
        [recorded for is_write, recorded in requests.values() if not is_write],
        [recorded for is_write, recorded in requests.values() if is_write],
        {step.address: (step.clock, step.seed) for step in record.steps if step.seed},
        {
            step.address: decision
            for step in record.steps
            if (decision := source.find_decision(step.address))
        },
        run.error,
        [
            await record.step_index.load_port_items(step, name)
            for step in top_level_steps
            for name, port in step.outputs.items()
            if port.count and (step.id, name) not in consumed
        ],
        state=state,
        claimed_keys=claimed_keys,
    )
