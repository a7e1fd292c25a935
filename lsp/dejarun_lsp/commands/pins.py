"""Pinning a step or a whole run as a test, and running the pins of a file."""

from dejarun import UsageError, format_count, format_path
from dejarun.pins import NewPin, PinResult, find_pins, make_pin, make_run_pin, run_pin
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.commands.context import CommandContext
from dejarun_lsp.commands.replay import show_result
from dejarun_lsp.run_view import results

_MAX_CHANGES = 5


async def pin_step(context: CommandContext) -> Json | None:
    draft = context.snapshot.draft.written
    pin = await make_pin(context.project, draft, context.draft_step, run=context.run)
    return await _confirm_and_write(context, pin, pin.step)


async def pin_run(context: CommandContext) -> Json | None:
    run = context.run or context.run_selection.record.id
    pin = await make_run_pin(context.project, context.snapshot.draft.written, run=run)
    return await _confirm_and_write(context, pin, f"run {run[:8]}")


async def run_pins(context: CommandContext) -> Json:
    """Run the pins against the saved file, as `dejarun test` does."""
    project, workflow = context.project, context.snapshot.draft.written
    if not (files := find_pins(project, [workflow.file])):
        raise UsageError(f"{workflow.source.name} has no pins.")
    with context.create_progress_task(f"Running {format_count(len(files), 'pin')}"):
        pin_results = [await run_pin(project, file) for file in files]
    groups = [_serialize_failure(result) for result in pin_results if not result.ok]
    verdict = f"{len(files) - len(groups):,} passed, {len(groups):,} failed"
    is_saved = (await project.load(workflow.file)).source.text == workflow.source.text
    notes = [] if is_saved else ["The pins ran against the saved file, without the unsaved edits."]
    title = f"Pins of {workflow.source.name}"
    show_result(
        context, "pins.txt", results.build_result(title, verdict, not groups, groups, notes)
    )
    return {"tests": [result.to_json() for result in pin_results]}


async def _confirm_and_write(context: CommandContext, pin: NewPin, subject: str) -> Json | None:
    detail = "\n".join([pin.notice, *pin.notes])
    if not await context.confirm(f"Pin {subject} as a test?", detail, "Write"):
        return None
    pin.write_file()
    context.client.reveal_line(pin.file.as_uri())
    return {"file": str(pin.file)}


def _serialize_failure(result: PinResult) -> Json:
    """Serialize a failed pin as a result group for the run view.

    The group has no examples, because an example links to a recorded step.
    """
    fields = ", ".join(f"`{format_path(change.path)}`" for change in result.changes[:_MAX_CHANGES])
    return {"summary": f"{result.file}: {result.message} {fields}".rstrip(), "examples": []}
