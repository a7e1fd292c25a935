"""Serializes re-runs and replays for the run view: a verdict, then groups of examples."""

from collections.abc import Callable

from dejarun import Project, RerunResult, format_count
from dejarun.analysis import RerunSummary
from dejarun.inspection import FieldChange, summarize_rerun
from dejarun.replay import ReplayReport
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.formatting import format_value_preview
from dejarun_lsp.run_view.rows import PREVIEW_WIDTH

_MAX_TEXT_LENGTH = 2000
_MAX_NOTE_COUNT = 100


async def serialize_rerun(project: Project, result: RerunResult) -> Json:
    changes = await summarize_rerun(project, result)
    notes = [
        *changes.notes,
        *result.notes,
        *(f"Warning: {warning}" for warning in result.warnings),
        *(f"Log: {line}" for line in result.logs),
    ]
    groups = [
        {"summary": change.summary, "examples": _serialize_examples(result, change)}
        for change in changes.fields
    ]
    if error := result.error:
        link = _build_input_link(result.run, result.step, error.item)
        label = result.step if error.item is None else f"item {error.item}"
        summary = error.message[:_MAX_TEXT_LENGTH]
        groups.insert(0, {"summary": summary, "examples": [{"label": label, "link": link}]})
    return {
        **build_result(f"Re-run of {result.step}", result.verdict, result.ok, groups, notes),
        "run": result.run,
        "step": result.step,
        "ports": [
            {"name": name, "itemCount": len(items)} for name, items in result.outputs.items()
        ],
    }


def serialize_bulk_rerun(title: str, summary: RerunSummary) -> Json:
    groups = []
    for group in summary.groups:
        step_ref = group.example
        link = _build_input_link(step_ref.run, step_ref.step)
        example: Json = {"label": f"{step_ref.step} in {step_ref.run[:8]}", "link": link}
        if group.error:
            example["message"] = group.error.message[:_MAX_TEXT_LENGTH]
        elif group.change:
            example |= format_change(group.change.kind, group.change.before, group.change.after)
        text = f"{group.count:,} {group.verdict}: {group.title}"
        groups.append({"summary": text, "examples": [example]})
    return build_result(title, summary.line, summary.ok, groups, summary.notes)


def serialize_replay(
    title: str, report: ReplayReport, to_recorded_address: Callable[[str], str]
) -> Json:
    """`report` has the draft's node ids, and a link needs the recorded ones."""
    groups = []
    for failures in report.failure_groups:
        failure = failures.example
        link = _build_input_link(failures.run, to_recorded_address(failure.step), failure.item)
        example: Json = {"label": failure.step, "link": link}
        example["message"] = failure.message[:_MAX_TEXT_LENGTH]
        summary = f"`{failures.node}`: {format_count(failures.count, 'failure')}"
        summary += f" at line {failure.line}" if failure.line else ""
        groups.append({"summary": summary, "examples": [example]})
    for requests in report.request_groups:
        link = _build_input_link(requests.run, to_recorded_address(requests.step))
        example = {"label": requests.step, "link": link}
        if change := requests.example:
            example |= format_change(change.kind, change.before, change.after)
        else:
            side = "before" if requests.change == "removed" else "after"
            example[side] = format_value_preview(requests.request, _MAX_TEXT_LENGTH)
        groups.append({"summary": f"`{requests.node}`: {requests.title}", "examples": [example]})
    notes = [
        f"`{node}`: {format_count(count, 'step')} unverified."
        for node, count in report.unverified_counts.items()
    ]
    if any(result.has_output_changed for result in report.runs):
        notes.insert(0, "The run's output differs.")
    counts = report.verdict_counts
    verdict = ", ".join(
        f"{count:,} {name}" if counts.total() > 1 else name for name, count in counts.items()
    )
    return build_result(title, verdict, report.ok, groups, [*notes, "Nothing was sent."])


def build_result(
    title: str, verdict: str, is_ok: bool, groups: list[Json], notes: list[str]
) -> Json:
    displayed_notes = [note[:_MAX_TEXT_LENGTH] for note in notes[:_MAX_NOTE_COUNT]]
    if len(notes) > _MAX_NOTE_COUNT:
        displayed_notes.append(f"… {len(notes) - _MAX_NOTE_COUNT:,} more")
    return {
        "title": title,
        "verdict": verdict,
        "isOk": is_ok,
        "groups": groups,
        "notes": displayed_notes,
        "ports": [],
    }


def format_change(kind: str, before: object, after: object) -> Json:
    return {
        "before": None if kind == "added" else format_value_preview(before, PREVIEW_WIDTH),
        "after": None if kind == "removed" else format_value_preview(after, PREVIEW_WIDTH),
    }


def _build_input_link(run: str | None, step: str, item: int | None = None) -> Json:
    return {"run": run, "step": step, "port": None, "path": [] if item is None else [item]}


def _serialize_examples(result: RerunResult, field_change: FieldChange) -> list[Json]:
    examples = []
    for (section, *path), kind, before, after in field_change.examples:
        link = _build_input_link(result.run, result.step)
        if section == "config" and not result.executed:
            link |= {"section": "config", "path": path}
        elif section == "variables":
            link["section"] = "variables"
        elif kind != "removed":
            link |= {"port": section, "path": path, "isRerun": True}
        else:
            link |= {"port": section if result.before.get(str(section)) else None, "path": path}
        label = result.step if section == "variables" else f"item {path[0]}"
        examples.append({"label": label, "link": link, **format_change(kind, before, after)})
    return examples
