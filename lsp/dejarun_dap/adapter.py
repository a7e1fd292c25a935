"""Handle the DAP requests of one debug session and send its events."""

from __future__ import annotations

import asyncio
import gc
import signal
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

import dejarun.debug as debug
from dejarun import Conflict, DejarunError, Json, NotFound, Project, Settings, UsageError
from dejarun.debug import Breakpoint, Breakpoints, Session, StackFrame, StepMode, StopEvent
from dejarun_dap import arguments as argument_types
from dejarun_dap import console
from dejarun_dap.launch_input import load_launch_input
from dejarun_dap.sources import Sources, parse_source
from dejarun_dap.transport import Request, Transport
from dejarun_dap.values import VariableContainer, VariableRegistry

THREAD_ID = 1
CAPABILITIES = {
    "supportsConfigurationDoneRequest": True,
    "supportsConditionalBreakpoints": True,
    "supportsHitConditionalBreakpoints": True,
    "supportsLogPoints": True,
    "supportsEvaluateForHovers": True,
    "supportsClipboardContext": True,
    "supportsExceptionInfoRequest": True,
    "supportTerminateDebuggee": True,
    "exceptionBreakpointFilters": [
        {"filter": "failure", "label": "Stop on failure", "default": True},
        {"filter": "write", "label": "Stop before any write", "default": False},
    ],
}
# Capabilities per session type. The editor hides the buttons of unsupported requests.
LIVE_CAPABILITIES = {
    "supportsSetVariable": True,
    "supportsRestartFrame": True,
    "supportsStepBack": False,
}
RECORDED_CAPABILITIES = {name: not can for name, can in LIVE_CAPABILITIES.items()}

# Maps a stop reason to its DAP reason and a description that overrides the default.
_STOP_REASONS: dict[str, tuple[str, str | None]] = {
    "failure": ("exception", "Paused on a failure"),
    "write": ("write", "Paused at a write"),
    "approval": ("pause", "Waiting for approval"),
    "end": ("step", "No step further"),
}
_SCOPE_EXPRESSIONS = {"Variables": "$vars"}


async def serve_adapter() -> None:
    """Serve requests until the editor disconnects or a signal arrives, then pause any active
    run."""
    gc.freeze()  # so that a collection does not traverse the imported modules while a run opens
    transport = Transport()
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, transport.close)
    async with AsyncExitStack() as stack:
        adapter = Adapter(transport, stack)
        while (request := await transport.receive_request()) is not None:
            if isinstance(request, str):
                adapter.on_output(request, is_problem=True)
            elif request.type == "request":
                await adapter.handle_request(request)
        await adapter.close_session(cancel=False)


class Adapter:
    def __init__(self, transport: Transport, stack: AsyncExitStack) -> None:
        self._transport = transport
        self._stack = stack
        self._client = argument_types.Initialize()
        self._projects: dict[Path, Project] = {}
        self._breakpoints = Breakpoints()
        self._breakpoint_ids: dict[Breakpoint, int] = {}
        self._session: Session | None = None
        self._is_attached = self._is_configured = False
        self._after_response: list[Callable[[], None]] = []
        self._sources = Sources()
        self._values = VariableRegistry(lambda text: self.session.project.secrets.mask_text(text))
        self._frame_ids = count(1)
        self._frames: dict[int, StackFrame] = {}
        self._handlers: dict[
            str, tuple[Callable[[Any], Awaitable[Json]], type[argument_types.Arguments]]
        ] = {
            "initialize": (self._handle_initialize, argument_types.Initialize),
            "launch": (self._handle_launch, argument_types.LaunchArguments),
            "attach": (self._handle_attach, argument_types.LaunchArguments),
            "setBreakpoints": (self._set_breakpoints, argument_types.SetBreakpoints),
            "setExceptionBreakpoints": (self._set_exception_breakpoints, argument_types.Filters),
            "configurationDone": (self._handle_configuration_done, argument_types.Arguments),
            "threads": (self._list_threads, argument_types.Arguments),
            "stackTrace": (self._get_stack_trace, argument_types.StackTrace),
            "source": (self._get_source, argument_types.Source),
            "scopes": (self._list_scopes, argument_types.FrameArguments),
            "variables": (self._list_variables, argument_types.Variables),
            "setVariable": (self._set_variable, argument_types.SetVariable),
            "evaluate": (self._evaluate_expression, argument_types.Evaluate),
            "exceptionInfo": (self._get_exception_info, argument_types.Arguments),
            "continue": (
                partial(self._continue_execution, StepMode.CONTINUE, False),
                argument_types.Arguments,
            ),
            "next": (
                partial(self._continue_execution, StepMode.OVER, False),
                argument_types.Arguments,
            ),
            "stepIn": (
                partial(self._continue_execution, StepMode.INTO, False),
                argument_types.Arguments,
            ),
            "stepOut": (
                partial(self._continue_execution, StepMode.OUT, False),
                argument_types.Arguments,
            ),
            "stepBack": (
                partial(self._continue_execution, StepMode.INTO, True),
                argument_types.Arguments,
            ),
            "reverseContinue": (
                partial(self._continue_execution, StepMode.CONTINUE, True),
                argument_types.Arguments,
            ),
            "pause": (self._handle_pause, argument_types.Arguments),
            "restartFrame": (self._restart_frame, argument_types.FrameArguments),
            "disconnect": (self._handle_disconnect, argument_types.Disconnect),
        }

    @property
    def session(self) -> Session:
        if self._session is None:
            raise Conflict("Nothing is being debugged yet.")
        return self._session

    async def handle_request(self, request: Request) -> None:
        try:
            if request.command not in self._handlers:
                raise UsageError(f"The debugger has no `{request.command}` request.")
            handler, argument_type = self._handlers[request.command]
            body = await handler(msgspec.convert(request.arguments or {}, argument_type))
        except DejarunError as error:
            self._send_error(request, "\n".join(filter(None, [error.message, error.hint])))
        except msgspec.ValidationError as error:
            self._send_error(
                request, f"The arguments of `{request.command}` are not valid: {error}."
            )
        except Exception as error:
            traceback.print_exc()  # a bug in one request handler must not end the run
            self._send_error(
                request, f"Internal error ({type(error).__name__}); see the adapter's log."
            )
        else:
            self._transport.send_response(request, success=True, body=body or {})
        while self._after_response:
            self._after_response.pop(0)()

    async def close_session(self, *, cancel: bool) -> None:
        if self._session:
            await self._session.close(cancel=cancel)

    def _send_error(self, request: Request, message: str) -> None:
        body = {}
        if request.command in ("launch", "attach", "restartFrame", "setVariable"):
            # Pass the message as a variable: braces in `format` are parsed as placeholders.
            error_fields = {"format": "{_text}", "variables": {"_text": message}, "showUser": True}
            body = {"error": {"id": 1, **error_fields}}
        self._transport.send_response(request, success=False, message=message, body=body)

    # Session events

    def on_stopped(self, stop: StopEvent) -> None:
        self._values.clear()
        self._frames = {next(self._frame_ids): stack_frame for stack_frame in stop.stack}
        reason, description = _STOP_REASONS.get(stop.reason, (stop.reason, None))
        body = {
            "description": description,
            "text": stop.text,
            "hitBreakpointIds": [self._breakpoint_ids[point] for point in stop.breakpoints],
        }
        if stop.reason in ("failure", "write", "approval", "end"):
            self.on_output("\n".join(filter(None, [stop.text, self._get_stop_hint(stop)])))
        self._send_location(stop)
        self._transport.send_event(
            "stopped",
            reason=reason,
            threadId=THREAD_ID,
            allThreadsStopped=True,
            **{key: value for key, value in body.items() if value},
        )

    def on_output(self, text: str, *, is_problem: bool = False) -> None:
        self._transport.send_event(
            "output", category="stderr" if is_problem else "console", output=f"{text}\n"
        )

    def on_ended(self, status: int) -> None:
        self._transport.send_event("exited", exitCode=status)
        self._transport.send_event("terminated")

    def _send_location(self, stop: StopEvent) -> None:
        """Send a `dejarun/location` event with each stack frame's step and item, outermost first.

        The language server uses it to select the values for inlay hints.
        """
        frames = [
            {"uri": f.workflow.file.as_uri(), "run": f.run_id, "step": f.address, "item": f.item}
            for f in reversed(stop.stack)
        ]
        self._transport.send_event("dejarun/location", frames=frames)

    def _get_stop_hint(self, stop: StopEvent) -> str | None:
        advice = {"failure": console.FAILURE_HINT, "approval": console.APPROVAL_HINT}
        return advice.get(stop.reason) if isinstance(self._session, debug.LiveSession) else None

    # Session lifecycle

    async def _handle_initialize(self, client: argument_types.Initialize) -> Json:
        self._client = client
        self._after_response.append(partial(self._transport.send_event, "initialized"))
        return CAPABILITIES | dict.fromkeys(LIVE_CAPABILITIES, True)

    async def _handle_launch(self, arguments: argument_types.LaunchArguments) -> None:
        directory = Path(arguments.cwd or ".")
        file = (directory / arguments.program).resolve() if arguments.program else None
        project = await self._open_project(file or directory, arguments.environment)
        breakpoints = self._breakpoints
        if arguments.no_debug:
            breakpoints = Breakpoints()
            breakpoints.on_failure = False
        session_arguments, stop_on_entry = (
            (project, self, breakpoints),
            arguments.stop_on_entry and not arguments.no_debug,
        )
        if arguments.run:
            recorded = await debug.open_recorded_session(
                *session_arguments, arguments.run, file=file, stop_on_entry=stop_on_entry
            )
            return self._set_session(recorded, RECORDED_CAPABILITIES)
        if file is None:
            raise UsageError("Give `program`, a workflow file, or `run`, a recorded run.")
        live = await debug.launch_session(
            *session_arguments,
            file,
            await load_launch_input(project, arguments),
            variables=arguments.vars,
            trigger=arguments.trigger,
            stop_on_entry=stop_on_entry,
        )
        return self._set_session(live, LIVE_CAPABILITIES)

    async def _handle_attach(self, arguments: argument_types.LaunchArguments) -> None:
        if not arguments.run:
            raise UsageError("Give `run`: an id, or `last`.")
        project = await self._open_project(Path(arguments.cwd or ".", arguments.program or "."))
        self._set_session(
            await debug.attach_session(project, self, self._breakpoints, arguments.run),
            LIVE_CAPABILITIES,
        )
        self._is_attached = True

    async def _open_project(self, path: Path, environment: str | None = None) -> Project:
        root = Settings.from_path(path).root
        if environment or root not in self._projects:
            project = Project(path, environment=environment)
            self._projects[root] = await self._stack.enter_async_context(project)
        return self._projects[root]

    def _set_session(self, session: Session, capabilities: Json) -> None:
        if self._session:
            raise Conflict("This adapter already has a run.")
        self._session = session
        self._after_response.append(
            partial(self._transport.send_event, "capabilities", capabilities=capabilities)
        )
        if self._is_configured:
            self._after_response.append(session.start_execution)

    async def _handle_configuration_done(self, _: argument_types.Arguments) -> None:
        if self._session and not self._is_configured:
            self._after_response.append(self._session.start_execution)
        self._is_configured = True

    async def _handle_disconnect(self, arguments: argument_types.Disconnect) -> None:
        cancel = arguments.terminate_debuggee
        await self.close_session(cancel=not self._is_attached if cancel is None else cancel)
        self._transport.close()

    # Breakpoints

    async def _set_breakpoints(self, arguments: argument_types.SetBreakpoints) -> Json:
        line_offset = not self._client.lines_start_at_1
        file, source_reference = parse_source(arguments.source)
        requested = [
            Breakpoint(b.line + line_offset, b.condition, b.hit_condition, b.log_message)
            for b in arguments.breakpoints
        ]
        try:
            project = self._session.project if self._session else await self._open_project(file)
            workflow = (
                self._sources.get_workflow(source_reference)
                if source_reference
                else await project.load(file)
            )
        except UsageError as error:
            return {
                "breakpoints": [{"verified": False, "message": error.message} for _ in requested]
            }
        bound = await self._breakpoints.replace_for_workflow(
            project, workflow, requested, source_reference
        )
        ids = self._breakpoint_ids
        return {
            "breakpoints": [
                {"id": ids.setdefault(point, len(ids) + 1), "line": point.line - line_offset}
                | {"verified": not point.binding_error}
                | ({"message": point.binding_error} if point.binding_error else {})
                for point in bound
            ]
        }

    async def _set_exception_breakpoints(self, arguments: argument_types.Filters) -> None:
        self._breakpoints.on_failure = "failure" in arguments.filters
        self._breakpoints.before_write = "write" in arguments.filters

    # Execution control

    async def _continue_execution(
        self, step_mode: StepMode, backwards: bool, _: argument_types.Arguments
    ) -> Json:
        self.session.continue_execution(step_mode, backwards=backwards)
        return {"allThreadsContinued": True}

    async def _handle_pause(self, _: argument_types.Arguments) -> None:
        self.session.request_pause()

    async def _restart_frame(self, frame: argument_types.FrameArguments) -> None:
        if self._get_frame(frame.frame_id) is not self.session.get_current_stop().stack[0]:
            raise Conflict("Only the failed step itself can be tried again.")
        await self._execute_command("retry", "")

    async def _execute_command(self, name: str, argument_text: str) -> str:
        output = await console.execute_console_command(self.session, name, argument_text)
        if self.session.stop is None and name != "help":
            self._transport.send_event("continued", threadId=THREAD_ID, allThreadsContinued=True)
        elif name == "item":
            self._send_location(self.session.get_current_stop())
            self._invalidate_areas("stacks", "variables")
        return output

    def _invalidate_areas(self, *areas: str) -> None:
        if self._client.supports_invalidated_event:
            self._after_response.append(
                partial(self._transport.send_event, "invalidated", areas=areas)
            )

    # Inspection

    def _get_frame(self, frame_id: int | None) -> StackFrame:
        top = self.session.get_current_stop().stack[0]
        if frame_id is not None and frame_id not in self._frames:
            raise NotFound("The run has moved on from this frame.")
        return top if frame_id is None else self._frames[frame_id]

    async def _list_threads(self, _: argument_types.Arguments) -> Json:
        return {
            "threads": [{"id": THREAD_ID, "name": self._session.title if self._session else "run"}]
        }

    async def _get_stack_trace(self, page: argument_types.StackTrace) -> Json:
        self.session.get_current_stop()
        frames = [
            {
                "id": id,
                "name": stack_frame.title,
                "source": self._sources.describe_source(stack_frame),
                "line": stack_frame.node.line - (not self._client.lines_start_at_1),
                "column": int(self._client.columns_start_at_1),
                "canRestart": bool(stack_frame.record and stack_frame.record.error) and not index,
            }
            for index, (id, stack_frame) in enumerate(self._frames.items())
        ]
        page_frames = frames[page.start_frame :][: page.levels or None]
        return {"stackFrames": page_frames, "totalFrames": len(frames)}

    async def _get_source(self, source: argument_types.Source) -> Json:
        text = self._sources.get_workflow(source.source_reference).source.text
        return {"content": self.session.project.secrets.mask_text(text)}

    async def _list_scopes(self, frame: argument_types.FrameArguments) -> Json:
        stack_frame = self._get_frame(frame.frame_id)
        return {
            "scopes": [
                {
                    "name": name,
                    "expensive": False,
                    "variablesReference": self._values.register_container(
                        VariableContainer(
                            scope,
                            _SCOPE_EXPRESSIONS.get(name),
                            stack_frame if name == "Variables" else None,
                        )
                    ),
                }
                for name, scope in (await stack_frame.build_scopes()).items()
            ]
        }

    async def _list_variables(self, arguments: argument_types.Variables) -> Json:
        self.session.get_current_stop()
        children = self._values.list_children(
            arguments.variables_reference, arguments.filter, arguments.start, arguments.count
        )
        return {"variables": await children}

    async def _set_variable(self, change: argument_types.SetVariable) -> Json:
        stack_frame = self._values.get_container(change.variables_reference).variables_of
        if stack_frame is None:
            raise UsageError("Only a whole variable can be set, in the Variables scope.")
        value = await self.session.set_variable(stack_frame, change.name, change.value)
        self._invalidate_areas("variables")  # the config may read it
        return self._values.describe_value(value)

    async def _evaluate_expression(self, arguments: argument_types.Evaluate) -> Json:
        if arguments.context == "repl" and (
            command := console.parse_console_command(arguments.expression)
        ):
            return {"result": await self._execute_command(*command), "variablesReference": 0}
        value = await self._get_frame(arguments.frame_id).evaluate_expression(arguments.expression)
        if arguments.context == "clipboard":
            return {"result": self._values.format_full_value(value), "variablesReference": 0}
        description = self._values.describe_value(value)
        return {"result": description.pop("value"), **description}

    async def _get_exception_info(self, _: argument_types.Arguments) -> Json:
        stop = self.session.get_current_stop()
        if stop.failure is None:
            raise Conflict("The run is not stopped on a failure.")
        text = "\n".join(filter(None, [stop.failure.message, self._get_stop_hint(stop)]))
        return {"exceptionId": stop.failure.kind, "description": text, "breakMode": "always"}
