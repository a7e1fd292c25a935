"""Replaying a run and searching for a verified fix. Neither sends a request or writes a file."""

from dejarun import format_count
from dejarun.editing import config_patches
from dejarun.fixes import find_verified_fix
from dejarun_bot.actions.n8n_edits import send_n8n_edits
from dejarun_bot.controls import ActionPayload
from dejarun_bot.request import Request
from dejarun_bot.views.replays import build_fix_message, build_replay_message
from dejarun_bot.views.reruns import build_patch_messages
from dejarun_bot.views.rows import build_resume_buttons, shorten_run_id


async def replay_run(request: Request, payload: ActionPayload, runs: int | None = None) -> None:
    """Replay the workflow file with the user's unapplied config edits, and send the report."""
    project = request.project
    record = await project.record(payload.run)
    draft = await config_patches.load_patched_draft(project, record, request.actor)
    report = await project.replay(draft.workflow, run=record.id, runs=runs, keep=False)
    message = build_replay_message(report, record.id, draft.nodes)
    if report.ok:
        message.add_buttons(build_resume_buttons(record.info))
    await request.responder.send_message(message)
    if draft.nodes and report.ok:
        for part in build_patch_messages(report.file, draft.patch, draft.apply_with):
            await request.responder.send_message(part)
    if report.ok:
        await send_n8n_edits(request, draft.workflow)
    scope = f"{format_count(report.verdict_counts.total(), 'run')} up to " if runs else ""
    edits = " with edited configs" if draft.nodes else ""
    await request.add_audit_note(
        record.id, f"replayed {scope}run `{shorten_run_id(record.id)}`{edits}: {report.line}."
    )


async def find_fix(request: Request, payload: ActionPayload) -> None:
    record = await request.project.record(payload.run)
    search = await find_verified_fix(request.project, record)
    message, fix = build_fix_message(search, record.id), search.fix
    if fix and not fix.remaining_failures:
        message.add_buttons(build_resume_buttons(record.info))
    await request.responder.send_message(message)
    for part in build_patch_messages(fix.name, fix.patch, fix.apply_with) if fix else ():
        await request.responder.send_message(part)
    if fix:
        await send_n8n_edits(request, await request.project.load(fix.file, fix.text))
    outcome = fix.summary if fix else "none found"
    await request.add_audit_note(
        record.id, f"searched for a fix of run `{shorten_run_id(record.id)}`: {outcome}."
    )
