"""dejarun: a workflow engine built for the moment a workflow breaks.

Start at `Project`. Names are imported on first use, because imports dominate a short command.
"""

from __future__ import annotations

import importlib

TYPE_CHECKING = False  # importing `typing` would slow the start of every JavaScript worker

if TYPE_CHECKING:
    from typing import Any

    from dejarun.common.decisions import (
        CONFIRM,
        SEND,
        Choice,
        Question,
        ResumeOptions,
        format_answer_commands,
    )
    from dejarun.common.errors import (
        Command,
        Conflict,
        DejarunError,
        Failure,
        HistoryError,
        InvalidWorkflow,
        NeedsDecision,
        NodeError,
        NoRecord,
        NotFound,
        Problem,
        UsageError,
    )
    from dejarun.common.items import Item, Json, decode_json, encode_json, format_path
    from dejarun.common.suggestions import format_suggestion
    from dejarun.common.text_formatting import format_count, format_duration
    from dejarun.config.settings import Limits, Settings
    from dejarun.engine.options import RunResult
    from dejarun.nodes.binary import Attachment
    from dejarun.project import Project
    from dejarun.records.effects import Effect
    from dejarun.records.entries import RunInfo, RunStatus, Step, StepStatus, WaitCondition
    from dejarun.records.events import Event
    from dejarun.rerun.diff import Change
    from dejarun.rerun.result import Confirmation, RerunResult
    from dejarun.rerun.target import RerunTarget
    from dejarun.runs.inputs import RawVariable, parse_variables
    from dejarun.runs.leg import Leg
    from dejarun.runs.recorded import RecordedRun
    from dejarun.runs.user_actions import UserAction
    from dejarun.workflow.model import Node, Workflow

__all__ = [
    "CONFIRM",
    "SEND",
    "Attachment",
    "Change",
    "Choice",
    "Command",
    "Confirmation",
    "Conflict",
    "DejarunError",
    "Effect",
    "Event",
    "Failure",
    "HistoryError",
    "InvalidWorkflow",
    "Item",
    "Json",
    "Leg",
    "Limits",
    "NeedsDecision",
    "NoRecord",
    "Node",
    "NodeError",
    "NotFound",
    "Problem",
    "Project",
    "Question",
    "RawVariable",
    "RecordedRun",
    "RerunResult",
    "RerunTarget",
    "ResumeOptions",
    "RunInfo",
    "RunResult",
    "RunStatus",
    "Settings",
    "Step",
    "StepStatus",
    "UsageError",
    "UserAction",
    "WaitCondition",
    "Workflow",
    "decode_json",
    "encode_json",
    "format_answer_commands",
    "format_count",
    "format_duration",
    "format_path",
    "format_suggestion",
    "parse_variables",
]

_EXPORTS_BY_MODULE = {
    "common.decisions": [
        "CONFIRM",
        "SEND",
        "Choice",
        "Question",
        "ResumeOptions",
        "format_answer_commands",
    ],
    "common.errors": [
        "Command",
        "Conflict",
        "DejarunError",
        "Failure",
        "HistoryError",
        "InvalidWorkflow",
        "NeedsDecision",
        "NodeError",
        "NoRecord",
        "NotFound",
        "Problem",
        "UsageError",
    ],
    "common.items": ["Item", "Json", "decode_json", "encode_json", "format_path"],
    "common.suggestions": ["format_suggestion"],
    "common.text_formatting": ["format_count", "format_duration"],
    "config.settings": ["Limits", "Settings"],
    "engine.options": ["RunResult"],
    "nodes.binary": ["Attachment"],
    "project": ["Project"],
    "records.effects": ["Effect"],
    "records.entries": ["RunInfo", "RunStatus", "Step", "StepStatus", "WaitCondition"],
    "records.events": ["Event"],
    "rerun.diff": ["Change"],
    "rerun.result": ["Confirmation", "RerunResult"],
    "rerun.target": ["RerunTarget"],
    "runs.inputs": ["RawVariable", "parse_variables"],
    "runs.leg": ["Leg"],
    "runs.recorded": ["RecordedRun"],
    "runs.user_actions": ["UserAction"],
    "workflow.model": ["Node", "Workflow"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _EXPORTS_BY_MODULE.items():
            if name in names:
                value = globals()[name] = getattr(
                    importlib.import_module(f"dejarun.{module}"), name
                )
                return value
        raise AttributeError(f"module 'dejarun' has no attribute {name!r}")
