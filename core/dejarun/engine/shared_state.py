"""One run's view of the state that runs share: `$state`, and deduplication keys.

A namespace is read whole, once for each run. The run's updates form a linked list of versions on
top of that base, and each step records the version that it saw.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, decode_json, encode_json
from dejarun.records.entries import PayloadRef, Step
from dejarun.records.shared_state import GRANTED, NamespaceAccess, StateAccess, unpack_state_access
from dejarun.storage.payloads import PayloadBuffer

if TYPE_CHECKING:
    from dejarun.engine.services import Services
    from dejarun.workflow.model import Node

Values = Mapping[str, Json]


class StatefulStep(Protocol):
    """The members of `StepState` that state accesses use."""

    id: int
    address: str
    clock: int
    node: Node
    state_access: StepAccess | None

    @property
    def services(self) -> Services: ...

    @property
    def workflow_name(self) -> str: ...

    @property
    def run_id(self) -> Json: ...

    def add_note(self, message: str) -> None: ...


class StateSource(Protocol):
    """Supplies `$state` values and deduplication keys from the history, a recorded run or a pin."""

    async def load_values(self, step: StatefulStep, namespace: str) -> Values: ...

    async def claim_keys(
        self, step: StatefulStep, keys: Sequence[str], seconds: float
    ) -> Mapping[str, str]:
        """Claim `keys`, and return the holder's run id for each one that was refused."""

    def on_update(self) -> None:
        """Notify the source that a step's state update is about to be recorded."""
        return


class Version(NamedTuple):
    ref: PayloadRef
    values: Values


@dataclass
class Namespace:
    base: Version
    current: Version
    first_address: str
    """The first step that accessed the namespace."""


class StepAccess:
    """The shared state that one running step has read, and the updates that it has staged."""

    def __init__(self) -> None:
        self.record = StateAccess()
        self.views: dict[str, Values] = {}
        self.updates: dict[str, Values] = {}


class SharedState:
    def __init__(
        self,
        source: StateSource,
        payloads: PayloadBuffer,
        restore: Callable[[SharedState], Awaitable[None]] | None = None,
    ) -> None:
        """Create a run's view of the shared state that `source` supplies.

        `restore` runs once, before the first access, to load the accesses of reused steps.
        """
        self.source = source
        self.namespaces: dict[str, Namespace] = {}
        self._payloads = payloads
        self._restore = restore
        self._lock = asyncio.Lock()
        self._updates_by_address: dict[str, dict[str, Values]] = {}
        self._claimant_addresses: dict[tuple[str, str], str] = {}
        self._sequence_number = 0

    async def load_values(self, step: StatefulStep, namespace: str) -> Values:
        """Return the values of `namespace`, which stay the same for the rest of `step`."""
        access = _get_access(step)
        if namespace not in access.views:
            await self.ensure_restored()
            async with self._lock:
                if namespace not in self.namespaces:
                    values = await self.source.load_values(step, namespace)
                    base = Version(self._store_version(None, values), values)
                    self.namespaces[namespace] = Namespace(base, base, step.address)
            entry = self.namespaces[namespace]
            access.views.setdefault(namespace, entry.current.values)
            access.record.namespaces.setdefault(
                namespace, NamespaceAccess(entry.base.ref, entry.current.ref)
            )
        return access.views[namespace]

    async def update_values(self, step: StatefulStep, namespace: str, values: Values) -> None:
        """Stage `values` as updates of `namespace`, to be applied if `step` succeeds.

        A value of None deletes its key.
        """
        view = await self.load_values(step, namespace)
        current = self.namespaces[namespace].current.values
        if changed := [key for key in values if view.get(key) is not current.get(key)]:
            raise NodeError(
                f"A concurrent iteration set `$state.{changed[0]}` after this step read it. "
                "Set it after the loop, or remove the loop's `concurrency`.",
                kind="state-race",
                summary="concurrent iterations set the same state key",
                retryable=False,
            )
        updates = _get_access(step).updates
        staged = {**updates.get(namespace, {}), **step.services.secrets.mask_json(dict(values))}
        size, limit = (
            len(encode_json(_merge_layers(current, staged))),
            step.services.limits.state_bytes,
        )
        if size > limit:
            raise NodeError(
                f"The state would have {size:,} bytes, and the limit is {limit:,} "
                "(`limits.state_bytes`). Set a key to null to delete it.",
                kind="limit",
                summary="the state is too large",
                retryable=False,
            )
        updates[namespace] = staged

    async def claim_keys(
        self, step: StatefulStep, keys: Sequence[str], seconds: float
    ) -> dict[str, str]:
        """Claim the deduplication `keys`. Return the holder's run id for each refused key."""
        await self.ensure_restored()
        run_id = step.run_id or "this run"
        node = get_claim_scope(step)
        # Registered before the claim is awaited, so that a concurrent iteration sees it.
        holders = {
            key: run_id
            for key in keys
            if self._claimant_addresses.setdefault((node, key), step.address) != step.address
        }
        if remaining_keys := [key for key in keys if key not in holders]:
            holders |= await self.source.claim_keys(step, remaining_keys, seconds)
        _get_access(step).record.claims.update({key: holders.get(key, GRANTED) for key in keys})
        return holders

    def apply_step(self, step: StatefulStep) -> None:
        """Apply the staged updates of `step`, which has succeeded."""
        access = _get_access(step)
        if not access.updates:
            return
        self.source.on_update()
        self._sequence_number += 1
        access.record.sequence_number = self._sequence_number
        self._updates_by_address.pop(step.address, None)
        self._updates_by_address[step.address] = access.updates
        for name, values in access.updates.items():
            access.record.namespaces[name].update = self._add_version(name, values)

    def discard_steps(self, addresses: Iterable[str]) -> None:
        """Undo the updates and the claims of the steps at `addresses`."""
        discarded = set(addresses)
        self._claimant_addresses = {
            key: address
            for key, address in self._claimant_addresses.items()
            if address not in discarded
        }
        if [self._updates_by_address.pop(a) for a in discarded & self._updates_by_address.keys()]:
            self._rebuild_versions()

    async def ensure_restored(self) -> None:
        if self._restore is not None:
            async with self._lock:
                if self._restore is not None:
                    await self._restore(self)
                    self._restore = None

    async def restore_steps(
        self, steps: Sequence[tuple[Step, str]], first_uncommitted_id: int
    ) -> None:
        """Restore the state updates and deduplication claims of the steps that a resume reuses.

        `steps` pairs each step with the scope of its deduplication keys.
        The updates of steps with an id below `first_uncommitted_id` are in the stored values.
        """
        updates: list[tuple[int, str, dict[str, Values]]] = []
        for step, scope in steps:
            access = await load_state_access(self._payloads, step)
            for key, holder in access.claims.items():
                if holder == GRANTED:
                    self._claimant_addresses[scope, key] = step.address
            if step.id < first_uncommitted_id:
                continue
            step_updates = {}
            for name, entry in access.namespaces.items():
                if name not in self.namespaces:
                    base = Version(entry.base, await load_version(self._payloads, entry.base))
                    self.namespaces[name] = Namespace(base, base, step.address)
                if entry.update:
                    version = await self._payloads.load_payload(entry.update, decode_json)
                    step_updates[name] = version["values"]
            if step_updates:
                updates.append((access.sequence_number, step.address, step_updates))
        for self._sequence_number, address, step_updates in sorted(updates, key=lambda u: u[:2]):
            self._updates_by_address[address] = step_updates
        self._rebuild_versions()

    def find_writer_address(self, namespace: str, key: str) -> str:
        """Return the address of the last step that set `key`."""
        updates = reversed(self._updates_by_address.items())
        return next(address for address, by_name in updates if key in by_name.get(namespace, ()))

    def _rebuild_versions(self) -> None:
        for name, namespace in self.namespaces.items():
            namespace.current = namespace.base
            merged: dict[str, Json] = {}
            for updates in self._updates_by_address.values():
                merged.update(updates.get(name, {}))
            if merged:
                self._add_version(name, merged)

    def _add_version(self, name: str, values: Values) -> PayloadRef:
        namespace = self.namespaces[name]
        ref = self._store_version(namespace.current.ref, values)
        namespace.current = Version(ref, _merge_layers(namespace.current.values, values))
        return ref

    def _store_version(self, previous: PayloadRef | None, values: Values) -> PayloadRef:
        version = {"previous": previous and previous.hex(), "values": values}
        return self._payloads.put_payload(encode_json(version))


def get_claim_scope(step: StatefulStep) -> str:
    return format_claim_scope(step.workflow_name, step.node.id)


def format_claim_scope(workflow_name: str, node_id: str) -> str:
    return f"{workflow_name}/{node_id}"


async def load_state_access(payloads: PayloadBuffer, step: Step) -> StateAccess:
    if step.state_access is None:
        return StateAccess()
    return await payloads.load_payload(step.state_access, unpack_state_access)


async def load_version(payloads: PayloadBuffer, ref: PayloadRef) -> Values:
    """Load the state values at version `ref`, by merging it with all its predecessors."""
    versions = [await payloads.load_payload(ref, decode_json)]
    while previous := versions[-1]["previous"]:
        versions.append(await payloads.load_payload(bytes.fromhex(previous), decode_json))
    return _merge_layers(*(version["values"] for version in reversed(versions)))


def _merge_layers(*layers: Values) -> Values:
    """Merge the mappings `layers`, later ones taking precedence, and drop keys set to None.

    Keys are sorted, so that their order never depends on the order of updates.
    """
    merged = {key: value for layer in layers for key, value in layer.items()}
    return {key: merged[key] for key in sorted(merged) if merged[key] is not None}


def _get_access(step: StatefulStep) -> StepAccess:
    if step.state_access is None:
        step.state_access = StepAccess()
    return step.state_access
