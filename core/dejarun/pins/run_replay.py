"""Replays the pin of a whole run, and compares the result with the expected one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dejarun.common import addresses
from dejarun.common.items import compute_fingerprint
from dejarun.nodes.base import ControlNode
from dejarun.pins.format import (
    ExpectedRun,
    ExpectedWrite,
    RunPin,
    mask_pin_part,
)
from dejarun.replay import RecordingSource, Replayer, ReplayResult
from dejarun.rerun.diff import Change, iter_changes
from dejarun.storage.store import History
from dejarun.workflow.model import Workflow

if TYPE_CHECKING:
    from dejarun.engine.services import Services


async def replay_run_pin(
    services: Services, workflow: Workflow, pin: RunPin
) -> tuple[ReplayResult, ExpectedRun]:
    """Replay `workflow` on the pin's recording, and return the result as a pin stores it."""
    replayer = Replayer(services, workflow)
    result = await replayer.replay_run(RecordingSource(pin.recording, History(None).payloads))
    # Concurrent iterations complete in any order.
    steps = sorted(result.steps.values(), key=lambda step: addresses.list_iterations(step.address))
    actual = ExpectedRun(unverified_count=len(result.unverified))
    consumed = {port for step in steps for port in step.step.inputs}
    for step in steps:
        requests = sorted(step.requests, key=lambda request: request.item)
        actual.writes += [ExpectedWrite(r.step, r.request) for r in requests if r.is_write]
        if isinstance(step.node.node_type, ControlNode) and step.node.node_type.sends_response:
            actual.responses += await step.load_config() or []
        if not addresses.get_parent(step.address):
            for port, items in (await step.load_outputs()).items():
                actual.outputs += [] if (step.step.id, port) in consumed else items
    return result, mask_pin_part(services, actual)


def iter_run_changes(expected: ExpectedRun, actual: ExpectedRun) -> Iterator[Change]:
    """Yield the differences between the expected and the actual result of a run pin.

    Writes are matched by request, so renaming a node causes no difference.
    """
    missing = _subtract_writes(expected.writes, actual.writes)
    extra = _subtract_writes(actual.writes, expected.writes)
    for write in extra:
        if counterpart := next((other for other in missing if other.step == write.step), None):
            missing.remove(counterpart)
            yield from iter_changes(counterpart.request, write.request, ("writes", write.step))
        else:
            yield Change(("writes", write.step), "added", None, write.request)
    yield from (Change(("writes", write.step), "removed", write.request, None) for write in missing)
    for key in ("responses", "outputs", "unverified_count"):
        yield from iter_changes(getattr(expected, key), getattr(actual, key), (key,))


def _subtract_writes(
    writes: list[ExpectedWrite], others: list[ExpectedWrite]
) -> list[ExpectedWrite]:
    counts = Counter(compute_fingerprint(write.request) for write in others)
    remaining = []
    for write in writes:
        fingerprint = compute_fingerprint(write.request)
        counts[fingerprint] -= 1
        if counts[fingerprint] < 0:
            remaining.append(write)
    return remaining
