"""The "Resume all" button: shows a dry run, and resumes the runs after a confirmation."""

import asyncio
import secrets

import msgspec

from dejarun import Command, Conflict, NotFound, RunInfo, format_count
from dejarun.editing import config_patches
from dejarun.incidents import (
    BulkResume,
    FailureSignature,
    compute_files_fingerprint,
    list_resumable_runs,
    preview_bulk_resume,
)
from dejarun_bot.actions.rerun import EXPIRED_PROMPT_MESSAGE
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.request import Request
from dejarun_bot.slack.blocks import Code
from dejarun_bot.views.bulk_resume import build_preview_message, build_report_message

_CANCEL_CHOICE = "cancel"
_PROGRESS_SECONDS = 30


class _Prompt(msgspec.Struct, frozen=True):
    """The state of the runs and files that a bulk resume's confirmation prompt showed.

    A run that fails later is not resumed by this confirmation.
    """

    segment_counts: dict[str, int]
    """The number of segments of each previewed run, by id."""
    files_fingerprint: str


async def preview_resume_all(request: Request, payload: ActionPayload) -> None:
    project = request.project
    if not (runs := await _select_runs(request, payload)):
        raise Conflict("No run is stopped by this failure any more.", hint=Command("runs"))
    fingerprint = await compute_files_fingerprint(project, runs[-1].id)
    preview = await preview_bulk_resume(project, runs)
    message = build_preview_message(preview, request.bot.settings.command)
    record = await project.record(runs[-1].id)
    for patch in await config_patches.list_unapplied_patches(project, record):
        message.add_line("The fix to ", Code(patch.node), " is not in ", Code(patch.file), " yet.")
    if ready_count := preview.report.count_outcomes()["ready"]:
        prompt_id = secrets.token_hex(16)
        await request.key_values.put_value(
            _get_prompt_key(request, prompt_id),
            _Prompt({run.id: run.legs for run in runs}, fingerprint),
            project.limits.confirmation_seconds,
        )
        label, action = f"Resume {format_count(ready_count, 'run')}", Action.CONFIRM_RESUME_ALL
        cancel_payload = ActionPayload(memo=prompt_id, choice=_CANCEL_CHOICE)
        message.add_buttons(
            [
                create_button(label, action, ActionPayload(memo=prompt_id), "primary"),
                create_button("Cancel", action, cancel_payload),
            ]
        )
    await request.responder.send_message(message)


async def confirm_resume_all(request: Request, payload: ActionPayload) -> None:
    project, responder = request.project, request.responder
    prompt = await request.key_values.pop_value(_get_prompt_key(request, payload.memo), _Prompt)
    if prompt is None:
        raise Conflict(EXPIRED_PROMPT_MESSAGE)
    if payload.choice == _CANCEL_CHOICE:
        await responder.send_text("Canceled. No run was resumed.", replace=True)
        return
    runs = [
        msgspec.structs.replace(await project.find_run(run_id), legs=segment_count)
        for run_id, segment_count in prompt.segment_counts.items()
    ]
    latest_id, count_text = runs[-1].id, format_count(len(runs), "run")
    if await compute_files_fingerprint(project, latest_id) != prompt.files_fingerprint:
        raise Conflict("The workflow has changed since this summary. Press Resume all again.")
    await request.add_audit_note(latest_id, f"started to resume {count_text}.")
    await responder.send_text(f"Resuming {count_text}, oldest first.", replace=True)
    bulk_resume = BulkResume(
        project, runs, by=request.actor, longest_sleep=request.bot.longest_sleep
    )
    report = bulk_resume.report

    async def send_progress() -> None:
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            await responder.send_text(f"So far: {report.format_counts()}.", replace=True)

    progress_task = asyncio.create_task(send_progress())
    try:
        await bulk_resume.execute()
    finally:
        progress_task.cancel()
        note = f"Resume all: {report.format_counts()}."
        await request.add_audit_note(latest_id, note, mention_user=False)
    await responder.send_message(build_report_message(report, request.bot.settings.command))


async def _select_runs(request: Request, payload: ActionPayload) -> list[RunInfo]:
    """Return the resumable runs of the alert `payload.alert`.

    The App Home has no alert: return the runs that stopped in the same way as `payload.run`.
    """
    if not payload.alert:
        runs = await list_resumable_runs(request.project, payload.run)
        return [run for run in runs if run.origin == "local" and run.until is None]
    alerts = request.bot.alerts
    if (alert := await alerts.get_alert(payload.alert)) is None:
        raise NotFound("This alert is too old and has expired.", hint=Command("runs", ["--failed"]))
    run_ids = {details.run for details, _ in await alerts.list_alert_runs(alert.id, 0, alert.runs)}
    signature = FailureSignature.from_error(alert.workflow, alert.stop)
    runs = await list_resumable_runs(request.project, signature)
    return [run for run in runs if run.id in run_ids]


def _get_prompt_key(request: Request, prompt_id: str) -> str:
    return f"resume-all {request.user} {prompt_id}"
