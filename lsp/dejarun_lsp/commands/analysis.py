"""Commands that analyze recorded runs: bulk re-runs and tracing. None sends a request."""

from collections.abc import Iterator

from lsprotocol import types

from dejarun import Json, NoRecord, UsageError, format_count
from dejarun.analysis import (
    Provenance,
    RerunSummary,
    Trace,
    find_traced_input_indexes,
    list_traceable_references,
    rerun_many,
    trace_provenance,
)
from dejarun_lsp import notifications
from dejarun_lsp.client.editor_client import Pane
from dejarun_lsp.commands.context import CommandContext
from dejarun_lsp.formatting import format_value_preview
from dejarun_lsp.run_view import results

_RECENT_RUN_COUNT = 20
_PREVIEW_WIDTH = 200


async def rerun_all(context: CommandContext) -> Json:
    return await _run_bulk_rerun(context, None)


async def rerun_runs(context: CommandContext) -> Json:
    return await _run_bulk_rerun(context, _RECENT_RUN_COUNT)


async def trace_value(context: CommandContext) -> Json:
    """Trace the origin of the path under the cursor, such as `$json.topic.name`."""
    node, offset = context.node, context.offset
    references = [
        reference
        for start, end, reference in list_traceable_references(node)
        if start <= offset <= end
    ]
    if not references:
        raise UsageError("Put the cursor on a path such as `$json.name` or `$vars.site` first.")
    if (target := context.run_selection.find_target(context.snapshot.workflow, node)) is None:
        raise NoRecord(
            f"Run {context.run_selection.record.info.short_id} did not get as far as `{node.id}`."
        )
    item = context.run_selection.get_selected_item_index(target.address)
    provenance = await trace_provenance(context.project, target, references[-1], item)
    if provenance.trace:
        text = "\n".join([provenance.conclusion, "", *_format_trace(provenance.trace), ""])
        context.client.show_panes(
            provenance.conclusion, Pane(f"{target.address} (trace).txt", text)
        )
    context.session.spawn_task(_offer_jump_to_origin(context, provenance))
    return {"conclusion": provenance.conclusion, "step": provenance.step}


async def _offer_jump_to_origin(context: CommandContext, provenance: Provenance) -> None:
    conclusion, step = provenance.conclusion, provenance.step
    record = context.run_selection.record
    if (
        await context.client.show_message_request(conclusion, *[f"Go to {step}"] * bool(step))
        and step
    ):
        items = find_traced_input_indexes(record, provenance.trace) if provenance.trace else {}
        await notifications.reveal_step(context.session, record, record.find_step_at(step), items)


def _format_trace(trace: Trace) -> Iterator[str]:
    width, changed_at = max(len(entry.step) for entry in trace.entries), trace.changed_at
    for entry in trace.entries:
        value = (
            format_value_preview(trace.get_value(entry), _PREVIEW_WIDTH)
            if trace.has_field(entry)
            else "(absent)"
        )
        note = f"  {entry.note}" if entry.note else ""
        yield f"{'*' if entry is changed_at else ' '} {entry.step:{width}}  {value}{note}"


async def _run_bulk_rerun(context: CommandContext, runs: int | None) -> Json:
    node = context.node
    with context.create_progress_task(f"Re-running every step of {node.id}") as progress_task:
        summary = await rerun_many(
            context.project,
            context.snapshot.draft.written,
            node.id,
            run=None if runs else context.run,
            runs=runs,
            on_progress=lambda progress: progress_task.report_progress(str(progress)),
        )
    scope = f"the last {format_count(runs, 'run')}" if runs else "all iterations"
    title = f"Re-run of {node.id} on {scope}: {summary.line}"
    context.client.show_message(
        title, types.MessageType.Info if summary.ok else types.MessageType.Warning
    )
    if context.client.has_run_view:
        view_title = f"Re-run of {node.id} on {scope}"
        context.client.show_result(
            context.document.uri, results.serialize_bulk_rerun(view_title, summary)
        )
    else:
        text = "\n".join([title, *_format_summary(summary), ""])
        context.client.show_panes(title, Pane(f"{node.id} (re-runs).txt", text))
    return summary.to_json()


def _format_summary(summary: RerunSummary) -> Iterator[str]:
    yield from summary.notes
    for group in summary.groups:
        yield ""
        yield f"{group.count:,} {group.verdict}: {group.title}"
        if group.error:
            yield f"    {group.error.message}"
        elif change := group.change:
            yield (
                f"    {format_value_preview(change.before, _PREVIEW_WIDTH)}"
                f" → {format_value_preview(change.after, _PREVIEW_WIDTH)}"
            )
        yield f"    {summary.format_command(group.example)}"
