"""Re-running one node with the draft's config."""

from dataclasses import replace

from lsprotocol import types

from dejarun import Confirmation, Json, NoRecord, RerunResult, format_count, reports
from dejarun.inspection import summarize_rerun
from dejarun_lsp.client.editor_client import Pane
from dejarun_lsp.client.protocol import wait_for_command_response
from dejarun_lsp.commands import panes
from dejarun_lsp.commands.context import CommandContext
from dejarun_lsp.commands.run_input import prompt_for_input
from dejarun_lsp.formatting import format_json
from dejarun_lsp.run_view import results

# The limits of what fits in a confirmation dialog.
_MAX_DETAIL_LINES = 25
_MAX_DETAIL_CHARACTERS = 1500


async def rerun_node(context: CommandContext) -> Json:
    step, items = context.draft_step, None

    async def execute_rerun(confirm: str | None = None) -> RerunResult:
        draft = context.snapshot.draft.written
        with (
            context.session.prioritize_command(),
            context.create_progress_task(f"Re-running {step}"),
        ):
            return await context.project.rerun(
                draft, step, run=context.run, input=items, confirm=confirm
            )

    try:
        result = await execute_rerun()
    except NoRecord as error:
        title = f"{error.message} Give the node some input?"
        if (selected := await prompt_for_input(context, title)) is None:
            return reports.serialize_error(error)
        items = await selected.load_items(context)
        result = await execute_rerun()
    if confirmation := result.confirmation:
        if not await _confirm_writes(context, confirmation, result.notes):
            await context.project.decline_confirmation(confirmation.token)
            return reports.serialize_reruns(result)
        result = await execute_rerun(confirmation.token)
    if result.effects == "undeclared":
        warning = (
            f"`{result.step}` does not declare its effects. It was run, and asks before any write."
        )
        context.client.show_message(warning, types.MessageType.Warning)
    # Show the panes after the response is sent, since a script may be waiting for it.
    context.session.spawn_task(_show_result(context, result))
    return reports.serialize_reruns(result)


async def _show_result(context: CommandContext, result: RerunResult) -> None:
    await wait_for_command_response()
    with context.session.prioritize_command():
        await _send_result(context, result)


async def _send_result(context: CommandContext, result: RerunResult) -> None:
    if context.client.has_run_view:
        if result.has_replayed_input:  # `result.step` then has the draft's ids
            result = replace(result, step=context.to_recorded_address(result.step))
        serialized = await results.serialize_rerun(context.project, result)
        context.session.displayed_rerun = result
        context.client.show_result(context.document.uri, serialized)
        return
    title, recorded_pane, rerun_pane = panes.build_rerun_panes(
        result,
        await summarize_rerun(context.project, result),
        context.document.selected_items.get(result.step),
    )
    context.client.show_panes(
        title, *([recorded_pane] if result.verdict != "new" else []), rerun_pane
    )


async def _confirm_writes(
    context: CommandContext, confirmation: Confirmation, notes: list[str]
) -> bool:
    requests = confirmation.requests
    if context.client.has_run_view:
        params = {
            "uri": context.document.uri,
            "question": confirmation.question,
            "requests": [format_json(request) for request in requests],
            "notes": notes,
        }
        timeout = context.project.limits.confirmation_seconds
        return await context.client.request_write_confirmation(params, timeout=timeout)
    full_text = format_json(requests[0] if len(requests) == 1 else requests)
    detail = "\n".join(full_text[:_MAX_DETAIL_CHARACTERS].split("\n")[:_MAX_DETAIL_LINES])
    if detail != full_text:
        title = f"{format_count(len(requests), 'request')} of {confirmation.step}, not sent yet"
        context.client.show_panes(title, Pane(f"{confirmation.step} (to send).jsonc", full_text))
        detail += "\n… The whole of it is open beside the file."
    return await context.confirm(confirmation.question, "\n".join([detail, *notes]), "Send")
