"""Executes a draft against recorded runs, and sends nothing. Start at `Project.replay`."""

from dejarun.records.usage import ModelAnswer
from dejarun.replay.answers import AnswerComparison, LiveCallEstimate
from dejarun.replay.history_source import HistorySource
from dejarun.replay.recording import RecordedRequest, Recording, RecordingSource, build_recording
from dejarun.replay.replayer import Replayer
from dejarun.replay.report import (
    FailureGroup,
    ReplayJson,
    ReplayProgress,
    ReplayReport,
    RequestGroup,
    replay_runs,
)
from dejarun.replay.result import ReplayedStep, ReplayResult, ReplayVerdict
from dejarun.replay.source import ReplaySource
from dejarun.replay.step import ReplayedRequest
from dejarun.replay.writes import WriteChange

__all__ = [
    "AnswerComparison",
    "FailureGroup",
    "HistorySource",
    "LiveCallEstimate",
    "ModelAnswer",
    "RecordedRequest",
    "Recording",
    "RecordingSource",
    "ReplayJson",
    "ReplayProgress",
    "ReplayReport",
    "ReplayResult",
    "ReplaySource",
    "ReplayVerdict",
    "ReplayedRequest",
    "ReplayedStep",
    "Replayer",
    "RequestGroup",
    "WriteChange",
    "build_recording",
    "replay_runs",
]
