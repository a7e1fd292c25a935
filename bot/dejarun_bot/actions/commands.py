"""Dispatch `/dejarun` subcommands to the handlers that the buttons use."""

from dejarun_bot import slash_commands
from dejarun_bot.actions import bulk_rerun, inspection, replay, rerun, run_control
from dejarun_bot.controls import ActionPayload
from dejarun_bot.request import Request
from dejarun_bot.slack.blocks import Code, Message


def build_help_message(slash_command: str) -> Message:
    message = Message(f"The commands of {slash_command}")
    for name, subcommand in slash_commands.SUBCOMMANDS.items():
        message.add_line(
            Code(slash_commands.format_usage(name, slash_command)), f"  {subcommand.description}"
        )
    message.add_line(
        Code("RUN"), " is an id, the start of one, ", Code("last"), " or ", Code("last-failed")
    )
    return message.add_line(
        Code("STEP"), " is a node's id, or an address such as ", Code("each/3/publish")
    )


async def execute_command(request: Request, command: slash_commands.Command) -> None:
    options = command.options
    first, second = [*command.arguments, "", ""][:2]
    mask = request.project.secrets.mask_text  # a pending prompt stores the variables
    variables = [mask(f"{name}={value}") for name, value in command.variables.items()]
    match command.subcommand:
        case "runs":
            await inspection.list_runs(request, first or None, failed="failed" in options)
        case "find":
            await inspection.find_runs(request, first)
        case "show" if second:
            await inspection.show_step(request, ActionPayload(first, second))
        case "show":
            await inspection.show_run(request, first)
        case "rerun":
            record = await request.project.record(first)
            step = second or rerun.get_stopped_step(record)
            rerun_request = rerun.RerunRequest(record.id, step, variables=variables)
            if "all" in options or "runs" in options:
                runs = int(options["runs"]) if "runs" in options else None
                await bulk_rerun.run_bulk_rerun(request, rerun_request, runs=runs)
            else:
                await rerun.execute_rerun(request, rerun_request)
        case "replay":
            runs = int(options["runs"]) if "runs" in options else None
            await replay.replay_run(request, ActionPayload(first), runs)
        case "fix":
            await replay.find_fix(request, ActionPayload(first))
        case "resume":
            info = await request.project.find_run(first)
            start, keep = options.get("from"), "keep" in options
            resume_request = run_control.ResumeRequest(
                info.id, info.attempt, start, keep, variables=variables
            )
            await run_control.resume_run(request, resume_request)
        case "run":
            await run_control.start_run(request, first, options.get("trigger"), variables)
        case "cancel":
            await run_control.cancel_run(request, first)
