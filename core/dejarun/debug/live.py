"""Debugging a run while this process executes it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, TypeAlias

from msgspec.structs import replace

from dejarun.common.decisions import ResumeOptions
from dejarun.common.errors import Conflict, NeedsDecision
from dejarun.common.items import Json
from dejarun.common.users import get_user_name
from dejarun.debug import manual_actions
from dejarun.debug.breakpoints import Breakpoints
from dejarun.debug.session import (
    Session,
    SessionListener,
    StepMode,
    StopEvent,
    StopReason,
    create_failure_stop,
)
from dejarun.debug.stack_frames import StackFrame, label_iterations
from dejarun.debug.suspension import RunDetached, Suspension
from dejarun.debug.write_breakpoints import BreakpointPolicy
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import StepFailed, WriteRequest
from dejarun.engine.effect_policies import LivePolicy
from dejarun.engine.execute import get_skip_reason
from dejarun.engine.options import RunOptionsDict, RunResult
from dejarun.engine.runner import Runner, TriggerInput
from dejarun.engine.state import Frame
from dejarun.project import File, Project
from dejarun.records.entries import RunStatus, Step, WaitCondition
from dejarun.runs.inputs import Input, convert_input_items, convert_variables
from dejarun.workflow.model import Node

if TYPE_CHECKING:
    from dejarun.runs.leg import Leg

_SegmentStarter: TypeAlias = "Callable[[], Awaitable[Leg]]"
_StopAction: TypeAlias = Literal["go", "skip", "leave"]

_POLL_INTERVAL_SECONDS = 0.25


async def launch_session(
    project: Project,
    listener: SessionListener,
    breakpoints: Breakpoints,
    file: File,
    input: Input | None = None,
    *,
    variables: Mapping[str, Json] | None = None,
    trigger: str | None = None,
    stop_on_entry: bool = False,
) -> LiveSession:
    """Validate the arguments and create a session whose run starts at `start_execution`."""
    workflow = await project.load(file)
    await project.services.loader.load_runnable(workflow)
    workflow.get_trigger(trigger)
    convert_variables(workflow, variables or {})
    items = None if input is None else convert_input_items(input, project.services)
    session = LiveSession(project, listener, breakpoints)
    session.title = workflow.name
    session.set_next_segment(
        lambda: project.start(
            workflow, items, variables=variables, trigger=trigger, **session.run_options
        ),
        "entry" if stop_on_entry else None,
    )
    return session


async def attach_session(
    project: Project, listener: SessionListener, breakpoints: Breakpoints, run: str
) -> LiveSession:
    """Create a debug session that, once started, pauses `run` and takes it over from the process
    that executes it."""
    info = await project.find_run(run)
    if info.status not in (RunStatus.RUNNING, RunStatus.PAUSED, RunStatus.PENDING):
        raise Conflict(
            f"Run {info.short_id} is {info.status}, so there is nothing to attach to.",
            hint='To walk its record, use "request": "launch" with this "run".',
        )
    session = LiveSession(project, listener, breakpoints)
    session.title, session.run = info.workflow, info.id
    session.set_next_segment(session.claim_run, "pause")
    return session


class LiveSession(Session):
    """Controls a live run for a front end, and implements the runner's `Debugger` protocol."""

    def __init__(
        self, project: Project, listener: SessionListener, breakpoints: Breakpoints
    ) -> None:
        super().__init__(project, listener, breakpoints)
        self.run: str | None = None
        self._actor = get_user_name()
        self._start_next_segment: _SegmentStarter | None = None
        self._segment: Leg | None = None
        self._runner: Runner
        self._first_step = 0
        self._blocks: list[StepExecution] = []
        self._max_stop_depth = -1
        """Stop at the next step whose block depth is at most this."""
        self._stop_next: StopReason | None = None
        self._waited_for: WaitCondition | None = None
        """The wait condition of the run when this segment claimed it."""
        self._step_over_address: str | None = None
        """The address of a step to step over: execution stops after it, and not before."""
        self._suspension: Suspension | None = None
        self._pending_action: asyncio.Future[_StopAction] | None = None
        self._stop_lock = asyncio.Lock()
        self._closing = False
        self._reported_warnings: set[str] = set()
        self._question_token: str | None = None

    @property
    def run_options(self) -> RunOptionsDict:
        return {"by": self._actor, "debugger": self, "on_step": self._report_step_messages}

    # User commands

    def start_execution(self) -> None:
        self._run_in_background(self._run_segments())

    def continue_execution(self, mode: StepMode, *, backwards: bool = False) -> None:
        """Continue execution from the current stop, stepping as `mode` specifies. If stopped at a
        failure, let the step fail."""
        stop = self.get_current_stop()
        if backwards:
            raise Conflict("A live run only goes forwards. Walk its record to go back.")
        self._max_stop_depth = mode.get_max_stop_depth(len(stop.stack) - 1)
        self._resolve_stop("go")

    def request_pause(self) -> None:
        if self._segment and self.stop is None:
            self._segment.pause()

    def skip_step(self) -> None:
        """Skip the failed step, passing its input through, and stop at the next step."""
        self._max_stop_depth = len(self.require_stop_reason("failure").stack) - 1
        self._resolve_stop("skip")

    async def retry_step(
        self,
        options: ResumeOptions,
    ) -> None:
        """Retry the failed step with the saved files, and stop at the next step.

        This is a resume, so it can raise NeedsDecision. The session then stays stopped, and the
        next call is checked against that error's token.
        """
        stack_frame, project = self.require_stop_reason("failure").stack[0], self.project
        record = await project.record(run := self._runner.run.id)
        token, self._question_token = self._question_token, None
        may_repeat = options.yes or options.in_doubt == "retry"
        options = replace(options, token=token if may_repeat else None)
        try:
            await project.supervisor.plan_resume(
                record, options, {}, self.get_current_stop().failure
            )
        except NeedsDecision as error:
            self._question_token = error.token
            raise
        if stack_frame.is_source_current():
            self.listener.on_output(
                f"{stack_frame.workflow.source.name} is as it was. Edits count once saved."
            )
        self.require_stop_reason("failure")  # the stop may have ended during the awaits
        self._step_over_address = stack_frame.address
        arguments = options.to_arguments()
        self.set_next_segment(lambda: project.resume(run, **arguments, **self.run_options))
        self._resolve_stop("leave")

    def submit_approval(self, approved: bool, comment: str | None = None) -> None:
        """Approve or reject the pending approval, and stop at the next step."""
        run, step = self._runner.run.id, self.require_stop_reason("approval").stack[0].address
        self._step_over_address = step
        decide = self.project.decide
        self.set_next_segment(
            lambda: decide(run, approved, step=step, comment=comment, **self.run_options)
        )
        self._resolve_stop("leave")

    async def set_variable(self, stack_frame: StackFrame, name: str, user_input: str) -> Json:
        stop = self.get_current_stop()
        if stop.reason == "write":
            raise Conflict("This request is already resolved. Set it at a breakpoint on the node.")
        if stack_frame.step.frame.variables is not stop.stack[0].step.frame.variables:
            raise Conflict("A caller's variables can be set once its call has returned.")
        value = await stack_frame.evaluate_expression(user_input)
        assert self._suspension is not None
        return await manual_actions.set_variable(
            self._suspension, stop.stack[0], name, value, self._actor
        )

    async def close(self, *, cancel: bool = False) -> None:
        self._closing = True
        if self.stop:
            self._resolve_stop("leave")
        elif self._segment:
            self._segment.cancel() if cancel else self._segment.pause()
        if self._task:
            await self._task
        if cancel and self.run and (await self.project.find_run(self.run)).status == "paused":
            with suppress(Conflict):
                await self.project.cancel(self.run)

    def require_stop_reason(self, reason: StopReason) -> StopEvent:
        if (stop := self.get_current_stop()).reason != reason:
            description = "a failure" if reason == "failure" else "an approval that waits"
            raise Conflict(f"The run is not stopped on {description}.")
        return stop

    def _resolve_stop(self, action: _StopAction) -> None:
        self.get_current_stop()
        assert self._pending_action is not None
        self.stop = self._question_token = None
        self._pending_action.set_result(action)

    # Segments

    def set_next_segment(
        self, start_segment: _SegmentStarter, stop: StopReason | None = None
    ) -> None:
        """Set the callback that starts the next segment. With `stop`, stop at its first step."""
        self._start_next_segment, self._stop_next, self._max_stop_depth = start_segment, stop, -1

    async def claim_run(self) -> Leg:
        assert self.run is not None
        project = self.project
        if (info := await project.find_run(self.run)).status == "running":
            self.listener.on_output(f"Waiting for run {info.short_id} to finish its step…")
            await project.pause(self.run)
            while info.status == "running" and not self._closing:
                await asyncio.sleep(_POLL_INTERVAL_SECONDS / 5)
                info = await project.find_run(self.run)
        if self._closing:
            raise RunDetached
        self._waited_for = info.waiting
        return await project.carry_on(self.run, **self.run_options)

    async def _run_segments(self) -> None:
        result = None
        while (start := self._start_next_segment) and not self._closing:
            self._start_next_segment = result = None
            try:
                segment = self._segment = await start()
                if self.run is None:
                    self.listener.on_output(f"Started run {segment.runner.run.short_id}.")
                self.run = segment.id
                initial_notes = list(segment.notes)
                for note in initial_notes:
                    self.listener.on_output(note)
                if self._closing:
                    segment.pause()
                result = await segment.result()
                for note in result.notes[len(initial_notes) :]:
                    self.listener.on_output(note)
            except RunDetached:
                continue
            finally:
                self._segment = None
            if result.status is RunStatus.PAUSED:
                self.set_next_segment(
                    self.claim_run, "pause"
                )  # an approval, or a pause during a `wait`
        if not self._closing:
            self.listener.on_ended(self._report_result(result) if result else 3)

    def _report_result(self, result: RunResult) -> int:
        short, error = self._runner.run.short_id, result.error
        if error:
            self._report_warning(f"Run {short} failed at `{error.step}`: {error.message}")
        else:
            self.listener.on_output(f"Run {short} is {result.status}.")
        return 3 if result.needs_decision else int(result.status is not RunStatus.COMPLETED)

    def _report_step_messages(self, step: Step) -> None:
        if messages := step.messages:
            for line in messages.logs:
                self.listener.on_output(f"{step.address}: {line}")
            for warning in messages.warnings:
                if warning not in self._reported_warnings:
                    self._reported_warnings.add(warning)
                    self._report_warning(f"{step.address}: {warning}")

    # The `Debugger` protocol

    def attach_runner(self, runner: Runner) -> None:
        self._runner, self._first_step = runner, -1

    def wrap_policy(self, policy: LivePolicy) -> LivePolicy:
        return BreakpointPolicy(policy, self.breakpoints, self._stop_before_writes)

    async def intercept_step(
        self, frame: Frame, node: Node, earlier: Step | None, trigger_input: TriggerInput
    ) -> None:
        runner = self._runner
        if self._first_step < 0:
            self._first_step = runner.next_id
        inputs = trigger_input[0] if trigger_input else runner.resolve_links(frame, node.inputs)
        items = trigger_input[1] if trigger_input else await runner.step_index.load_items(inputs)
        step = runner.create_step_context(frame, node, inputs, items)
        if not get_skip_reason(step) and (stop := await self._find_stop_event(step, earlier)):
            await self._suspend_at_frame(stop, StackFrame(step))
        self._blocks.append(step)
        try:
            try:
                await runner.run_step(frame, node, earlier, trigger_input)
            finally:
                self._blocks.pop()
        except StepFailed as failed:
            # A block fails with the failure of an inner step, at which the debugger already
            # stopped.
            if failed.failure.step != step.address or not self.breakpoints.on_failure:
                raise
            if self._closing:
                raise
            record = runner.step_index.by_address[step.address]
            step.clock, step.seed = record.clock, record.seed
            if (
                await self._suspend_at_frame(
                    create_failure_stop(failed.failure), StackFrame(step, record)
                )
                != "skip"
            ):
                raise
            await manual_actions.skip_step(runner, step, self._actor)

    async def _find_stop_event(self, step: StepExecution, earlier: Step | None) -> StopEvent | None:
        runner, waited_for, address = self._runner, self._waited_for, step.address
        was_waiting = waited_for is not None and waited_for.step == address
        if address == self._step_over_address:
            self._step_over_address, self._max_stop_depth = None, len(self._blocks)
            return None
        if earlier and earlier.id < self._first_step and step.node.is_block and not was_waiting:
            return None  # re-entering a block that contains the resume point
        stop = None
        if node_breakpoints := self.breakpoints.list_for_node(
            step.frame.workflow.file, step.node.id
        ):
            matches = []
            for breakpoint in () if was_waiting else node_breakpoints:
                if match := await breakpoint.match_items(step, self._report_warning):
                    breakpoint.hits += 1
                    matches.append((breakpoint, match, breakpoint.hits))
            stop = await self._trigger_breakpoints(step, matches)
        if waited_for and was_waiting and waited_for.reason == "approval":
            return StopEvent("approval", waited_for.message or f"`{address}` waits for approval.")
        if stop is None and (
            reason := self._stop_next or (runner.pause_requested.is_set() and "pause")
        ):
            return StopEvent(reason)
        return stop or (StopEvent("step") if len(self._blocks) <= self._max_stop_depth else None)

    async def _stop_before_writes(
        self, step: StepExecution, writes: Sequence[WriteRequest]
    ) -> None:
        count = "1 write" if len(writes) == 1 else f"{len(writes):,} writes"
        stop = StopEvent("write", f"`{step.address}` is about to send {count}.", writes[0].item)
        async with self._stop_lock:
            await self._suspend_at_frame(stop, StackFrame(step, writes=writes))

    async def _suspend_at_frame(self, stop: StopEvent, stack_frame: StackFrame) -> _StopAction:
        """Pause the run until the user's next command. Raises RunDetached if the segment ends."""
        runner, waiting = self._runner, self._waited_for
        if not (waiting and waiting.step == stack_frame.address and waiting.reason != "pause"):
            waiting = WaitCondition(
                "pause", stack_frame.address, f"Stopped in the debugger ({stop.reason})."
            )
        self._waited_for = self._stop_next = None
        blocks = [StackFrame(b) for b in reversed(self._blocks) if b.address != stack_frame.address]
        stop.stack = label_iterations([stack_frame, *blocks])
        suspension = self._suspension = Suspension(runner, waiting)
        with suspension.suspend_timeouts():
            await suspension.pause_run()
            runner.pause_requested.clear()
            try:
                action = "leave" if self._closing else await self._wait_for_action(stop, suspension)
            except asyncio.CancelledError:
                action = "leave"
            if action == "leave":
                raise suspension.detach_run()
            if not await suspension.reclaim_run(self._actor):
                self._report_lost_run()
                raise suspension.detach_run()
        return action

    async def _wait_for_action(self, stop: StopEvent, suspension: Suspension) -> _StopAction:
        action: asyncio.Future[_StopAction] = asyncio.get_running_loop().create_future()
        self._pending_action = action
        self._publish_stop(stop)
        while not (await asyncio.wait([action], timeout=_POLL_INTERVAL_SECONDS))[0]:
            if await suspension.is_lost() and self.stop:
                self._report_lost_run()
                self._resolve_stop("leave")
        return action.result()

    def _report_lost_run(self) -> None:
        self._report_warning(
            f"Run {self._runner.run.short_id} was continued or canceled somewhere else."
        )
        self.run = None
