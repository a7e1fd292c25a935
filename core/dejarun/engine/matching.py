"""Matches the writes of a resumed run with the ledger entries of its earlier attempts.

A write is matched by its ledger key first. Otherwise it is matched by request against the
orphans: the entries that no step of the draft accounts for. A match transfers the entry to the
write's key, so the policy finds it there and no later attempt can adopt it a second time.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Protocol, TypeAlias

from msgspec.structs import replace

from dejarun.common import addresses
from dejarun.common.decisions import KEEP, SEND
from dejarun.common.items import Json, compute_fingerprint, decode_json
from dejarun.nodes.base import BatchNode, ScriptedNode
from dejarun.records.effects import Effect
from dejarun.storage.batch import TransferEffects

if TYPE_CHECKING:
    from dejarun.engine.answers import StepAnswers
    from dejarun.engine.control_exceptions import WriteRequest
    from dejarun.engine.revisions import Revisions
    from dejarun.engine.state import StepState
    from dejarun.engine.step_index import StepIndex
    from dejarun.storage.recorder import Recorder


class _Relation(Enum):
    """Whether a node that is about to write may adopt a ledger entry that no write has matched."""

    ACCOUNTED = auto()
    """Another step accounts for it, so an equal request is a separate write."""
    CONTESTED = auto()
    """Another node may still account for it, so an equal request raises a question."""
    ORPHAN = auto()
    """An equal request adopts it."""
    INHERITED = auto()
    """An orphan that this node may have sent, so any unmatched request raises a question."""


_ScopedIndex: TypeAlias = defaultdict[tuple[str, str | None], deque[Effect]]
"""Entries by digest and scope, which is the effect scope of an enclosing block or ""."""


class _Candidates:
    """The ledger entries that the writes of one node may correspond to, oldest first."""

    def __init__(self) -> None:
        self.orphans_by_request: _ScopedIndex = defaultdict(deque)
        """Indexed under every enclosing block, so that an iteration adopts its own first."""
        self.contested_by_request: defaultdict[str, deque[Effect]] = defaultdict(deque)
        self.inherited: _ScopedIndex = defaultdict(deque)
        """By iteration scope and item digest. The digest None holds all entries of a scope."""


class _MatchingPolicy(Protocol):
    """The members of `LivePolicy` that the matcher uses."""

    answers: StepAnswers
    recorder: Recorder
    replacing: set[int]


class WriteMatcher:
    def __init__(
        self,
        policy: _MatchingPolicy,
        step_index: StepIndex,
        revisions: Revisions,
        entries: Sequence[Effect],
    ) -> None:
        """Create a matcher over `entries`, the run's ledger entries at the start of the segment."""
        self.revisions = revisions
        self._policy = policy
        self._step_index = step_index
        self._entries = {(entry.place, entry.key): entry for entry in entries}
        self._unclaimed = {entry.id: entry for entry in entries}
        self._dropped_ids: set[int] = set()
        self._matched_keys: set[tuple[str, str]] = set()
        self._candidates_by_path: dict[str, _Candidates] = {}

    def invalidate_candidates(self) -> None:
        """Clear the cached ledger entries that each node's writes may match.

        Call this after discarding recorded steps, whose entries other steps may then adopt.
        """
        self._candidates_by_path.clear()

    def mark_dropped(self, entries: Iterable[Effect]) -> None:
        """Mark ledger `entries` as adoptable, because their item or iteration left the input."""
        if ids := {entry.id for entry in entries} - self._dropped_ids:
            self._dropped_ids |= ids
            self.invalidate_candidates()

    def belongs_to_moved_node(self, entry: Effect) -> bool:
        """Whether `entry` was recorded by a node that has moved and whose id was reused."""
        diff = self.revisions.get_diff(entry)
        return entry.id in self._unclaimed and diff.has_moved_away(_get_node_path(entry))

    async def match_writes(self, step: StepState, writes: Sequence[WriteRequest]) -> None:
        """Find the earlier ledger entry of each of `writes`, and transfer it to the write's key.

        An ambiguous match raises a `needs-decision` NodeError. Nothing is sent.
        """
        writes = [
            write for write in writes if (step.effect_scope, write.key) not in self._matched_keys
        ]
        if not (writes and self._unclaimed):
            return
        matches: list[tuple[WriteRequest, Effect]] = []
        displaced: list[Effect] = []
        unmatched = []
        for write in writes:
            entry = self._entries.get((step.effect_scope, write.key))
            if entry and entry.id in self._unclaimed:
                if await self._confirm_key_match(step, write, entry):
                    del self._unclaimed[entry.id]
                    matches.append((write, entry))
                    continue
                displaced.append(entry)
            unmatched.append(write)
        if unmatched:
            candidates = await self._get_candidates(step)
            # All equal requests first, so that only the orphans left over raise a question.
            remaining = []
            for write in unmatched:
                equal = self._find_entries_in_scope(
                    step, candidates.orphans_by_request, compute_fingerprint(write.request)
                )
                if entry := self._claim_first_entry(equal):
                    matches.append((write, entry))
                else:
                    remaining.append(write)
            for write in remaining:
                if entry := self._resolve_ambiguity(step, write, candidates):
                    matches.append((write, entry))
        self._matched_keys.update((step.effect_scope, write.key) for write in writes)
        await self._transfer_entries(step, matches, displaced)

    async def _confirm_key_match(self, step: StepState, write: WriteRequest, entry: Effect) -> bool:
        """Return whether the ledger `entry`, which has the key of `write`, is the same write.

        It is not if the keys are equal only because a node id was reused. An edited destination
        requires the user's decision.
        """
        if not self.revisions.is_edited(entry):
            return True
        if entry.request_fingerprint == compute_fingerprint(write.request):
            return True
        request = await self._step_index.payloads.load_payload(entry.request, decode_json)
        if request == write.request:
            return True
        if self.belongs_to_moved_node(entry):
            return False
        node_type = step.node.node_type
        assert node_type is not None
        # The policy compares the request of a re-run, and a module compares its own requests.
        if not entry.settled or entry.by_rerun or isinstance(node_type, ScriptedNode):
            return True
        if node_type.get_destination(request) != node_type.get_destination(write.request):
            choice = self._policy.answers.require_answer(
                "destination-changed",
                step.address,
                f"Item {write.item} was already written, and its destination has been edited "
                "since. Keep the earlier writes, or also send them to the new destination.",
                [KEEP, SEND],
                summary="the destination changed after a write",
            )
            if choice == SEND:
                self._policy.replacing.add(entry.id)
        return True

    def _resolve_ambiguity(
        self, step: StepState, write: WriteRequest, candidates: _Candidates
    ) -> Effect | None:
        """Return the entry that a person chose to keep for `write`, or None to send `write`."""
        require_answer = self._policy.answers.require_answer
        contested = candidates.contested_by_request.get(compute_fingerprint(write.request))
        if entry := self._peek_unclaimed_entry(contested):
            choice = require_answer(
                "ambiguous-write",
                step.address,
                f"`{entry.step}` has already sent the request for item {write.item}, and that "
                "node is still in the workflow. Keep its reply, or send the request again.",
                [KEEP, SEND],
                summary="another node already sent this request",
            )
            return self._claim_first_entry(contested) if choice == KEEP else None
        same_item = self._find_entries_in_scope(
            step, candidates.inherited, _get_item_digest(write.key)
        )
        # A batch is keyed by its first item only, so its entry may cover different items.
        is_batch = isinstance(step.node.node_type, BatchNode)
        if not is_batch and (entry := self._peek_unclaimed_entry(same_item)):
            choice = require_answer(
                "request-changed",
                step.address,
                f"`{entry.step}` has already written item {write.item}, with a different request. "
                "Keep its reply, or send the new request as well.",
                [KEEP, SEND],
                summary="the request changed after a write",
            )
            return self._claim_first_entry(same_item) if choice == KEEP else None
        if entry := self._peek_unclaimed_entry(
            self._find_entries_in_scope(step, candidates.inherited, None)
        ):
            require_answer(
                "items-changed",
                step.address,
                f"The input items have changed since `{entry.step}` wrote item {entry.item}, and "
                "no request so far equals that write. Sending the new items could repeat it. "
                "To avoid that, undo the edit that changed the items.",
                [SEND],
                summary="the items changed after a write",
            )
        return None

    def _find_entries_in_scope(
        self, step: StepState, index: _ScopedIndex, digest: str | None
    ) -> deque[Effect] | None:
        """Return the unmatched ledger entries that `index` holds for `digest`, or None.

        The blocks that enclose `step` are searched from the innermost outwards.
        """
        for scope in (*reversed(addresses.list_ancestors(step.effect_scope)), ""):
            if self._peek_unclaimed_entry(entries := index.get((scope, digest))):
                return entries
        return None

    def _peek_unclaimed_entry(self, entries: deque[Effect] | None) -> Effect | None:
        while entries and entries[0].id not in self._unclaimed:
            entries.popleft()
        return entries[0] if entries else None

    def _claim_first_entry(self, entries: deque[Effect] | None) -> Effect | None:
        entry = self._peek_unclaimed_entry(entries)
        return entry and self._unclaimed.pop(entry.id)

    async def _get_candidates(self, step: StepState) -> _Candidates:
        path = addresses.strip_iterations(step.address)
        if (cached := self._candidates_by_path.get(path)) is not None:
            return cached
        candidates = _Candidates()
        for entry in list(self._unclaimed.values()):
            if (relation := self._classify_entry(entry, path)) is _Relation.ACCOUNTED:
                continue
            request = await self._step_index.payloads.load_payload(entry.request, decode_json)
            if _is_node_storage(request) and _get_node_path(entry) != path:
                continue
            digest = entry.request_fingerprint or compute_fingerprint(request)
            if relation is _Relation.CONTESTED:
                candidates.contested_by_request[digest].append(entry)
                continue
            for scope in ("", *addresses.list_ancestors(entry.place)):
                candidates.orphans_by_request[scope, digest].append(entry)
            if relation is _Relation.INHERITED:
                scope = "" if entry.id in self._dropped_ids else _find_iteration_scope(entry, path)
                for item_digest in (None, _get_item_digest(entry.key)):
                    candidates.inherited[scope, item_digest].append(entry)
        self._candidates_by_path[path] = candidates
        return candidates

    def _classify_entry(self, entry: Effect, path: str) -> _Relation:
        """Classify whether the draft's node at `path` may adopt the ledger `entry`."""
        diff, owner_path = self.revisions.get_diff(entry), _get_node_path(entry)
        is_dropped = entry.id in self._dropped_ids
        is_new_node = diff.is_changed(path)
        is_owner_changed = diff.is_changed(owner_path)
        is_owner_removed = diff.is_removed(owner_path) or (
            entry.by_rerun and owner_path not in diff.draft.signatures
        )
        if not (is_dropped or is_new_node or is_owner_removed):
            return _Relation.ACCOUNTED
        reused_path = None if is_dropped else self._find_reused_path(entry)
        if reused_path and path.startswith(f"{reused_path}/"):
            return _Relation.ACCOUNTED  # this node's own write, in a finished iteration
        owner, node = diff.recorded.signatures.get(owner_path), diff.draft.signatures.get(path)
        if diff.has_moved_away(owner_path):
            if owner == node and is_new_node:
                return _Relation.INHERITED
            return _Relation.CONTESTED if is_new_node else _Relation.ACCOUNTED
        if is_dropped or is_owner_removed:
            may_be_successor = (
                is_new_node
                and (is_owner_changed or is_owner_removed)
                and node not in diff.removed_writers.values()
                and (owner is None or (node is not None and owner.type == node.type))
            )
            is_inherited = may_be_successor or (path == owner_path and not is_owner_removed)
            return _Relation.INHERITED if is_inherited else _Relation.ORPHAN
        if path == owner_path or (reused_path and not is_owner_changed):
            return _Relation.ACCOUNTED
        return _Relation.CONTESTED

    def _find_reused_path(self, entry: Effect) -> str | None:
        """Return the node path of the outermost finished step that contains `entry`."""
        for address in (*addresses.list_ancestors(entry.step), entry.step):
            step = self._step_index.by_address.get(address)
            if step and step.finished:
                is_same = f"{entry.place}/".startswith(
                    f"{self._step_index.get_effect_scope(address)}/"
                )
                return addresses.strip_iterations(address) if is_same else None
        return None

    async def _transfer_entries(
        self,
        step: StepState,
        matches: Sequence[tuple[WriteRequest, Effect]],
        displaced: Sequence[Effect],
    ) -> None:
        transfers = []
        for write, entry in matches:
            target = replace(entry, place=step.effect_scope, key=write.key, step=step.address)
            if target != entry and entry.id not in self._policy.replacing:
                transfers.append(replace(target, item=write.item))
                if (owner_path := _get_node_path(entry)) != _get_node_path(target):
                    step.add_note(f"Adopted writes that `{owner_path}` had already sent.")
        if transfers or displaced:
            await self._policy.recorder.commit(TransferEffects(transfers, displaced))


def select_dropped_items(entries: Iterable[Effect], item_keys: Container[str]) -> list[Effect]:
    """Return those of a step's ledger `entries` whose input item is not in `item_keys`."""
    return [entry for entry in entries if entry.key.rpartition(".")[0] not in item_keys]


def _get_node_path(entry: Effect) -> str:
    return addresses.strip_iterations(entry.step)


def _find_iteration_scope(entry: Effect, path: str) -> str:
    """Return the scope of the innermost iteration of `entry` whose loop also contains `path`.

    That iteration runs again on the same items, so only a write inside it can repeat `entry`.
    """
    scope = ""
    effect_scopes = addresses.list_ancestors(entry.place)
    for address, effect_scope in zip(
        addresses.list_ancestors(entry.step), effect_scopes, strict=False
    ):
        is_iteration = address.rpartition("/")[2].isdecimal()
        if is_iteration and path.startswith(f"{addresses.strip_iterations(address)}/"):
            scope = effect_scope
    return scope


def _get_item_digest(key: str) -> str:
    return key.partition(".")[0]


def _is_node_storage(request: Json) -> bool:
    """Return whether `request` writes module storage, which is valid only for its own node id."""
    return isinstance(request, dict) and "storage" in request
