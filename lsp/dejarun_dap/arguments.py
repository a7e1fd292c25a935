"""The DAP request arguments that the adapter uses. Unknown keys are ignored."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field


class Arguments(Struct, rename="camel"):
    pass


class Initialize(Arguments):
    lines_start_at_1: bool = field(default=True, name="linesStartAt1")
    columns_start_at_1: bool = field(default=True, name="columnsStartAt1")
    supports_invalidated_event: bool = False


class LaunchArguments(Arguments):
    """The arguments of the `launch` and `attach` requests."""

    program: str | None = None
    run: str | None = None
    cwd: str | None = None
    input: list[Any] | dict[str, Any] | str | None = None
    input_json: str | None = None
    """The input as JSON text, which a JavaScript client passes on without rounding numbers."""
    input_run: str | None = None
    """A run whose input is used."""
    vars: dict[str, Any] = {}
    trigger: str | None = None
    environment: str | None = None
    stop_on_entry: bool = False
    no_debug: bool = False


class Source(Arguments):
    path: str | None = None
    source_reference: int = 0


class SourceBreakpoint(Arguments):
    line: int
    condition: str | None = None
    hit_condition: str | None = None
    log_message: str | None = None


class SetBreakpoints(Arguments):
    source: Source
    breakpoints: list[SourceBreakpoint] = []


class Filters(Arguments):
    filters: list[str]


class StackTrace(Arguments):
    start_frame: int = 0
    levels: int = 0


class FrameArguments(Arguments):
    frame_id: int


class Variables(Arguments):
    variables_reference: int
    filter: str | None = None
    start: int = 0
    count: int = 0


class SetVariable(Arguments):
    variables_reference: int
    name: str
    value: str


class Evaluate(Arguments):
    expression: str
    frame_id: int | None = None
    context: str | None = None


class Disconnect(Arguments):
    terminate_debuggee: bool | None = None
