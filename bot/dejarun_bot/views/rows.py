"""Rows of buttons, and wording that several views share."""

from dejarun import RunInfo, RunStatus
from dejarun.alerts import AlertDetails
from dejarun.common import addresses
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.slack.blocks import Button

RECENT_RUN_COUNT = 20


def shorten_run_id(run: str) -> str:
    return run[:8]


def build_step_buttons(run: str, step: str, *, show: bool = True) -> list[Button]:
    if not step:
        return []
    payload = ActionPayload(run, step)
    buttons = [
        create_button("Re-run node", Action.RERUN, payload),
        create_button("Edit and re-run", Action.EDIT, payload),
    ]
    if show:
        buttons.append(create_button("Show input", Action.SHOW_STEP, payload))
    if addresses.list_iterations(step):
        buttons.append(create_button("Pick iteration", Action.ITERATIONS, payload))
    return buttons


def build_bulk_buttons(run: str, step: str, edit_id: str = "") -> list[Button]:
    payload = ActionPayload(run, step, memo=edit_id)
    runs = create_button(f"Check last {RECENT_RUN_COUNT} runs", Action.RERUN_RUNS, payload)
    if addresses.list_iterations(step):
        return [create_button("Check all iterations", Action.RERUN_ALL, payload), runs]
    return [runs] if step else []


def build_replay_button(run: str) -> Button:
    return create_button("Replay", Action.REPLAY, ActionPayload(run))


def build_resume_button(run: str, attempt: int, label: str = "Resume") -> Button:
    return create_button(label, Action.RESUME, ActionPayload(run, attempt=attempt), "primary")


def build_resume_buttons(info: RunInfo) -> list[Button]:
    """Return a Resume button if the run has failed or was canceled, and was not imported."""
    is_stopped = info.status in (RunStatus.FAILED, RunStatus.CANCELED)
    is_resumable = is_stopped and info.origin != "imported"
    return [build_resume_button(info.id, info.attempt)] if is_resumable else []


def build_resume_all_button(payload: ActionPayload) -> Button:
    return create_button("Resume all", Action.RESUME_ALL, payload)


def build_stopped_run_buttons(details: AlertDetails, *, is_imported: bool) -> list[Button]:
    """Build the buttons for a stopped run: approve and reject, or re-run and resume."""
    if is_imported:
        return build_step_buttons(details.run, details.step)
    if details.kind == "approval":
        payload = ActionPayload(details.run, details.step, details.attempt)
        return [
            create_button("Show input", Action.SHOW_STEP, payload),
            create_button("Approve", Action.APPROVE, payload, "primary"),
            create_button("Reject", Action.REJECT, payload, "danger"),
        ]
    label = {"in-doubt": "Retry or skip", "fail": "Resume from…"}.get(details.kind, "Resume")
    return [
        *build_step_buttons(details.run, details.step),
        build_resume_button(details.run, details.attempt, label),
    ]
