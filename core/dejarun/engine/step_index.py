"""The steps of a live or recorded run by id and by address, and access to their items."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping, Sequence
from typing import Any, TypeVar

from dejarun.common.items import Item, decode_items, encode_json, split_items
from dejarun.records.entries import ITERATION, PortRef, Step
from dejarun.storage.payloads import PayloadBuffer

Key = TypeVar("Key")
_MIN_SPLIT_RATIO = 1000
"""An iteration decodes only its own items if its loop has this many times as many."""


class StepOverlay(MutableMapping[Key, Step]):
    """A mapping of recorded steps, with additions and deletions kept in memory.

    A lookup loads one step with `find_step`, and iteration loads all with `load_all`.
    """

    def __init__(
        self, find_step: Callable[[Key], Step | None], load_all: Callable[[], dict[Key, Step]]
    ) -> None:
        self._find_step = find_step
        self._load_all = load_all
        self._added: dict[Key, Step] = {}
        self._deleted: set[Key] = set()

    def __getitem__(self, key: Key) -> Step:
        step = self._added.get(key) or (None if key in self._deleted else self._find_step(key))
        if step is None:
            raise KeyError(key)
        return step

    def __setitem__(self, key: Key, step: Step) -> None:
        self._added[key] = step

    def __delitem__(self, key: Key) -> None:
        self._added.pop(key, None)
        if self._find_step(key):
            self._deleted.add(key)

    def list_changed_keys(self) -> list[Key]:
        return [*self._added, *self._deleted]

    def __iter__(self) -> Iterator[Key]:
        recorded = self._load_all()
        yield from (key for key in recorded if key not in self._deleted)
        yield from (key for key in self._added if key in self._deleted or key not in recorded)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class StepIndex:
    """Looks up the steps of a run by id or address, and loads the items of their ports."""

    def __init__(self, payloads: PayloadBuffer) -> None:
        self.payloads = payloads
        self.by_id: MutableMapping[int, Step] = {}
        self.by_address: MutableMapping[str, Step] = {}
        """The latest step at each address, unless it was discarded."""
        self.cached_outputs: dict[int, dict[str, list[Item]]] = {}
        """Outputs that are still in memory, by step and port."""
        self.load_full_index: Callable[[], Awaitable[StepIndex]] | None = None
        """Reads from the history the steps of finished blocks, which a live run evicts."""
        self.decode_items: Callable[[bytes], list[Any]] = decode_items
        """Decodes a port's payload. A reader that needs few of the items can defer the decoding."""
        self.on_add: Callable[[Step], None] | None = None
        self.count_reusable_iterations: Callable[[str], int] = lambda loop_address: 0
        """Counts a loop's leading iterations that are finished and have no discarded step."""

    def add_step(self, step: Step) -> None:
        self.by_id[step.id] = self.by_address[step.address] = step
        if self.on_add:
            self.on_add(step)

    def evict_steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.by_id.pop(step.id, None)
            self.by_address.pop(step.address, None)
            self.cached_outputs.pop(step.id, None)

    def release_steps(self) -> None:
        """Drop every step and cached output. The recorded run is not affected."""
        self.by_id, self.by_address, self.cached_outputs = {}, {}, {}
        self.payloads.retained = {}

    async def load_port_items(self, step: Step, port: str) -> list[Item]:
        """Return the items of `port`. The list is shared, so it must not be modified."""
        if (cached := self.cached_outputs.get(step.id)) is not None and port in cached:
            return cached[port]
        stored = step.outputs.get(port)
        if stored is None or not stored.count:
            return []
        if stored.payload:
            items = await self.payloads.load_payload(stored.payload, self.decode_items)
            if cached is not None:
                cached[port] = items
            return items
        if step.type == ITERATION and port in ("main", "carry"):
            return await self.load_items((step.ends if port == "main" else step.carry) or ())
        if stored.parents is None:
            return await self.load_items(step.inputs)
        if step.type == ITERATION and (ref := self._find_large_payload(step.inputs, stored.count)):
            encoded = await self.payloads.load_payload(ref, split_items)
            selected = [encoded[index] for index in stored.parents]  # type: ignore[index]
            return self.decode_items(encode_json(selected))
        input_items = await self.load_items(step.inputs)
        return [input_items[index] for index in stored.parents]  # type: ignore[index]

    def _find_large_payload(self, ports: Sequence[PortRef], needed_count: int) -> bytes | None:
        """Return the only port's payload, if it is not in memory and few items are needed."""
        if len(ports) != 1 or ports[0][0] in self.cached_outputs:
            return None
        port = self.by_id[ports[0][0]].outputs.get(ports[0][1])
        return port.payload if port and port.count >= needed_count * _MIN_SPLIT_RATIO else None

    async def load_items(self, ports: Sequence[PortRef]) -> list[Item]:
        if len(ports) == 1:
            return await self.load_port_items(self.by_id[ports[0][0]], ports[0][1])
        return [
            item for id, port in ports for item in await self.load_port_items(self.by_id[id], port)
        ]

    def get_effect_scope(self, address: str) -> str:
        """Return `address` with each iteration number replaced by that iteration's `key`."""
        parts = address.split("/")
        scope = parts.copy()
        for index, part in enumerate(parts):
            if part.isdecimal() and (step := self.by_address.get("/".join(parts[: index + 1]))):
                scope[index] = step.key or part
        return "/".join(scope)
