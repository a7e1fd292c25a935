"""The variables of one workflow in one run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dejarun.common.items import Json, encode_json
from dejarun.engine.deltas import DELTA_PREFIX, DeltaEncoder, load_value
from dejarun.records.entries import PayloadRef, SegmentStarted, Step, pack_value, unpack_refs
from dejarun.storage.payloads import PayloadBuffer, compute_ref


class Append(NamedTuple):
    """The result of an expression that appends to a list variable (`engine/appends.py`)."""

    base: list[Json] | None
    """The list that `result` starts with, or None if that is not known."""
    result: list[Json]


class Variables:
    """A run's `$vars`: the workflow's defaults, overridden by passed or assigned values.

    Only the overrides are recorded, so a variable that still has its default follows the draft.
    """

    def __init__(self, defaults: Mapping[str, Json], payloads: PayloadBuffer) -> None:
        self._payloads = payloads
        self._values = dict(defaults)
        self._refs: dict[str, PayloadRef] = {}
        self._unloaded: set[str] = set()
        self._overridden_at: dict[str, int] = {}
        self._assigned_by: dict[str, int] = {}
        """For each variable, the highest id of a step that assigned it."""
        self._encoders: defaultdict[str, DeltaEncoder] = defaultdict(lambda: DeltaEncoder(payloads))
        self._encoded: dict[str, tuple[Json, bytes]] = {}
        """For each variable, the last assigned value and its JSON."""
        self.appends: dict[str, Append] = {}
        """For each variable, the last evaluated append."""
        self.snapshot: PayloadRef = b""

    async def load_values(self) -> Mapping[str, Json]:
        for name in list(self._unloaded):
            self._values[name] = await load_value(self._payloads, self._refs[name])
            self._unloaded.discard(name)
        return self._values

    @property
    def loaded_values(self) -> Mapping[str, Json]:
        """The variable values in memory, possibly stale until `load_values` or an evaluation."""
        return self._values

    def assign_values(self, values: Mapping[str, Json], step_id: int | None = None) -> None:
        """Assign `values`. With `step_id`, variables overridden after that step are skipped."""
        if step_id is not None:
            values = {name: values[name] for name in self._register_assignments(values, step_id)}
        self._update_refs(
            {
                name: self._encoders[name].store_version(self._encode_value(name, value))
                for name, value in values.items()
            }
        )
        self._values.update(values)
        self._unloaded -= values.keys()

    def _encode_value(self, name: str, value: Json) -> bytes:
        """Return `value` as JSON. After an append, only the new elements are encoded."""
        previous, data = self._encoded.get(name, ([], b""))
        append = self.appends.get(name)
        if not (append and append.base and append.base is previous and append.result is value):
            data = encode_json(value)
        elif added := value[len(append.base) :]:
            data = b",".join([memoryview(data)[:-1], encode_json(added)[1:]])
        self._encoded[name] = value, data
        return data

    def override_values(self, refs: Mapping[str, PayloadRef], first_step: int = 0) -> None:
        """Set variables from outside the workflow, such as by `--var`, to the payloads `refs`.

        They take precedence over the assignments of steps with an id below `first_step`.
        """
        self._update_refs(refs)
        self._overridden_at.update(dict.fromkeys(refs, first_step))

    async def restore_snapshot(self, snapshot: PayloadRef) -> None:
        if snapshot:
            self._update_refs(await self._load_snapshot(snapshot))

    async def load_changes(self, before: PayloadRef, after: PayloadRef) -> dict[str, PayloadRef]:
        """Return the values of the snapshot `after` that differ from the snapshot `before`."""
        old, new = await self._load_snapshot(before), await self._load_snapshot(after)
        return {name: ref for name, ref in new.items() if ref != old.get(name)}

    def replay_changes(self, changes: Mapping[str, PayloadRef], step_id: int) -> None:
        """Repeat the assignments that the reused step `step_id` made."""
        names = self._register_assignments(changes, step_id)
        self._update_refs({name: changes[name] for name in names})

    def has_newer_assignment(self, names: Iterable[str], step_id: int) -> bool:
        """Return whether a step later than `step_id` has assigned one of the variables `names`.

        Variables that were overridden from outside after `step_id` are ignored.
        """
        return any(
            self._overridden_at.get(name, 0) <= step_id < self._assigned_by.get(name, 0)
            for name in names
        )

    def _register_assignments(self, names: Iterable[str], step_id: int) -> list[str]:
        """Record that `step_id` assigns `names`, and return those not overridden after it."""
        names = [name for name in names if step_id >= self._overridden_at.get(name, 0)]
        for name in names:
            self._assigned_by[name] = max(step_id, self._assigned_by.get(name, 0))
        return names

    async def replay_debugger_assignments(
        self, step: Step, segments: Sequence[SegmentStarted]
    ) -> None:
        """Repeat the variable assignments that a debugger made before `step`, in `segments`.

        An assignment is skipped if the step later ran without it.
        """
        snapshot_refs = await self._load_snapshot(step.variables)
        self._update_refs(
            {
                name: ref
                for segment in segments
                for name, ref in segment.variables.items()
                if segment.first_step > self._overridden_at.get(name, 0)
                and (
                    step.id < segment.first_step
                    or await self._is_equal(snapshot_refs.get(name), ref)
                )
            }
        )

    async def _is_equal(self, ref: PayloadRef | None, whole_ref: PayloadRef) -> bool:
        """Whether `ref`, which may name a delta, has the same value as `whole_ref`."""
        if ref is None or not ref.startswith(DELTA_PREFIX):
            return ref == whole_ref
        return compute_ref(encode_json(await load_value(self._payloads, ref))) == whole_ref

    async def _load_snapshot(self, snapshot: PayloadRef) -> dict[str, PayloadRef]:
        return await self._payloads.load_payload(snapshot, unpack_refs) if snapshot else {}

    def _update_refs(self, refs: Mapping[str, PayloadRef]) -> None:
        if refs:
            self._refs.update(refs)
            self._unloaded.update(refs)
            self.snapshot = self._payloads.put_payload(pack_value(self._refs))
