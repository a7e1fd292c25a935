"""Replays one run against a draft, and derives the verdict."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from dejarun.common import addresses
from dejarun.common.errors import Failure
from dejarun.engine.services import Services
from dejarun.engine.state import Frame
from dejarun.engine.step_index import StepIndex
from dejarun.records.entries import RunInfo, RunStatus
from dejarun.records.usage import sum_usage
from dejarun.replay.answers import sort_answers
from dejarun.replay.draft import Draft
from dejarun.replay.outputs import collect_final_outputs
from dejarun.replay.result import ReplayedStep, ReplayResult, ReplayVerdict
from dejarun.replay.reuse import ReuseTracker
from dejarun.replay.runner import ReplayRunner, ReplayStopped
from dejarun.replay.source import ReplaySource
from dejarun.replay.state import ReplayState
from dejarun.replay.step import ReplayedRequest
from dejarun.replay.writes import compare_writes
from dejarun.runs.swallowed_errors import list_swallowed_errors
from dejarun.workflow.model import Node

# Canceling a script costs its worker, so a step that is running at the deadline gets this long.
_GRACE_SECONDS = 0.5
_LOCAL_ERROR_KINDS = frozenset(
    {"bad-config", "bad-input", "bad-request", "code", "coercion", "expression", "missing-path"}
)


async def replay_source(
    services: Services,
    draft: Draft,
    source: ReplaySource,
    *,
    live_nodes: Collection[Node] = (),
    budget_seconds: float | None = None,
    stop_after: str | None = None,
    is_estimate: bool = False,
) -> ReplayResult:
    """Execute `draft` from the trigger input of `source`. Only `live_nodes` reach the outside.

    The replay ends early after `budget_seconds`, or after the step at the address `stop_after`.
    """
    replay = ReplayState(source, StepIndex(source.create_payload_buffer()), is_estimate=is_estimate)
    reuse = ReuseTracker(replay, draft, source.record) if source.record else None
    if reuse:
        await reuse.load_revisions()
    runner = ReplayRunner(
        services,
        _map_run_to_draft(source.run, draft, reuse),
        draft,
        replay,
        reuse,
        live_nodes=live_nodes,
        deadline=None if budget_seconds is None else time.monotonic() + budget_seconds,
        stop_after=stop_after,
    )
    variables = source.create_variables(draft.main.variables, replay.step_index.payloads)
    is_complete = False
    try:
        with suppress(ReplayStopped, TimeoutError):
            timeout = None if budget_seconds is None else budget_seconds + _GRACE_SECONDS
            async with asyncio.timeout(timeout):
                await runner.run_from_trigger(
                    Frame(draft.main, variables), await source.load_input()
                )
            is_complete = True
    finally:
        runner.close()
        if live_nodes:
            await runner.run_context.handles.close()
    return await _build_result(runner, replay, is_complete)


def _map_run_to_draft(run: RunInfo, draft: Draft, reuse: ReuseTracker | None) -> RunInfo:
    """Return `run` with the ids that its trigger and its `until` node have in `draft`."""
    main = draft.main
    trigger = main.by_id.get(run.trigger)
    if trigger and trigger.is_trigger and run.until is None:
        return run
    nodes = {
        reuse.get_recorded_id(main, id) if reuse else id: node for id, node in main.by_id.items()
    }
    trigger, until = nodes.get(run.trigger), nodes.get(run.until or "")
    if not (trigger and trigger.is_trigger):
        trigger = main.get_trigger()
    return replace(run, trigger=trigger.id, until=until.id if until else None)


async def _build_result(
    runner: ReplayRunner, replay: ReplayState, is_complete: bool
) -> ReplayResult:
    source = replay.source
    result = ReplayResult(
        source.run.id,
        "same",
        recorded_error=source.error,
        is_complete=is_complete,
        steps=runner.steps,
    )
    requests: list[ReplayedRequest] = []
    for step in runner.steps.values():
        if not step.is_reused:
            result.executed_count += 1
            result.failures += step.failures
            requests += step.requests
            result.usage = sum_usage([result.usage, step.step.usage])
            if step.is_unverified:
                result.unverified.append(step.address)
    result.answers = sort_answers(replay.answers, runner.steps)
    result.live_read_count = sum(request.is_live for request in requests)
    result.unsent_reads = [
        request
        for request in requests
        if not (request.is_write or request.is_live or request.exchange)
    ]
    reused_steps = runner.replay_policy.reused_steps
    record = source.record
    if (
        record is None
        or any(request.is_write for request in requests)
        or (
            is_complete
            and any(
                step.effects in ("writes", "undeclared") and step.address not in reused_steps
                for step in record.steps
            )
        )
    ):
        writes = await compare_writes(
            requests,
            await source.list_exchanges(),
            replay.step_index.payloads,
            reused_steps,
            replay.uncertain_addresses,
        )
        result.writes = [write for write in writes if is_complete or write.change != "removed"]
    result.has_output_changed = runner.has_response_changed
    if is_complete and not replay.partial_steps:
        recorded_outputs = await source.list_final_outputs()
        top_level_steps = [
            execution.step for execution in runner.steps.values() if not execution.frame.prefix
        ]
        outputs = await collect_final_outputs(replay.step_index, top_level_steps)
        result.has_output_changed |= recorded_outputs not in (None, outputs)
    result.verdict = _select_verdict(result, replay)
    return result


def _select_verdict(result: ReplayResult, replay: ReplayState) -> ReplayVerdict:
    run = replay.source.run
    has_failed = run.status is RunStatus.FAILED
    if result.failures:
        return "still-failing" if has_failed else "broken"
    if not result.is_complete:
        return "unverified"
    if has_failed:
        is_fixed = run.error is None or _is_failure_fixed(result, replay, run.error)
        return "fixed" if is_fixed else "unverified"
    if run.status is RunStatus.COMPLETED:
        has_changed = bool(result.writes or result.unsent_reads or result.has_output_changed)
    else:  # what the draft does after the end of the record is no difference
        has_changed = any(write.change != "added" for write in result.writes) or any(
            step.is_changed and step.recorded and step.recorded.finished
            for step in result.steps.values()
        )
    if has_changed:
        return "changed"
    return "unverified" if result.unverified else "same"


def _is_swallowed_cause_fixed(replay: ReplayState, step: ReplayedStep, failure: Failure) -> bool:
    """Return whether the failed item lost a swallowed error, and now makes another request.

    Without `expressions: n8n`, the run would have failed at that error, before the request.
    """
    record = replay.source.record
    requests = [request for request in step.requests if failure.item in (None, request.item)]
    if record is None or not requests or any(request.exchange for request in requests):
        return False
    remaining = list_swallowed_errors(replay.step_index, step.step, failure.item)
    return len(remaining) < len(record.list_swallowed_errors())


def _is_failure_fixed(result: ReplayResult, replay: ReplayState, failure: Failure) -> bool:
    """Return whether the replay shows that the recorded `failure` would not recur."""
    if addresses.EXTRA_RUNS in failure.step.split("/"):
        return False  # no step of a replay corresponds to it
    by_recorded_address = {
        step.recorded.address if step.recorded else step.address: step
        for step in result.steps.values()
    }
    if (step := by_recorded_address.get(failure.step)) is None:
        # The step is gone, unless it is inside a block that the replay could not enter.
        return replay.uncertain_addresses.isdisjoint(addresses.list_ancestors(failure.step))
    if not step.is_unverified:
        return True
    if step.has_partial_input or not step.resolved_config:
        return False
    if _is_swallowed_cause_fixed(replay, step, failure):
        return True
    # The step's own request was not sent. That is a pass only if the run failed before it.
    has_resolved_config = step.recorded is None or step.recorded.config is not None
    return bool(step.requests) and (not has_resolved_config or failure.kind in _LOCAL_ERROR_KINDS)
