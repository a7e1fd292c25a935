"""The JSON formats shared by `--json`, the language server and the HTTP API.

The results contain Items and other msgspec structs: write them with `dejarun.encode_json`, or
convert them to plain values with `msgspec.to_builtins`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from dejarun.common.errors import DejarunError, Failure, InvalidWorkflow, NeedsDecision, Problem
from dejarun.common.items import Json, format_path

if TYPE_CHECKING:
    from dejarun.engine.options import RunResult
    from dejarun.records.entries import RunInfo, Step
    from dejarun.reports import shapes
    from dejarun.rerun.diff import Change
    from dejarun.rerun.result import RerunResult
    from dejarun.runs.recorded import RecordedRun

__all__ = [
    "MAX_CHANGES",
    "serialize_changes",
    "serialize_error",
    "serialize_failure",
    "serialize_problems",
    "serialize_recorded_run",
    "serialize_recorded_step",
    "serialize_rerun_result",
    "serialize_reruns",
    "serialize_run_info",
    "serialize_run_result",
    "serialize_step_summary",
]

MAX_CHANGES = 200


def serialize_failure(error: Failure | None) -> shapes.FailureJson | None:
    if error is None:
        return None
    return {
        "step": error.step or None,
        "item": error.item,
        "message": error.message,
        "line": error.line,
        "column": error.column,
        "file": error.file,
        "kind": error.kind,
        "summary": error.summary,
        "details": error.details,
    }


def serialize_changes(changes: Sequence[Change]) -> list[shapes.ChangeJson]:
    return [
        {"path": format_path(path), "kind": kind, "before": before, "after": after}
        for path, kind, before, after in changes
    ]


def serialize_run_result(result: RunResult) -> shapes.RunResultJson:
    return {
        "run": result.run,
        "status": result.status,
        "output": result.output,
        "error": serialize_failure(result.error),
        "waiting": result.waiting,
        "warnings": result.warnings,
        "notes": result.notes,
    }


def serialize_run_info(run: RunInfo) -> shapes.RunInfoJson:
    return {
        "run": run.id,
        "workflow": run.workflow,
        "status": run.status,
        "file": run.file,
        "trigger": run.trigger,
        "origin": run.origin,
        "environment": run.environment,
        "failed_run": run.failed_run,
        "partial": run.until is not None,
        "attempt": run.attempt,
        "started": run.started,
        "ended": run.ended,
        "error": serialize_failure(run.error),
        "waiting": run.waiting,
        "steps_with_failed_items": run.steps_with_failed_items,
        "steps_with_warnings": run.steps_with_warnings,
    }


def serialize_step_summary(step: Step) -> shapes.StepSummaryJson:
    return {
        "step": step.address,
        "status": step.status,
        "node": step.node,
        "type": step.type,
        "attempt": step.attempt,
        "items": step.item_count,
        "started": step.started / 1e6,
        "seconds": step.seconds,
        "reason": step.reason,
    }


def serialize_recorded_run(
    record: RecordedRun, steps: Sequence[Step] | None = None
) -> shapes.RecordedRunJson:
    segments: list[shapes.SegmentJson] = [
        {
            "attempt": segment.attempt,
            "reason": segment.reason,
            "at": segment.at,
            "by": segment.by,
            "decision": segment.decision,
            "notes": segment.notes,
        }
        for segment in record.legs
    ]
    return {
        **serialize_run_info(record.info),
        "legs": segments,
        "usage": record.sum_usage(),
        "steps": [serialize_step_summary(s) for s in (record.steps if steps is None else steps)],
    }


async def serialize_recorded_step(
    record: RecordedRun, step: Step, config: Json
) -> shapes.RecordedStepJson:
    """Serialize `step` with its data. `config` is the result of `Project.resolved_config`."""
    from dejarun.records.entries import StepMessages

    messages = step.messages or StepMessages()
    return {
        "run": record.id,
        **serialize_step_summary(step),
        "input": await record.input(step),
        "outputs": await record.outputs(step),
        "error": serialize_failure(step.error),
        "effects": step.effects,
        "config": config,
        "variables": await record.variables(step),
        "state": step.state,
        "usage": record.sum_usage(step.address),
        "logs": messages.logs,
        "warnings": messages.warnings,
        "notes": messages.notes,
        "tries": messages.tries,
        "failed_items": messages.failed_items,
        "swallowed_errors": messages.swallowed_errors,
    }


def serialize_rerun_result(result: RerunResult) -> shapes.RerunResultJson:
    changes = list(islice(result.changes(), MAX_CHANGES + 1))
    return {
        "run": result.run,
        "step": result.step,
        "status": result.status,
        "verdict": result.verdict,
        "outputs": result.outputs,
        "error": serialize_failure(result.error),
        "notes": result.notes,
        "warnings": result.warnings,
        "logs": result.logs,
        "effects": result.effects,
        "executed": result.executed,
        "config": None if result.executed else result.config,
        "variables": result.variables,
        "changes": serialize_changes(changes[:MAX_CHANGES]),
        "more_changes": len(changes) > MAX_CHANGES,
        "confirmation": result.confirmation,
    }


def serialize_reruns(*results: RerunResult) -> shapes.RerunsJson:
    return {"scratch": True, "results": [serialize_rerun_result(result) for result in results]}


def serialize_problems(problems: Sequence[Problem]) -> shapes.ProblemsJson:
    return {"problems": list(problems)}


def serialize_error(error: DejarunError) -> shapes.CommandErrorJson:
    """Serialize the `error` of a rejected call, which changed nothing."""
    details: shapes.CommandErrorDetailsJson = {
        "step": None,
        "item": None,
        "message": error.message,
        "line": None,
    }
    report: shapes.CommandErrorJson = {
        "error": details,
        "hint": error.hint,
        "next_command": error.next_command,
    }
    if isinstance(error, InvalidWorkflow):
        details["line"] = error.problems[0].line if error.problems else None
        report["problems"] = list(error.problems)
    elif isinstance(error, NeedsDecision):
        details.update({"step": error.steps[0], "kind": error.kind, "steps": error.steps})
        report.update({"questions": error.questions, "token": error.token})
    return report
