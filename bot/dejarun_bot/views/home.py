"""The App Home tab: the failing and the waiting runs. Like an alert, it contains no run data."""

from dejarun import RunInfo, format_count
from dejarun.incidents import FailureGroup, Overview
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.slack.blocks import Block, Bold, Code, Message, parse_code_spans
from dejarun_bot.views.rows import build_resume_all_button
from dejarun_bot.views.runs import build_run_buttons, format_utc_time

# A view holds 100 blocks, and each entry takes two.
_MAX_ENTRIES_PER_SECTION = 22


def build_home_view(overview: Overview, slash_command: str) -> Block:
    heading = Message.from_spans("The results of these buttons arrive in the Messages tab.")
    heading.add_buttons([create_button("Refresh", Action.REFRESH_HOME, ActionPayload())])
    messages = [heading]
    failed_count = sum(group.run_count for group in overview.failing)
    messages.append(Message.from_spans(Bold(f"Failing: {format_count(failed_count, 'run')}")))
    messages += map(_build_failure_entry, overview.failing[:_MAX_ENTRIES_PER_SECTION])
    messages += _build_omission_notice(len(overview.failing), f"{slash_command} runs --failed")
    waiting_text = format_count(len(overview.waiting), "run")
    messages.append(Message.from_spans(Bold(f"Waiting: {waiting_text}")))
    messages += map(_build_waiting_entry, overview.waiting[:_MAX_ENTRIES_PER_SECTION])
    messages += _build_omission_notice(len(overview.waiting), "dejarun runs --status paused")
    return _build_view(messages)


def build_refusal_view(user: str) -> Block:
    text = (
        f"Only operators can see runs. To allow it, add your user id `{user}` to `operators` "
        "under `[slack]` in dejarun.toml, and restart the bot."
    )
    return _build_view([Message.from_spans(*parse_code_spans(text))])


def _build_view(messages: list[Message]) -> Block:
    blocks = [block for message in messages for block in message.to_payload()["blocks"]]
    return {"type": "home", "blocks": blocks}


def _build_failure_entry(group: FailureGroup) -> Message:
    run, buttons = group.latest, build_run_buttons(group.latest)
    assert run.error is not None
    if group.run_count > 1 and run.error.kind != "in-doubt":
        buttons.append(build_resume_all_button(ActionPayload(run.id)))
    location = f" at `{run.error.step}`" if run.error.step else ""
    count_text = f"{format_count(group.run_count, 'run')}, latest" if group.run_count > 1 else "Run"
    text = f" failed{location}: {run.error.summary}\n{count_text} "
    return _build_entry(run, text).add_buttons(buttons)


def _build_waiting_entry(run: RunInfo) -> Message:
    assert run.waiting is not None
    state = "waits for approval" if run.waiting.reason == "approval" else "is paused"
    text = f" {state} at `{run.waiting.step}`\nRun "
    return _build_entry(run, text).add_buttons(build_run_buttons(run))


def _build_entry(run: RunInfo, text: str) -> Message:
    time_text = f", started {format_utc_time(run.started)}"
    return Message.from_spans(
        Bold(run.workflow[:100]), *parse_code_spans(text[:600]), Code(run.short_id), time_text
    )


def _build_omission_notice(entry_count: int, command: str) -> list[Message]:
    omitted_count = entry_count - _MAX_ENTRIES_PER_SECTION
    notice = Message.from_spans(f"… and {omitted_count:,} more: ", Code(command))
    return [notice] if omitted_count > 0 else []
