"""Action ids and payloads of buttons and menus. A payload never contains run data or config."""

from enum import StrEnum
from typing import Literal, Self

import msgspec

from dejarun_bot.slack.blocks import Button


class Action(StrEnum):
    RERUN = "rerun"
    RERUN_ALL = "rerun-all"
    RERUN_RUNS = "rerun-runs"
    REPLAY = "replay"
    FIND_FIX = "find-fix"
    CONFIRM = "confirm"
    DECLINE = "decline"
    EDIT = "edit"
    TRY_EDIT = "try-edit"
    SHOW_STEP = "show-step"
    ITERATIONS = "iterations"
    PICK_ITERATION = "pick-iteration"
    ALERT_RUNS = "alert-runs"
    PICK_RUN = "pick-run"
    RESUME = "resume"
    RESUME_ALL = "resume-all"
    CONFIRM_RESUME_ALL = "confirm-resume-all"
    REFRESH_HOME = "refresh-home"
    ANSWER = "answer"
    APPROVE = "approve"
    REJECT = "reject"


class ActionPayload(msgspec.Struct, frozen=True, omit_defaults=True):
    run: str = ""
    step: str = ""
    attempt: int = 0
    """The attempt that was displayed, so that a stale click cannot act on a later attempt."""
    alert: int = 0
    page: int | None = None
    memo: str = ""
    """The id of the stored prompt or edited config that this control refers to."""
    choice: str = ""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)


def create_button(
    label: str,
    action: Action,
    payload: ActionPayload,
    style: Literal["primary", "danger"] | None = None,
) -> Button:
    # Action ids must be unique within a row, and a row can contain one action twice.
    return Button(label, f"{action}:{label}", str(payload), style)


def parse_action_id(action_id: str) -> Action:
    return Action(action_id.partition(":")[0])
