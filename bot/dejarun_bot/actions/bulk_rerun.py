"""Re-run a node on all its iterations or on recent runs, without sending any write."""

from dejarun import format_count, parse_variables
from dejarun.analysis import rerun_many
from dejarun_bot.actions.config_editor import load_stored_edit
from dejarun_bot.actions.rerun import RerunRequest
from dejarun_bot.controls import ActionPayload
from dejarun_bot.request import Request
from dejarun_bot.views.reruns import build_summary_message
from dejarun_bot.views.rows import RECENT_RUN_COUNT, shorten_run_id


async def rerun_all_iterations(request: Request, payload: ActionPayload) -> None:
    await run_bulk_rerun(request, await _build_rerun_request(request, payload), runs=None)


async def rerun_recent_runs(request: Request, payload: ActionPayload) -> None:
    await run_bulk_rerun(
        request, await _build_rerun_request(request, payload), runs=RECENT_RUN_COUNT
    )


async def run_bulk_rerun(
    request: Request, rerun_request: RerunRequest, *, runs: int | None
) -> None:
    rerun_request.check_access(request)
    record = await request.project.record(rerun_request.run)
    summary = await rerun_many(
        request.project,
        record.get_snapshot().file,
        rerun_request.step,
        run=record.id,
        runs=runs,
        config=rerun_request.config,
        variables=parse_variables(rerun_request.variables),
    )
    edited = rerun_request.config is not None
    await request.responder.send_message(
        build_summary_message(summary, request.bot.settings.command, edited=edited)
    )
    scope_text = (
        f"in {format_count(summary.runs, 'run')}"
        if runs
        else f"throughout run `{shorten_run_id(record.id)}`"
    )
    edit_suffix = " with an edited config" if edited else ""
    await request.add_audit_note(
        record.id, f"re-ran `{summary.node}` {scope_text}{edit_suffix}: {summary.line}."
    )


async def _build_rerun_request(request: Request, payload: ActionPayload) -> RerunRequest:
    return RerunRequest(
        payload.run,
        payload.step,
        await load_stored_edit(request, payload.memo) if payload.memo else None,
    )
