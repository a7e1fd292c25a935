"""Debugging: breakpoints, stepping and inspection, of a live run or a recorded one.

A front end opens a session with `launch_session`, `attach_session` or `open_recorded_session`,
passes a `SessionListener`, and calls `start_execution`. It needs no knowledge of runs.
"""

from dejarun.debug.breakpoints import Breakpoint, Breakpoints
from dejarun.debug.live import LiveSession, attach_session, launch_session
from dejarun.debug.recorded import RecordedSession, open_recorded_session
from dejarun.debug.session import Session, SessionListener, StepMode, StopEvent
from dejarun.debug.stack_frames import LazyValue, StackFrame

__all__ = [
    "Breakpoint",
    "Breakpoints",
    "LazyValue",
    "LiveSession",
    "RecordedSession",
    "Session",
    "SessionListener",
    "StackFrame",
    "StepMode",
    "StopEvent",
    "attach_session",
    "launch_session",
    "open_recorded_session",
]
