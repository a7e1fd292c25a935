"""Checkpoints, which let a resumed loop skip its leading finished iterations without reading them.

A checkpoint is a linked list of payloads whose head is in the `state` of the unfinished loop step.
It is derived from the journal, so a loop without a valid checkpoint reads each iteration instead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from dejarun.common.items import Item, compute_fingerprint, encode_json
from dejarun.engine.state import StepState
from dejarun.nodes.context import LoopPlan
from dejarun.nodes.results import Parents
from dejarun.records.entries import PayloadRef, PortRef, Step, pack_value

if TYPE_CHECKING:
    from dejarun.engine.runner import Runner

_SAVE_INTERVAL = 2048
"""A running loop saves after this many iterations, so a killed process also leaves a checkpoint."""
_MIN_ITERATIONS = 32
"""A loop that stops saves only if this many iterations are not in its checkpoint yet."""
_MAX_DIGEST_SEARCHES = 16


class CollectedOutput(Struct, array_like=True):
    """The main output of consecutive iterations."""

    items: list[Item] = []
    parents: list[Parents] = []
    ends: list[PortRef] = []

    def extend(
        self, items: Sequence[Item], parents: Sequence[Parents], ends: Sequence[PortRef]
    ) -> None:
        self.items += items
        self.parents += parents
        self.ends += ends


class _DigestCounter(Counter[str]):
    """Counts occurrences of item digests, including the space-separated digests in `texts`.

    The first lookups search the texts, because counting every digest delays the first iteration.
    """

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []

    def __missing__(self, digest: str) -> int:
        if self.texts and len(self) >= _MAX_DIGEST_SEARCHES:
            restored = Counter(" ".join(self.texts).split())
            self.texts = []
            dict.update(self, {**restored, **self})
            return self[digest]
        return sum(text.count(digest) for text in self.texts)


class _Link(Struct, array_like=True):
    """One payload in the linked list that forms a loop checkpoint.

    `digests` and `output` cover the iterations since the `previous` link. The other fields cover
    all iterations so far.
    """

    previous: PayloadRef | None
    input_digest: str
    iteration_count: int
    digests: str
    output: PayloadRef
    variables_before: PayloadRef
    variables_after: PayloadRef
    max_step_id: int


_unpack_link = msgspec.msgpack.Decoder(_Link).decode
_decode_output = msgspec.json.Decoder(CollectedOutput).decode


class LoopCheckpoint:
    """Restores and extends the checkpoint of one execution of a loop step."""

    def __init__(self, runner: Runner, step: StepState, plan: LoopPlan) -> None:
        self.restored_count = 0
        """The number of leading iterations that the loop must skip."""
        self.restored_digests = _DigestCounter()
        """How often each item digest occurs in those iterations."""
        self._runner = runner
        self._step = step
        self._plan = plan
        self._payloads = runner.step_index.payloads
        # A `retry` around the loop, or a debugger, can enter it twice in one segment.
        self._is_enabled = not (step.frame.is_retryable or runner.options.debugger)
        self._head: PayloadRef | None = None
        self._input_digest: str | None = None
        self._restored_outputs: list[PayloadRef] = []
        self._iteration_count = self._max_step_id = 0
        self._variables_before = self._variables_after = step.frame.variables.snapshot
        self._digests: list[str] = []
        self._output = CollectedOutput()

    async def restore_iterations(self) -> None:
        """Restore the loop's progress and variables from an earlier checkpoint, if it is valid."""
        step = self._step
        if not (self._is_enabled and (head := step.previous_state.get("checkpoint"))):
            return
        link = await self._payloads.load_payload(bytes.fromhex(head), _unpack_link)
        has_assignments = link.variables_before != link.variables_after
        if (
            link.input_digest != self._get_input_digest()
            or (has_assignments and link.variables_before != self._variables_before)
            or link.iteration_count
            > self._runner.step_index.count_reusable_iterations(step.address)
        ):
            return
        self.restored_count = self._iteration_count = link.iteration_count
        self._max_step_id = link.max_step_id
        if has_assignments:
            variables = step.frame.variables
            changes = await variables.load_changes(link.variables_before, link.variables_after)
            variables.replay_changes(changes, link.max_step_id)
            self._variables_after = variables.snapshot
        self._set_head(bytes.fromhex(head))
        while True:
            self.restored_digests.texts.append(link.digests)
            self._restored_outputs.append(link.output)
            if link.previous is None:
                return
            link = await self._payloads.load_payload(link.previous, _unpack_link)

    async def load_restored_output(self) -> CollectedOutput:
        """Return the output of the skipped iterations. It is empty with `collect: last`."""
        output = CollectedOutput()
        for ref in reversed(self._restored_outputs):
            part = await self._payloads.load_payload(ref, _decode_output)
            output.extend(part.items, part.parents, part.ends)
        return output

    def add_iteration(
        self, number: int, record: Step, items: Sequence[Item], parents: Sequence[Parents]
    ) -> None:
        """Add a finished iteration, unless an iteration before `number` is missing."""
        if not self._is_enabled or number != self._iteration_count:
            return
        self._iteration_count += 1
        self._max_step_id = max(self._max_step_id, record.id)
        self._variables_after = self._step.frame.variables.snapshot
        self._digests.append(record.digest or "")
        if not self._plan.only_last:
            self._output.extend(items, parents, record.ends or ())
        if len(self._digests) >= _SAVE_INTERVAL:
            self.save_iterations()

    def save_iterations(self) -> None:
        """Append the added iterations to the checkpoint, if there are at least _MIN_ITERATIONS."""
        if len(self._digests) < _MIN_ITERATIONS:
            return
        link = _Link(
            self._head,
            self._get_input_digest(),
            self._iteration_count,
            " ".join(self._digests),
            self._payloads.put_payload(encode_json(self._output)),
            self._variables_before,
            self._variables_after,
            self._max_step_id,
        )
        self._digests, self._output = [], CollectedOutput()
        self._set_head(self._payloads.put_payload(pack_value(link)))

    def _set_head(self, head: PayloadRef) -> None:
        self._head = head
        self._runner.save_step_state(self._step, {"checkpoint": head.hex()})

    def _get_input_digest(self) -> str:
        """Return a digest of the loop's items, and of the settings that shape its iterations."""
        if self._input_digest is None:
            step, plan, steps = self._step, self._plan, self._runner.step_index.by_id
            ports = [steps[id].outputs.get(port) for id, port in step.inputs]
            refs = [port.payload for port in ports if port and port.count]
            # A payload reference is a content hash, which avoids hashing the items again.
            content = refs if step.has_own_input and all(refs) else step.items
            self._input_digest = compute_fingerprint(
                [plan.sizes or plan.batch, plan.times, plan.condition, plan.only_last, content]
            )
        return self._input_digest
