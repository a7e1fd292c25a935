"""Re-running a node, and confirming its writes."""

import time

import msgspec

from dejarun import Command, Conflict, RecordedRun, UsageError, parse_variables
from dejarun.alerts import build_alert_details
from dejarun.editing import config_patches
from dejarun_bot.actions.n8n_edits import send_n8n_edits
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.request import Request
from dejarun_bot.settings import Role
from dejarun_bot.slack.blocks import Button
from dejarun_bot.views.reruns import (
    build_confirmation_message,
    build_patch_messages,
    build_result_message,
)
from dejarun_bot.views.rows import (
    build_bulk_buttons,
    build_replay_button,
    build_resume_buttons,
    shorten_run_id,
)

EXPIRED_PROMPT_MESSAGE = (
    "This question has been answered, has expired, or belongs to another user. "
    "Nothing more was done."
)


class RerunRequest(msgspec.Struct, frozen=True):
    """Re-run parameters, stored while a confirmation is pending so that they survive a restart."""

    run: str
    step: str
    config: str | None = None
    edit: str = ""
    """The id under which `config` is stored, for buttons that reuse it."""
    variables: list[str] = []

    def check_access(self, request: Request) -> None:
        if self.config is not None or self.variables:
            request.require_role(Role.EDITOR)


def get_stopped_step(record: RecordedRun) -> str:
    if (details := build_alert_details(record.info)) and details.step:
        return details.step
    run = record.info.short_id
    raise UsageError(f"Run {run} has no failed step, so name one.", hint=Command("show", [run]))


async def rerun_node(request: Request, payload: ActionPayload) -> None:
    await execute_rerun(request, RerunRequest(payload.run, payload.step))


async def execute_rerun(
    request: Request, rerun_request: RerunRequest, confirm: str | None = None
) -> None:
    rerun_request.check_access(request)
    project, responder = request.project, request.responder
    record = await project.record(rerun_request.run)
    file = record.get_snapshot().file
    draft = await config_patches.load_patched_draft(
        project, record, request.actor, except_step=rerun_request.step
    )
    result = await project.rerun(
        draft.workflow,
        rerun_request.step,
        run=record.id,
        config=rerun_request.config,
        variables=parse_variables(rerun_request.variables),
        confirm=confirm,
        by=request.actor,
    )
    if result.has_replayed_input and draft.nodes:
        names = ", ".join(f"`{node}`" for node in draft.nodes)
        result.notes.append(f"The replay includes your edits of {names}.")
    if confirmation := result.confirmation:
        resolved_request = msgspec.structs.replace(rerun_request, run=record.id, step=result.step)
        await request.key_values.put_value(
            _build_confirmation_key(request, confirmation.token),
            resolved_request,
            confirmation.expires - time.time(),
        )
        await responder.send_message(build_confirmation_message(result, confirmation))
        return
    edited = rerun_request.config is not None
    action_text = "confirmed the write of" if confirm else "re-ran"
    edit_suffix = " with an edited config" if edited else ""
    outcome = result.verdict.replace("-", " ")
    await request.add_audit_note(
        record.id,
        f"{action_text} `{result.step}` in run `{shorten_run_id(record.id)}`{edit_suffix}: "
        f"{outcome}.",
    )
    # Store the patch before showing the Resume button, so that an immediate click finds it.
    patch = None
    if rerun_request.config is not None and result.ok:
        patch = await config_patches.store_patch(
            project, record, rerun_request.step, rerun_request.config, request.actor
        )
    message = build_result_message(result, edited=edited, file=file)
    message.add_buttons(
        _build_follow_up_buttons(record, result.step, rerun_request, succeeded=result.ok)
    )
    await responder.send_message(message, replace=confirm is not None)
    for part in build_patch_messages(patch.file, patch.patch, patch.apply_with) if patch else ():
        await responder.send_message(part)
    if patch:
        draft = await config_patches.load_patched_draft(project, record, request.actor)
        await send_n8n_edits(request, draft.workflow)


def _build_follow_up_buttons(
    record: RecordedRun, step: str, rerun_request: RerunRequest, *, succeeded: bool
) -> list[Button]:
    label = "Edit again" if rerun_request.edit else "Edit and re-run"
    buttons = [
        create_button(label, Action.EDIT, ActionPayload(record.id, step, memo=rerun_request.edit))
    ]
    if succeeded and not rerun_request.variables:
        buttons += build_bulk_buttons(record.id, step, rerun_request.edit)
        buttons.append(build_replay_button(record.id))
        buttons += build_resume_buttons(record.info)
    return buttons


async def confirm_rerun(request: Request, payload: ActionPayload) -> None:
    if (
        rerun_request := await request.key_values.pop_value(
            _build_confirmation_key(request, payload.memo), RerunRequest
        )
    ) is None:
        raise Conflict(EXPIRED_PROMPT_MESSAGE)
    await execute_rerun(request, rerun_request, confirm=payload.memo)


async def decline_rerun(request: Request, payload: ActionPayload) -> None:
    if (
        rerun_request := await request.key_values.pop_value(
            _build_confirmation_key(request, payload.memo), RerunRequest
        )
    ) is None:
        raise Conflict(EXPIRED_PROMPT_MESSAGE)
    await request.project.decline_confirmation(payload.memo, by=request.actor)
    await request.responder.send_text(
        f"Canceled. `{rerun_request.step}` sent nothing.", replace=True
    )
    await request.add_audit_note(
        rerun_request.run,
        f"chose not to send `{rerun_request.step}` in run `{shorten_run_id(rerun_request.run)}`.",
    )


def _build_confirmation_key(request: Request, token: str) -> str:
    return f"rerun {request.user} {token}"
