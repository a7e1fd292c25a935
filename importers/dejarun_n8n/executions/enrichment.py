"""Adds to each step what n8n does not record: its config, swallowed errors, reads and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from dejarun.common.errors import Failure
from dejarun.common.items import compute_fingerprint
from dejarun.nodes.base import ControlNode
from dejarun.nodes.results import Effects
from dejarun.records.effects import Effect, EffectState
from dejarun.records.entries import Step, StepMessages, pack_value
from dejarun.records.reads import ReadBatch, ReadError, RecordedRead
from dejarun_n8n.executions.evaluation import Evaluation, Evaluator, Request
from dejarun_n8n.executions.failures import N8N_ERROR_KIND, get_http_status
from dejarun_n8n.executions.journal import Journal
from dejarun_n8n.executions.responses import ResponseFinder
from dejarun_n8n.executions.steps import ImportedStep


async def enrich_steps(
    journal: Journal, evaluator: Evaluator, steps: Sequence[ImportedStep]
) -> None:
    """Evaluate `steps`. Those nearest to the end come first, since the time is limited."""
    for step_id, frame, node, runs in reversed(steps):
        step = journal.step_index.by_id[step_id]
        needs_config = node.effects is not Effects.PURE or isinstance(node.node_type, ControlNode)
        has_code = node.compiled_config.expressions or (
            step.error and node.compiled_config.all_expressions
        )
        if (needs_config or has_code) and not node.disabled:
            finder = ResponseFinder(journal, step, runs)
            evaluation = await evaluator.evaluate_step(frame, node, step, finder.find_response)
            record_evaluation(journal, step, evaluation)


def record_evaluation(journal: Journal, step: Step, evaluation: Evaluation) -> None:
    context = evaluation.context
    fields: dict[str, Any] = {"effects": context.effects}
    if context.resolved is not None and (
        context.effects is not Effects.PURE or isinstance(context.node.node_type, ControlNode)
    ):
        fields["config"] = journal.put_json(context.resolved)
    if (derived := context.messages) and derived.swallowed_errors:
        fields["messages"] = replace(
            step.messages or StepMessages(),
            warnings=derived.warnings,
            swallowed_errors=derived.swallowed_errors,
        )
    if step.error and evaluation.error and step.error.kind == N8N_ERROR_KIND:
        # The same failure in dejarun has a position and a kind.
        item = evaluation.error.item if step.error.item is None else step.error.item
        fields["error"] = replace(evaluation.error, message=step.error.message, item=item)
    step = journal.update_step(step, **fields)
    failures = {f.item: f for f in (step.messages.failed_items if step.messages else ())}
    failures |= {step.error.item: step.error} if step.error else {}
    reads = []
    for request in evaluation.requests:
        failure = failures.get(request.item)
        if failures and len(evaluation.requests) == 1 and (step.error or None in failures):
            failure = step.error or failures[None]
        if request.write_key is not None:
            journal.effects.append(_build_effect(journal, step, evaluation, request, failure))
        elif request.response is not None or failure:
            reads.append(_build_read(journal, step, evaluation, request, failure))
    if reads:
        batch = pack_value(ReadBatch(None, reads, {}))
        journal.update_step(step, reads=journal.payloads.put_payload(batch))


def _build_read(
    journal: Journal, step: Step, evaluation: Evaluation, request: Request, failure: Failure | None
) -> RecordedRead:
    key = evaluation.context.get_item_key(request.item)
    read = RecordedRead(step.id, request.item, key, journal.put_json(request.request), None)
    # The recorded output of an opaque node includes the items that failed.
    if failure and (request.response is None or step.effects != Effects.UNDECLARED):
        details = failure.details
        error = ReadError(failure.message, failure.kind, failure.summary, (), details, False, None)
        return replace(read, error=error)
    return replace(read, response=journal.put_json(request.response))


def _build_effect(
    journal: Journal, step: Step, evaluation: Evaluation, request: Request, failure: Failure | None
) -> Effect:
    """Return the ledger entry of a write.

    n8n records nothing about the other items of a failed node, so their writes are in doubt.
    """
    state, reply = EffectState.DONE, None
    if failure or not step.finished:
        status = get_http_status(failure) if failure else None
        state = EffectState.REFUSED if status and status < 500 else EffectState.IN_DOUBT
    elif request.response is not None:
        reply = journal.put_json(request.response)
    assert request.write_key is not None
    return Effect(
        id=0,
        run=journal.run_id,
        place=evaluation.context.effect_scope,
        key=request.write_key,
        step=step.address,
        item=request.item,
        state=state,
        request=journal.put_json(request.request),
        reply=reply,
        confirmed_by=None,
        by_rerun=False,
        clock=step.clock,
        seed=step.seed,
        at=step.started / 1e6,
        owner="",
        request_fingerprint=compute_fingerprint(request.request),
        attempt=1,
        segment_number=1,
    )
