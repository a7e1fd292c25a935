"""Commands that select a run or an iteration, and show a recorded step."""

from collections.abc import Sequence

from dejarun import NotFound, Project, RunInfo, UsageError
from dejarun.common import addresses
from dejarun.editing import get_focused_item_index
from dejarun_lsp import notifications
from dejarun_lsp.client.editor_client import Choice, Pane
from dejarun_lsp.commands import panes
from dejarun_lsp.commands.context import CommandContext
from dejarun_lsp.formatting import (
    describe_wait,
    format_items_preview,
    summarize_run,
    summarize_step,
)

_MAX_LISTED_RUNS = 200
_TEXT_INPUT_THRESHOLD = 20
# A preview reads the run's journal.
_MAX_PREVIEWED_RUNS = 20


async def list_run_choices(project: Project, runs: Sequence[RunInfo]) -> list[Choice]:
    choices = []
    for index, run in enumerate(runs):
        parts = [summarize_run(run), describe_wait(run)]
        if index < _MAX_PREVIEWED_RUNS:
            items = await (await project.load_record(run)).load_run_input()
            parts.append(format_items_preview(items))
        choices.append(Choice(run.short_id, " · ".join(filter(None, parts))))
    return choices


async def select_run(context: CommandContext) -> None:
    name = context.snapshot.workflow.name
    runs = await context.project.runs(name, limit=_MAX_LISTED_RUNS, or_called=True)
    choices = [Choice("The latest", "follows new runs")]
    choices += await list_run_choices(context.project, runs)
    index = await context.client.request_choice(f"Which run of {name}?", choices)
    if index is not None:
        context.document.select_run(runs[index - 1].id if index else None)
        context.session.apply_selection(context.document)


async def select_iteration(context: CommandContext) -> None:
    node, client = context.node, context.client
    steps = context.run_selection.list_steps_failed_first(node)
    if not steps:
        raise NotFound(
            f"Run {context.run_selection.record.info.short_id} has no step of `{node.id}`."
        )
    choices = [Choice(step.address, summarize_step(step)) for step in steps]
    # If the client cannot list every step, typing a number is faster than nested prompts.
    offers_text_input = client.get_extension_capability("input") and len(steps) > max(
        client.get_extension_capability("pick") or 0, _TEXT_INPUT_THRESHOLD
    )
    if offers_text_input:
        choices.insert(0, Choice("Type its number…"))

    async def load_preview(index: int) -> str:
        index -= bool(offers_text_input)
        record = context.run_selection.record
        return format_items_preview(await record.input(steps[index])) if index >= 0 else ""

    index = await client.request_choice(f"Which iteration of {node.id}?", choices, load_preview)
    if index is None:
        return
    if offers_text_input and index == 0:
        if not (
            user_input := (await client.request_text("Iteration, such as 17 or 2/17") or "").strip()
        ):
            return
        steps_by_iteration = {
            "/".join(map(str, addresses.list_iterations(s.address))): s for s in steps
        }
        if user_input not in steps_by_iteration:
            raise NotFound(f"`{node.id}` has no step in iteration {user_input}.")
        step = steps_by_iteration[user_input]
    else:
        step = steps[index - bool(offers_text_input)]
    context.document.select_run(context.document.selected_run, step.address)
    context.session.apply_selection(context.document)


async def select_item(context: CommandContext) -> None:
    """Select an item of the step for hints, traces and text panes."""
    record = await context.project.record(context.run or context.run_selection.record.id)
    step = record.step(context.step)
    item_lists = [await record.input(step), *(await record.outputs(step)).values()]
    count = max(map(len, item_lists))

    async def load_preview(index: int) -> str:
        return format_items_preview([next(i[index] for i in item_lists if index < len(i))])

    if (index := context.argument.item) is None and count:
        choices = [Choice(f"item {number}") for number in range(count)]
        title = f"Which item of {step.address}?"
        if (index := await context.client.request_choice(title, choices, load_preview)) is None:
            return
    if index is None or index >= count:
        raise UsageError(f"`{step.address}` has no item {index or 0}.")
    items = {step.address: index}
    await notifications.select_step(context.session, record, step.address, items=items)
    if not context.client.has_run_view:
        await show_step(context)


async def follow_debugger(context: CommandContext) -> None:
    """Select the step at which the debugger stopped. Without `step`, follow the latest run."""
    document, argument = context.document, context.argument
    document.select_run(argument.run, argument.step)
    if argument.step:
        document.selected_items = {argument.step: argument.item or 0}
    context.session.apply_selection(document)


async def open_run(context: CommandContext) -> None:
    """Select a run, and reveal the step at which it failed or waits."""
    record = await context.project.record(context.run or context.run_selection.record.id)
    stop = record.info.error or record.info.waiting
    step = record.find_step_at(stop.step) if stop and stop.step else None
    document = await notifications.reveal_step(context.session, record, step)
    context.client.notify_run_view("show", {"uri": document.uri, "step": step and step.address})


async def show_step(context: CommandContext) -> None:
    record = await context.project.record(context.run or context.run_selection.record.id)
    step = record.step(context.step)
    if context.client.has_run_view:
        document, _ = await notifications.select_step(context.session, record, step.address)
        context.client.notify_run_view("show", {"uri": document.uri, "step": step.address})
        return
    items = await record.input(step)
    selected_index = context.document.selected_items.get(step.address)
    index_window = panes.get_index_window(
        get_focused_item_index(step, len(items)) if selected_index is None else selected_index
    )
    messages = step.messages
    comments = (
        [*messages.notes, *messages.warnings, *(f"Log: {line}" for line in messages.logs)]
        if messages
        else []
    )
    sections = {
        "error": step.error and step.error.message,
        "failed items": messages and [failure.message for failure in messages.failed_items],
        "config": panes.select_displayed_values(
            await record.load_stored_config(step) or [], index_window
        ),
    }
    sections = {key: value for key, value in sections.items() if value} | {
        "input": panes.select_displayed_values(items, index_window),
        "output": {
            port: panes.select_displayed_values(port_items, index_window)
            for port, port_items in (await record.outputs(step)).items()
        },
        "variables": await record.variables(step),
    }
    title = f"{step.address} in run {record.info.short_id}"
    text = panes.format_pane([f"{title}: {summarize_step(step)}", *comments], sections)
    context.client.show_panes(title, Pane(f"{step.address} (recorded).jsonc", text))


async def reveal_step(context: CommandContext) -> None:
    record = await context.project.record(context.run or context.run_selection.record.id)
    await notifications.reveal_step(context.session, record, record.step(context.step))
    await show_step(context)
