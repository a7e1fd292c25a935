"""Handlers that list and show runs, steps and iterations."""

from msgspec.structs import replace

from dejarun import Command, NotFound
from dejarun.common import addresses
from dejarun.incidents import RunMatch, search_runs
from dejarun_bot.controls import Action, ActionPayload
from dejarun_bot.request import Request
from dejarun_bot.slack.blocks import MAX_OPTIONS
from dejarun_bot.views import runs as views
from dejarun_bot.views.rows import shorten_run_id

_MAX_MATCHES = 20


async def list_runs(request: Request, workflow: str | None, *, failed: bool) -> None:
    runs = await request.project.runs(workflow, status="failed" if failed else None)
    matches = [RunMatch(run) for run in runs]
    await request.responder.send_message(views.build_run_list_message("The latest runs", matches))


async def find_runs(request: Request, text: str) -> None:
    matches = await search_runs(request.project, contains=text, limit=_MAX_MATCHES + 1)
    if not matches:
        await request.responder.send_text("No run has that text in its recorded data.")
        return
    title = "The runs with that text"
    if len(matches) > _MAX_MATCHES:
        title = f"The latest {_MAX_MATCHES} runs with that text"
    message = views.build_run_list_message(title, matches[:_MAX_MATCHES])
    await request.responder.send_message(message)


async def show_run(request: Request, run: str) -> None:
    record = await request.project.record(run)
    writes = await request.bot.alerts.count_completed_writes(record.id)
    await request.responder.send_message(views.build_run_message(record, writes))


async def show_step(request: Request, payload: ActionPayload) -> None:
    record = await request.project.record(payload.run)
    step = record.step(payload.step)
    await request.responder.send_message(await views.build_step_message(record, step))
    await request.add_audit_note(
        record.id, f"looked at `{step.address}` in run `{shorten_run_id(record.id)}`."
    )


async def list_iterations(request: Request, payload: ActionPayload) -> None:
    record = await request.project.record(payload.run)
    current_step, node = record.step(payload.step), addresses.strip_iterations(payload.step)
    steps = [
        s
        for s in record.list_node_steps(current_step.node)
        if addresses.strip_iterations(s.address) == node
    ]
    steps.sort(key=lambda step: addresses.list_iterations(step.address))
    page = steps.index(current_step) // MAX_OPTIONS if payload.page is None else payload.page
    options = [views.build_iteration_option(s) for s in steps[page * MAX_OPTIONS :][:MAX_OPTIONS]]
    menu = views.build_paged_menu(
        "iteration",
        options,
        len(steps),
        replace(payload, page=page),
        select_action=Action.PICK_ITERATION,
        page_action=Action.ITERATIONS,
        slash_command=request.bot.settings.command,
    )
    await request.responder.send_message(menu, replace=payload.page is not None)


async def select_iteration(request: Request, payload: ActionPayload) -> None:
    iterations = iter(request.interaction.input_values[Action.PICK_ITERATION].split("/"))
    parts = (next(iterations) if part.isdecimal() else part for part in payload.step.split("/"))
    await show_step(request, ActionPayload(payload.run, "/".join(parts)))


async def list_alert_runs(request: Request, payload: ActionPayload) -> None:
    alerts = request.bot.alerts
    if (alert := await alerts.get_alert(payload.alert)) is None:
        raise NotFound("This alert is too old and has expired.", hint=Command("runs", ["--failed"]))
    options = [
        (
            f"{shorten_run_id(details.run)} {'stopped' if unresolved else 'resumed'} "
            f"at {details.step}",
            details.run,
        )
        for details, unresolved in await alerts.list_alert_runs(
            alert.id, (payload.page or 0) * MAX_OPTIONS, MAX_OPTIONS
        )
    ]
    menu = views.build_paged_menu(
        "run",
        options,
        alert.runs,
        payload,
        select_action=Action.PICK_RUN,
        page_action=Action.ALERT_RUNS,
        slash_command=request.bot.settings.command,
    )
    await request.responder.send_message(menu, replace=payload.page is not None)


async def select_run(request: Request, payload: ActionPayload) -> None:
    await show_run(request, request.interaction.input_values[Action.PICK_RUN])
