"""Commands that run, resume and cancel. The history watcher reports failures, as for any run."""

from collections.abc import Callable
from dataclasses import replace

from lsprotocol import types

from dejarun import (
    DejarunError,
    Json,
    Leg,
    NeedsDecision,
    Question,
    RecordedRun,
    ResumeOptions,
    RunStatus,
    Step,
    reports,
)
from dejarun.editing import find_writing_nodes
from dejarun.incidents import find_resume_points
from dejarun_lsp.client.editor_client import Choice
from dejarun_lsp.client.progress import ProgressTask
from dejarun_lsp.commands.context import CommandArguments, CommandContext
from dejarun_lsp.commands.run_input import select_run_input
from dejarun_lsp.commands.unsaved_files import confirm_unsaved_changes
from dejarun_lsp.run_requests import RunRequest
from dejarun_lsp.session import Session

_RESUME_LABEL = "Resume"
# A picker preselects its first choice, so Enter must not decide anything.
_POSTPONE = Choice("Decide later", "changes nothing")


async def run_workflow(context: CommandContext) -> Json:
    """Run the draft, stopping at the node that the `step` argument names, if any."""
    until = context.node.id if context.argument.step else None
    key = context.document.file.resolve(), until
    return await context.session.run_requests.submit_request(
        key, context.snapshot.text.source, lambda request: _start_run(context, until, request)
    )


async def run_up_to_node(context: CommandContext) -> Json:
    argument = CommandArguments(context.argument.uri, step=context.node.id)
    return await run_workflow(replace(context, argument=argument))


async def run_with_input(context: CommandContext) -> Json:
    argument = CommandArguments(context.argument.uri, prompt=True)
    return await run_workflow(replace(context, argument=argument))


async def _start_run(context: CommandContext, until: str | None, request: RunRequest) -> Json:
    workflow = context.snapshot.draft.written
    if (selected := await select_run_input(context, always_prompt=context.argument.prompt)) is None:
        return None
    items = await selected.load_items(context)
    if until and (writers := await find_writing_nodes(context.project, workflow, until)):
        detail = f"This starts a new run, in which these nodes can write: {', '.join(writers)}."
        if not await context.confirm(f"Run up to `{until}`?", detail, "Run"):
            return None
    request.is_executing = True
    with context.create_progress_task(f"Running {workflow.name}") as progress_task:
        handle = await context.project.start(
            workflow,
            items,
            trigger=selected.trigger,
            until=until,
            on_step=_create_step_reporter(progress_task),
        )
        context.document.select_run(None)
        context.session.saved_state.save_selection(context.document)
        return await _wait_and_report(context, handle)


async def resume_run(context: CommandContext) -> Json:
    record = await context.project.record(context.run or context.run_selection.record.id)
    if record.info.status is RunStatus.PAUSED:
        return await _continue_paused_run(context, record)
    if not await confirm_unsaved_changes(context, record):
        return None
    options = ResumeOptions()
    if points := await find_resume_points(context.project, record):
        choices = [_POSTPONE, *map(Choice, points.starts)]
        if not (index := await context.client.request_choice(points.message, choices)):
            return None
        options = ResumeOptions(start=list(points.starts.values())[index - 1])
    while True:
        try:
            with context.create_progress_task(f"Resuming {record.info.short_id}") as progress_task:
                arguments = options.to_arguments()
                handle = await context.project.resume(
                    record.id, on_step=_create_step_reporter(progress_task), **arguments
                )
                return await _wait_and_report(context, handle)
        except NeedsDecision as error:
            for question in error.questions:
                if (choice_id := await _ask_question(context, question)) is None:
                    return reports.serialize_error(error)
                options = options.add_answers({question.id: choice_id}, error.token)


async def cancel_task(context: CommandContext) -> None:
    for progress_task in context.session.progress_tasks.get(context.document.uri, [])[-1:]:
        progress_task.cancel()


async def cancel_run(context: CommandContext) -> None:
    """Cancel the running or paused run that `run` names, in any process."""
    info = await context.project.find_run(context.run or context.run_selection.record.id)
    if await context.confirm(
        f"Cancel run {info.short_id}?", "It can be resumed.", "Cancel the run"
    ):
        await context.project.cancel(info.id)


async def report_interrupted_run(session: Session, run: str, uri: str) -> None:
    """Report a run that the previous server process was executing, and offer to resume it."""
    try:
        document = session.get_document(uri)
        info = await (await document.get_snapshot()).project.settled(run)
        if info.status not in (RunStatus.CANCELED, RunStatus.FAILED):
            return
        message = (
            f"Run {info.short_id} of {info.workflow} was canceled when the editor reloaded or "
            "closed. A resume continues it."
        )
        kind = types.MessageType.Warning
        if await session.client.show_message_request(message, _RESUME_LABEL, kind=kind):
            document, argument = session.get_document(uri), CommandArguments(uri, run=run)
            await resume_run(
                CommandContext(session, document, await document.get_snapshot(), argument)
            )
    except DejarunError as error:
        session.client.show_message(error.message, types.MessageType.Error)


async def debug_run(context: CommandContext) -> None:
    run = context.run or context.run_selection.record.id
    context.client.send_notification(
        "dejarun/debug", {"program": str(context.document.file), "run": run}
    )


def _create_step_reporter(progress_task: ProgressTask) -> Callable[[Step], None]:
    return lambda step: progress_task.report_progress(step.address)


async def _wait_and_report(context: CommandContext, handle: Leg) -> Json:
    with context.session.saved_state.track_run(handle.id, context.document.uri):
        result = await handle.result()
    if result.status is not RunStatus.FAILED:
        step_suffix = f" at {result.waiting.step}" if result.waiting else ""
        context.client.show_message(
            " ".join([f"Run {result.run[:8]} {result.status}{step_suffix}.", *result.notes])
        )
    return reports.serialize_run_result(result)


async def _ask_question(context: CommandContext, question: Question) -> str | None:
    """Ask a resume's `question`, and return the selected choice's id, or None for no answer."""
    choices = question.choices
    if len(choices) == 1:
        is_confirmed = await context.confirm("Resume all the same?", question.message, "Resume")
        return choices[0].id if is_confirmed else None
    labels = [Choice(choice.description or choice.label) for choice in choices]
    index = await context.client.request_choice(question.message, [_POSTPONE, *labels])
    return choices[index - 1].id if index else None


async def _continue_paused_run(context: CommandContext, record: RecordedRun) -> Json:
    waiting, approved = record.info.waiting, None
    if waiting and waiting.reason == "approval":
        title = waiting.message or f"Approve {waiting.step}?"
        choices = [_POSTPONE, Choice("Approve"), Choice("Reject")]
        if not (index := await context.client.request_choice(title, choices)):
            return None
        approved = index == 1
    with context.create_progress_task(f"Continuing {record.info.short_id}") as progress_task:
        report = _create_step_reporter(progress_task)
        if waiting and approved is not None:
            handle = await context.project.decide(
                record.id, approved, step=waiting.step, on_step=report
            )
        else:
            handle = await context.project.carry_on(record.id, on_step=report)
        return await _wait_and_report(context, handle)
