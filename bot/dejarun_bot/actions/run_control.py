"""Starting, resuming, approving and canceling runs."""

import asyncio
import secrets
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from dejarun import (
    CONFIRM,
    SEND,
    Command,
    Conflict,
    Leg,
    NeedsDecision,
    RecordedRun,
    RunInfo,
    RunStatus,
    parse_variables,
)
from dejarun.alerts import list_in_doubt_requests
from dejarun.editing import config_patches
from dejarun.incidents import find_resume_points
from dejarun_bot.actions.rerun import EXPIRED_PROMPT_MESSAGE
from dejarun_bot.catalog import find_workflow
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.request import Request
from dejarun_bot.settings import Role
from dejarun_bot.slack.blocks import Bold, Code, Message, parse_code_spans
from dejarun_bot.views.data import add_values
from dejarun_bot.views.reruns import build_patch_messages
from dejarun_bot.views.rows import shorten_run_id
from dejarun_bot.views.runs import build_run_result_message

_CANCEL_LABEL = "Cancel"


class ResumeRequest(msgspec.Struct, frozen=True):
    """The parameters of a resume. Each prompt that the user answers sets one more of them."""

    run: str
    attempt: int
    start: str | None = None
    keep: bool = False
    answers: dict[str, str] = {}
    token: str | None = None
    variables: list[str] = []
    knows_of_patch: bool = False


async def handle_resume_button(request: Request, payload: ActionPayload) -> None:
    resume_request = ResumeRequest(payload.run, payload.attempt)
    record = await request.project.record(payload.run)
    _check_attempt(record.info, payload.attempt)
    if points := await find_resume_points(request.project, record):
        choices = {
            label: replace(resume_request, start=start) for label, start in points.starts.items()
        }
        await _send_prompt(request, Message.from_spans(*parse_code_spans(points.message)), choices)
    else:
        await resume_run(request, resume_request)


async def resume_run(request: Request, resume_request: ResumeRequest) -> None:
    if resume_request.variables:
        request.require_role(Role.EDITOR)
    async with request.bot.get_run_lock(resume_request.run):
        record = await request.project.record(resume_request.run)
        _check_attempt(record.info, resume_request.attempt)
        await request.find_alert_id(record.id)
        handle = await _resume_or_prompt(request, record, resume_request)
    if handle:
        answers = resume_request.answers
        in_doubt_text = {"retry": ", sending again", "skip": ", skipping"}.get(
            answers.get("in-doubt", "")
        )
        detail = f"{in_doubt_text} the writes in doubt" if in_doubt_text else ""
        detail += ", allowing repeats" if {CONFIRM.id, SEND.id} & {*answers.values()} else ""
        await _wait_and_report(
            request, handle, f"resumed run `{shorten_run_id(handle.id)}`{detail}."
        )


def _check_attempt(info: RunInfo, attempt: int) -> None:
    if info.attempt != attempt:
        raise Conflict(
            f"Run {info.short_id} has been resumed since this was shown, and is {info.status}. "
            "Nothing more was done.",
            hint=Command("show", [info.short_id]),
        )


async def _resume_or_prompt(
    request: Request, record: RecordedRun, resume_request: ResumeRequest
) -> Leg | None:
    """Resume the run and return its handle, or send the user a prompt and return None."""
    project, info = request.project, record.info
    if info.status is RunStatus.PAUSED and info.waiting and info.waiting.reason == "approval":
        raise Conflict(
            f"Run {info.short_id} waits for an approval.", hint=Command("show", [info.short_id])
        )
    can_resume = info.status not in (RunStatus.RUNNING, RunStatus.COMPLETED)
    if (
        can_resume
        and not resume_request.knows_of_patch
        and await _prompt_for_unapplied_patches(request, record, resume_request)
    ):
        return None
    try:
        return await project.resume(
            record.id,
            start=resume_request.start,
            keep=resume_request.keep,
            answers=resume_request.answers,
            token=resume_request.token,
            variables=parse_variables(resume_request.variables),
            by=request.actor,
            longest_sleep=request.bot.longest_sleep,
        )
    except NeedsDecision as error:
        await _prompt_for_decision(request, record, resume_request, error)
        return None


async def _prompt_for_unapplied_patches(
    request: Request, record: RecordedRun, resume_request: ResumeRequest
) -> bool:
    unapplied = await config_patches.list_unapplied_patches(request.project, record)
    if not unapplied:
        return False
    message = Message("A patch is still to be applied").add_line(
        Bold("A patch is still to be applied.")
    )
    for patch in unapplied:
        message.add_line("The fix to ", Code(patch.node), " is not in ", Code(patch.file), " yet.")
    message.add_line("A resume uses the file as it is. Apply the patch, and press Resume again.")
    for patch in unapplied:
        for part in build_patch_messages(patch.file, patch.patch, patch.apply_with):
            await request.responder.send_message(part)
    choices = {
        "Resume": resume_request,
        "Resume without it": replace(resume_request, knows_of_patch=True),
    }
    await _send_prompt(request, message, choices)
    return True


async def _prompt_for_decision(
    request: Request, record: RecordedRun, resume_request: ResumeRequest, error: NeedsDecision
) -> None:
    """Send the questions that block a resume, with answer buttons for the first question.

    Answering it triggers the prompt for the next question of `error`.
    """
    question, *remaining = error.questions
    message = Message.from_spans(*parse_code_spans(question.message))
    if question.kind == "in-doubt":
        add_values(message, "In doubt", await list_in_doubt_requests(record))
    for later_question in remaining:
        message.add_line("You will also be asked: ", *parse_code_spans(later_question.message))
    choices = {
        choice.label: replace(
            resume_request,
            answers={**resume_request.answers, question.id: choice.id},
            token=error.token,
        )
        for choice in question.choices
    }
    await _send_prompt(request, message, choices)


async def _send_prompt(
    request: Request, message: Message, answers: Mapping[str, ResumeRequest]
) -> None:
    prompt_id = secrets.token_hex(16)
    ttl_seconds = request.project.limits.confirmation_seconds
    await request.key_values.put_value(f"resume {request.user} {prompt_id}", answers, ttl_seconds)
    message.add_buttons(
        create_button(label, Action.ANSWER, ActionPayload(memo=prompt_id, choice=label))
        for label in [*answers, _CANCEL_LABEL]
    )
    await request.responder.send_message(message)


async def handle_resume_answer(request: Request, payload: ActionPayload) -> None:
    answers = await request.key_values.pop_value(
        f"resume {request.user} {payload.memo}", dict[str, ResumeRequest]
    )
    if answers is None:
        raise Conflict(EXPIRED_PROMPT_MESSAGE)
    if payload.choice == _CANCEL_LABEL:
        await request.responder.send_text("Canceled. The run was not resumed.", replace=True)
        return
    await request.responder.send_text(f"You chose: {payload.choice}.", replace=True)
    await resume_run(request, answers[payload.choice])


async def approve_run(request: Request, payload: ActionPayload) -> None:
    await _submit_approval(request, payload, approved=True)


async def reject_run(request: Request, payload: ActionPayload) -> None:
    await _submit_approval(request, payload, approved=False)


async def _submit_approval(request: Request, payload: ActionPayload, *, approved: bool) -> None:
    project, bot = request.project, request.bot
    async with bot.get_run_lock(payload.run):
        _check_attempt(await project.find_run(payload.run), payload.attempt)
        await request.find_alert_id(payload.run)
        handle = await project.decide(
            payload.run,
            approved,
            step=payload.step,
            by=request.actor,
            longest_sleep=bot.longest_sleep,
        )
    action_text = "approved" if approved else "rejected"
    await _wait_and_report(
        request, handle, f"{action_text} `{payload.step}` in run `{shorten_run_id(handle.id)}`."
    )


async def start_run(request: Request, name: str, trigger: str | None, variables: list[str]) -> None:
    if variables:
        request.require_role(Role.EDITOR)
    project = request.project
    handle = await project.start(
        await find_workflow(project, name),
        variables=parse_variables(variables),
        trigger=trigger,
        by=request.actor,
        longest_sleep=request.bot.longest_sleep,
    )
    await _wait_and_report(request, handle, f"started run `{shorten_run_id(handle.id)}`.")


async def cancel_run(request: Request, run: str) -> None:
    info = await request.project.cancel(run)
    await request.add_audit_note(info.id, f"canceled run `{info.short_id}`.")
    await request.responder.send_text(
        f"Canceling run `{info.short_id}`. Writes in flight finish, and it can be resumed."
    )


async def _wait_and_report(request: Request, handle: Leg, action_text: str) -> None:
    run = f"Run `{shorten_run_id(handle.id)}`"
    result_future = asyncio.ensure_future(handle.result())
    try:
        await handle.flush_journal()  # so that the id can be used as soon as it is shown
        await request.add_audit_note(handle.id, action_text)
        await request.responder.send_text(f"You {action_text}")
        result = await result_future
    except asyncio.CancelledError:
        result_future.cancel()
        await asyncio.wait([result_future])
        info = await request.project.find_run(handle.id)
        await request.add_audit_note(
            handle.id, f"The bot was stopped. {run} is {info.status}.", mention_user=False
        )
        raise
    step_suffix = (
        f" at `{stop.step}`" if (stop := result.error or result.waiting) and stop.step else ""
    )
    await request.add_audit_note(
        handle.id, f"{run}: {result.status}{step_suffix}.", mention_user=False
    )
    await request.responder.send_message(
        build_run_result_message(await request.project.find_run(handle.id), result)
    )
