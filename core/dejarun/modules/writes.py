"""Matches a module's writes with the entries that the ledger already has.

A module builds its requests at run time, so a resume or a retry runs `execute` again, and each
completed write gets its recorded response.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dejarun.common.decisions import KEEP, SEND
from dejarun.common.items import Json, compute_fingerprint, decode_json
from dejarun.engine.effect_policies import SKIPPED, LivePolicy
from dejarun.nodes.results import Effects

if TYPE_CHECKING:
    from dejarun.engine.context import StepExecution
    from dejarun.nodes.context import Perform


@dataclass(slots=True, eq=False)
class CompletedWrite:
    write_index: int
    request: Json
    reply: Json
    """Kept only for a write to storage, where it holds the value that was replaced."""
    clock: int
    seed: str
    is_pending: bool = True
    """Whether `execute` has not yet repeated this write in the current attempt."""
    is_edited: bool = False
    """Whether the module, its config or a variable was edited after this write."""


class ModuleWriteTracker:
    """Matches a module step's writes with its completed ones, so that none is sent twice.

    The step's items must run sequentially.
    """

    def __init__(self, step: StepExecution) -> None:
        self._step = step
        self._completed: defaultdict[str, list[CompletedWrite]] = defaultdict(list)
        self._stored: defaultdict[str, deque[CompletedWrite]] = defaultdict(deque)
        self._index = 0
        self._pending: dict[int, CompletedWrite] = {}
        self._by_content: defaultdict[str, deque[CompletedWrite]] = defaultdict(deque)
        self._used_indexes: set[int] = set()
        self._next = self._storage_writes = 0
        self.has_read = False

    @property
    def has_earlier_writes(self) -> bool:
        return bool(self._completed)

    @property
    def seed(self) -> str:
        """The seed of the item's first attempt, so that generated ids stay the same."""
        return self._item_writes[0].seed if self._item_writes else self._step.seed

    @property
    def clock(self) -> int:
        """The recorded clock of the next pending write, or the step's clock if there is none."""
        return next(iter(self._pending.values())).clock if self._pending else self._step.clock

    @property
    def _item_writes(self) -> list[CompletedWrite]:
        return self._completed[self._step.get_item_key(self._index)]

    async def load_completed_writes(self) -> None:
        step = self._step
        load = step.run_context.step_index.payloads.load_payload
        for entry in await step.run_context.policy.list_settled_effects(step):
            item, _, write_index = entry.key.rpartition(".")
            request = await load(entry.request, decode_json)
            is_storage = "storage" in request
            reply = await load(entry.reply, decode_json) if is_storage and entry.reply else None
            completed = CompletedWrite(int(write_index), request, reply, entry.clock, entry.seed)
            completed.is_edited = step.run_context.policy.is_edited_since(entry)
            self._completed[item].append(completed)
            if reply is not None:
                self._stored[request["key"]].append(completed)

    def begin_item(self, index: int) -> None:
        """Reset the matching state for a new attempt of item `index`."""
        self._index, self._next, self._storage_writes, self.has_read = index, 0, 0, False
        self._pending = {completed.write_index: completed for completed in self._item_writes}
        self._used_indexes = set(self._pending)
        self._by_content.clear()
        for completed in reversed(self._item_writes):
            completed.is_pending = True
            self._by_content[compute_fingerprint(completed.request)].appendleft(completed)
            if completed.reply is not None:
                self._stored[completed.request["key"]].appendleft(completed)

    def finish_item(self, index: int) -> None:
        for completed in (
            self._completed.pop(self._step.get_item_key(index), ()) if self._completed else ()
        ):
            completed.is_pending = False

    def get_replaced_value(self, key: str) -> Json:
        """Return the value of `key` before its next pending write, or None if there is none.

        A module that tracks its progress in storage thus takes the same branches when it runs
        again.
        """
        pending_writes = self._stored.get(key)
        while pending_writes and not pending_writes[0].is_pending:
            pending_writes.popleft()
        return pending_writes[0].reply if pending_writes else None

    async def send_write(self, request: Json, perform: Perform) -> Json:
        step = self._step
        recorded_request = step.build_write_request(self._index, request).request
        is_storage = "storage" in recorded_request
        earlier = self._find_identical_write(recorded_request) or (
            None if is_storage else self._find_changed_write(recorded_request)
        )
        if earlier:
            write_index = earlier.write_index
            self._mark_write_replayed(earlier)
        elif is_storage:
            write_index = self._allocate_storage_index(recorded_request["key"])
        else:
            write_index = self._next
            while write_index in self._used_indexes:
                write_index += 1
        self._used_indexes.add(write_index)
        if not is_storage:
            self._next = write_index + 1
        reply = await step.perform_write(self._index, request, perform, write_index)
        if earlier is None:
            replaced_value = reply if is_storage and reply is not SKIPPED else None
            self._item_writes.append(
                CompletedWrite(
                    write_index,
                    recorded_request,
                    replaced_value,
                    step.clock,
                    self.seed,
                    is_pending=False,
                )
            )
        return reply

    def _mark_write_replayed(self, completed: CompletedWrite) -> None:
        completed.is_pending = False
        del self._pending[completed.write_index]

    def _find_identical_write(self, request: Json) -> CompletedWrite | None:
        identical = self._by_content.get(compute_fingerprint(request), ()) if self._pending else ()
        return next((completed for completed in identical if completed.is_pending), None)

    def _allocate_storage_index(self, key: str) -> int:
        """Return an unused write index for a write to the storage `key`.

        The index is negative, so that storage writes do not shift the indexes of HTTP requests.
        """
        for completed in self._pending.values():
            if completed.write_index < 0 and completed.request["key"] == key:
                self._mark_write_replayed(completed)  # this write supersedes it
                break
        self._storage_writes += 1
        while -self._storage_writes in self._used_indexes:
            self._storage_writes += 1
        return -self._storage_writes

    def _find_changed_write(self, request: Json) -> CompletedWrite | None:
        """Return the completed write that `request` corresponds to, although its content
        differs."""
        target = _get_method_and_url(request)
        same_position = self._pending.get(self._next)
        if (
            same_position
            and _get_method_and_url(same_position.request) == target
            and not (self.has_read or same_position.is_edited)
        ):
            return same_position  # same code and input, so only the clock or seed differs
        # After an edit, any unmatched write may be this one with another URL.
        similar = same_position or next(
            (
                completed
                for completed in self._pending.values()
                if _get_method_and_url(completed.request) == target
                or (completed.is_edited and completed.write_index >= 0)
            ),
            None,
        )
        if similar is None:
            return None
        policy = self._step.run_context.policy
        assert isinstance(policy, LivePolicy)
        choice = policy.answers.require_answer(
            "request-changed",
            self._step.address,
            f"For item {self._index} the module has written before, and now makes another request "
            "at that position, which could be a repeat. Keep the earlier reply, or send the new "
            "request as well.",
            [SEND] if policy.by_rerun else [KEEP, SEND],
            summary="the request changed after a write",
        )
        return None if choice == SEND else similar


def _get_method_and_url(request: Json) -> tuple[Json, Json]:
    return request.get("method"), request.get("url")


def is_write(step: StepExecution, method: str, declared: bool | None) -> bool:
    """Return whether a module's HTTP request counts as a write.

    The node's `side_effects` decides first, then `declared`, the flag passed with the `fetch` call,
    then the HTTP `method`.
    """
    if step.node.side_effects:
        return True
    if step.node.side_effects is False and step.effects is Effects.READS:
        return False
    if declared or (declared is False and step.node.effects is not Effects.PURE):
        return declared
    return method not in ("GET", "HEAD", "OPTIONS")
