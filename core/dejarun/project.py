"""`Project`, the Python API through which every front end uses dejarun."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, TypedDict, Unpack

from dejarun.common.decisions import ResumeOptions
from dejarun.common.errors import Conflict, HistoryError, Problem, UsageError
from dejarun.common.items import Item, Json
from dejarun.common.users import get_user_name
from dejarun.config.settings import Limits, Settings
from dejarun.engine.services import Services
from dejarun.runs.inputs import Input, convert_input_items

if TYPE_CHECKING:
    from ssl import SSLContext

    from yarl import URL

    from dejarun.engine.options import RunOptionsDict, RunResult
    from dejarun.records.entries import RunInfo, Step
    from dejarun.records.events import Event
    from dejarun.replay import (
        LiveCallEstimate,
        Replayer,
        ReplayProgress,
        ReplayReport,
        ReplayResult,
    )
    from dejarun.rerun.result import RerunResult
    from dejarun.rerun.target import RerunTarget
    from dejarun.runs.leg import Leg
    from dejarun.runs.reader import RunReader
    from dejarun.runs.recorded import RecordedRun
    from dejarun.runs.supervisor import Supervisor
    from dejarun.runs.user_actions import UserAction
    from dejarun.sandbox.pool import Sandbox
    from dejarun.secrets import Secrets
    from dejarun.workflow.loader import ModuleResolver
    from dejarun.workflow.model import Node, Workflow

    class StartOptions(RunOptionsDict, total=False):
        """The keyword arguments of `Project.start`."""

        variables: Mapping[str, Json] | None
        trigger: str | None
        until: str | None
        history: bool
        paused: bool

    class TargetOptions(TypedDict, total=False):
        """The keyword arguments of `Project.target`."""

        run: str | None
        draft: str | None
        config: Mapping[str, Json] | str | None
        input: Input | None
        variables: Mapping[str, Json] | None


File: TypeAlias = "str | os.PathLike[str] | Workflow"
"""A workflow file, or the `Workflow` that `Project.load` returned for it."""


class Project:
    """A directory of workflows, and their history. Use it with `async with`.

    The engine is imported lazily, so that read-only commands start faster.
    """

    def __init__(
        self, start: str | os.PathLike[str] = ".", *, environment: str | None = None
    ) -> None:
        """Find the project root by searching upward from `start`, a file or a directory.

        `environment` names an `[environments.NAME]` table, and defaults to `DEJARUN_ENV`.
        """
        name = environment or os.environ.get("DEJARUN_ENV") or None
        self.services = Services(
            Settings.from_path(Path(start)).select_environment(name),
            _create_module_resolver,
            is_environment_explicit=bool(environment),
        )
        self._active_runs: dict[str, Leg] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancel this process's active runs, wait for their writes, and release all resources."""
        try:
            if "supervisor" in vars(self):
                try:
                    if self.supervisor.has_executed:
                        with suppress(HistoryError):
                            await self.start_failure_handlers()
                finally:
                    await self.supervisor.close()
        finally:
            await self.services.close()

    @property
    def settings(self) -> Settings:
        return self.services.settings

    @property
    def root(self) -> Path:
        return self.settings.root

    @property
    def limits(self) -> Limits:
        """The `[limits]` table of dejarun.toml, with its defaults."""
        return self.services.limits

    @property
    def secrets(self) -> Secrets:
        """The project's credentials and environment variables, and the masking of their values."""
        return self.services.secrets

    def prestart_worker(self) -> None:
        """Start a JavaScript worker now, so that its startup overlaps the caller's imports."""
        self.services.sandbox.prestart_worker()

    def select_proxy(self, url: str) -> str | None:
        """Return the proxy for `url`, or None. Raises NodeError if its variable is invalid."""
        from dejarun.http import select_proxy

        return select_proxy(self.services, url)

    def select_ssl_context(self, url: URL) -> SSLContext | bool:
        """Return aiohttp's `ssl` argument. Raises NodeError if `SSL_CERT_FILE` is invalid."""
        from dejarun.http import select_ssl_context

        return select_ssl_context(self.services, url)

    async def check_history_writable(self) -> None:
        """Raise HistoryError if the history cannot be written."""
        await self.services.history.check_writable()

    # Files

    def read_file(self, file: Path) -> str:
        """Read a text file. Raises UsageError if it is unreadable or over `limits.file_bytes`."""
        return self.services.loader.read_file(file)

    def list_workflow_files(self) -> list[Path]:
        """Return the path of every workflow file in the project."""
        return self.services.loader.list_files()

    async def load(self, file: File, draft: str | None = None) -> Workflow:
        """Parse and check a file, or `draft` as its text. Errors are in the result's `problems`.

        A relative path starts at the project directory.
        """
        if not isinstance(file, str | os.PathLike):
            return (
                file
                if draft is None
                else await self.services.loader.load_workflow(file.file, draft)
            )
        return await self.services.loader.load_workflow((self.root / file).resolve(), draft)

    async def check(self, files: Iterable[File] | None = None) -> list[Problem]:
        """Return every problem in these workflows, by default all, and in those that they call."""
        loader = self.services.loader
        workflows = [
            await self.load(file)
            for file in (self.list_workflow_files() if files is None else files)
        ]
        problems = [
            problem
            for workflow in workflows
            for problem in (await loader.load_with_callees(workflow))[1]
        ]
        from dejarun.workflow.routes import find_route_conflicts

        problems += await find_route_conflicts(loader, workflows)
        unique = dict.fromkeys(problems + loader.find_name_conflicts(workflows))
        return sorted(unique, key=lambda problem: (problem.file, problem.line, problem.column))

    # Executing runs

    async def start(
        self,
        file: File,
        input: Input | None = None,
        *,
        variables: Mapping[str, Json] | None = None,
        trigger: str | None = None,
        until: str | None = None,
        history: bool = True,
        paused: bool = False,
        **options: Unpack[RunOptionsDict],
    ) -> Leg:
        """Start a run and return its handle immediately. Its `result()` waits for the run."""
        workflow = await self.load(file)
        from dejarun.engine.options import RunOptions

        if paused and not history:
            raise UsageError("A run without history cannot be paused: nothing could continue it.")
        # Loading registers the secrets to mask in `input`.
        await self.services.loader.load_runnable(workflow)
        return await self.supervisor.start_run(
            workflow,
            [Item({})] if input is None else convert_input_items(input, self.services),
            variables or {},
            RunOptions(**options),
            trigger=trigger,
            until=until,
            recorded=history,
            paused=paused,
        )

    async def run(
        self, file: File, input: Input | None = None, **options: Unpack[StartOptions]
    ) -> RunResult:
        """Run a workflow until it ends or pauses. A failed run is a result, not an exception."""
        return await (await self.start(file, input, **options)).result()

    async def resume(
        self,
        run: str | RunInfo,
        *,
        start: str | None = None,
        keep: bool = False,
        variables: Mapping[str, Json] | None = None,
        in_doubt: Literal["retry", "skip"] | None = None,
        yes: bool = False,
        answers: Mapping[str, str] | None = None,
        token: str | None = None,
        **options: Unpack[RunOptionsDict],
    ) -> Leg:
        """Start a new attempt of `run` with the current workflow files.

        Raises NeedsDecision with every open question. `answers` maps their ids to choice ids, and
        `token` comes from that error: Conflict is raised if the files or the run changed since.
        """
        self.services.sandbox.prestart_worker()
        from dejarun.engine.options import RunOptions

        return await self.supervisor.resume_run(
            await (self.record(run) if isinstance(run, str) else self.load_record(run)),
            RunOptions(**options),
            variables or {},
            ResumeOptions(start, keep, in_doubt, yes, dict(answers or {}), token),
        )

    async def carry_on(
        self, run: str, *, steps: int | None = None, **options: Unpack[RunOptionsDict]
    ) -> Leg:
        """Continue a paused run in this process; with `steps`, pause again after that many."""
        from dejarun.engine.options import RunOptions

        record = await self.record(run)
        return await self.supervisor.continue_run(record, RunOptions(**options), steps=steps)

    async def decide(
        self,
        run: str,
        approved: bool,
        *,
        step: str | None = None,
        comment: str | None = None,
        **options: Unpack[RunOptionsDict],
    ) -> Leg:
        """Approve or reject the pending approval of `run`, and continue it in this process.

        Raises Conflict if no approval is pending, or if `step` is set and is not the waiting step.
        """
        from dejarun.engine.options import RunOptions
        from dejarun.records.entries import Decision

        record, run_options = await self.record(run), RunOptions(**options)
        info, waiting = record.info, record.info.waiting
        if waiting is None or waiting.reason != "approval" or step not in (None, waiting.step):
            subject = "an approval" if step is None else f"the approval of `{step}`"
            raise Conflict(f"Run {info.short_id} is not waiting for {subject}.")
        decision = Decision(
            waiting.step, approved, run_options.by or get_user_name(), time.time(), comment
        )
        return await self.supervisor.continue_run(record, run_options, decision=decision)

    async def start_failure_handlers(self) -> None:
        """Start the `on_failure` workflow of each failure that is unhandled, as after a crash."""
        await self.recover_orphaned_runs()
        await self.supervisor.failure_handlers.start_pending()

    async def wait_for_failure_handlers(self) -> list[RunInfo]:
        """Wait for this process's failure handlers. Return those started since the last call."""
        return await self.supervisor.failure_handlers.wait_until_finished()

    async def pause(self, run: str) -> RunInfo:
        """Request that `run` pause before its next step. Any process may be executing it."""
        from dejarun.runs.stop_requests import pause_run

        return await pause_run(self._reader, run)

    async def cancel(self, run: str) -> RunInfo:
        """Cancel a running or paused run. Writes in flight finish, and it can be resumed."""
        from dejarun.runs.stop_requests import cancel_run

        return await cancel_run(self._reader, run)

    async def settled(self, run: str) -> RunInfo:
        """Wait until no process is executing `run`."""
        return await self._reader.wait_until_stopped(run)

    # Reading history

    async def runs(
        self,
        workflow: str | None = None,
        *,
        status: str | None = None,
        limit: int = 20,
        before: str | None = None,
        or_called: bool = False,
    ) -> list[RunInfo]:
        """List runs, newest first. `before` is the last run id of the previous page.

        `workflow` filters by name, and `or_called` adds the runs that called that workflow.
        """
        await self.recover_orphaned_runs()
        runs = self.services.history.runs
        return await runs.list_runs(workflow, status, limit, before, or_called=or_called)

    async def list_recent_runs(
        self, workflow: Workflow, limit: int | None, run: str | None = None
    ) -> list[RunInfo]:
        """List the runs of `workflow` or its callers, back from `run`. Raises NoRecord if none."""
        return await self._reader.list_recent_runs(workflow, limit, run)

    async def find_run(self, run: str, workflow: str | None = None) -> RunInfo:
        """Return the run named by `run`: an id, a unique id prefix, `last` or `last-failed`."""
        return await self._reader.find_run(run, workflow)

    async def record(
        self, run: str, *, attempt: int | None = None, workflow: str | None = None
    ) -> RecordedRun:
        """Load the record of `run`. With `attempt`, load its state at the end of that attempt."""
        return await self.load_record(await self.find_run(run, workflow), attempt)

    async def list_user_actions(self, record: RecordedRun) -> list[UserAction]:
        """Return who resumed, approved or rejected the run, or confirmed a write, oldest first."""
        from dejarun.runs.user_actions import list_user_actions

        effects = await self.services.history.effects.list_all_effects([record.id])
        attempt = record.info.attempt
        return list_user_actions(record.legs, [e for e in effects if e.attempt <= attempt])

    async def resolved_config(self, record: RecordedRun, step: Step) -> list[Json] | None:
        """Return the config of `step` for each item, or a single one if it has no expression."""
        from dejarun.rerun.evaluation import load_recorded_config

        return await load_recorded_config(self.services, record, step)

    def events(
        self, after: int = 0, *, run: str | None = None, steps: bool = True, follow: bool = False
    ) -> AsyncIterator[Event]:
        """Yield all processes' events from the cursor `after`. `steps=False` omits step events."""
        return self._reader.iter_events(after, run, steps=steps, follow=follow)

    async def cursor(self) -> int:
        """Return the latest event cursor, to pass to `events` as `after`."""
        return await self.services.history.events.get_latest_cursor()

    # Re-running

    async def target(
        self,
        file: File,
        step: str,
        *,
        run: str | None = None,
        draft: str | None = None,
        config: Mapping[str, Json] | str | None = None,
        input: Input | None = None,
        variables: Mapping[str, Json] | None = None,
    ) -> RerunTarget:
        """Select the recorded step and the draft node that `rerun` uses for these arguments."""
        workflow = await self.load(file, draft)
        from dejarun.rerun.selection import select_target

        async def replay(
            aligned: Workflow, node: Node, address: str, record: RecordedRun, /
        ) -> RerunTarget:
            from dejarun.replay.targets import replay_to_target  # most re-runs need no replay

            return await replay_to_target(
                self.services, aligned, node, address, record, [workflow], needs_input=input is None
            )

        return await select_target(
            self._reader,
            workflow,
            step,
            run=run,
            config=config,
            input=input,
            variables=variables,
            replay=replay,
        )

    async def rerun(
        self,
        file: File,
        step: str,
        *,
        confirm: str | None = None,
        resend: bool = False,
        by: str | None = None,
        **options: Unpack[TargetOptions],
    ) -> RerunResult:
        """Re-execute `step` with its config from `file` or `draft`, on its recorded input.

        `config` overrides that config. A node that writes sends nothing and returns a
        `confirmation`: call again with the same arguments and its token as `confirm`. With
        `resend`, a partially sent step also repeats the writes that it had completed.
        """
        target = await self.target(file, step, **options)
        from dejarun.rerun.single import rerun_target

        return await rerun_target(
            self.services, target, by=by or get_user_name(), confirm=confirm, resend=resend
        )

    async def preview(self, target: RerunTarget) -> RerunResult:
        """Re-run `target` without I/O: a reading or writing node only resolves its config."""
        from dejarun.rerun.evaluation import preview_target

        return await preview_target(self.services, target)

    async def decline_confirmation(self, token: str, *, by: str | None = None) -> bool:
        """Invalidate a confirmation `token`. Return False unless it was pending for user `by`."""
        return (
            await self.services.history.effects.redeem_confirmation(token, by or get_user_name())
            is not None
        )

    # Replaying

    async def replay(
        self,
        file: File,
        *,
        run: str | None = None,
        runs: int | None = None,
        draft: str | None = None,
        live: Iterable[str] = (),
        confirm_calls: Callable[[LiveCallEstimate], None] | None = None,
        keep: bool = True,
        on_result: Callable[[ReplayResult], None] | None = None,
        on_progress: Callable[[ReplayProgress], None] | None = None,
    ) -> ReplayReport:
        """Execute a file, or `draft` as its text, against `run` or the last `runs` runs.

        The default is the last run. Nothing is sent, except the reads of the nodes in `live`.
        If those call a model, `confirm_calls` first gets their count, and raises to prevent them.
        """
        replayer = await self.create_replayer(file, draft=draft, live=live)
        from dejarun.replay import replay_runs

        infos = await self._reader.list_recent_runs(replayer.workflow, runs, run)
        if confirm_calls and (estimate := await replayer.estimate_live_calls(infos)):
            confirm_calls(estimate)
        return await replay_runs(
            replayer, infos, keep=keep, on_result=on_result, on_progress=on_progress
        )

    async def create_replayer(
        self,
        file: File,
        *,
        draft: str | None = None,
        live: Iterable[str] = (),
        others: Iterable[Workflow] = (),
    ) -> Replayer:
        """Prepare a draft for replays. `others` are unsaved versions of its callers and callees."""
        workflow = await self.load(file, draft)
        from dejarun.replay import Replayer

        replayer = Replayer(self.services, workflow, others)
        await replayer.select_live_nodes(live)
        return replayer

    @cached_property
    def _reader(self) -> RunReader:
        from dejarun.runs.reader import RunReader

        return RunReader(self.services, self._active_runs)

    @cached_property
    def supervisor(self) -> Supervisor:
        """The run supervisor. Only the core's feature packages use it, and no front end."""
        from dejarun.runs.supervisor import Supervisor

        return Supervisor(self.services, self._active_runs)

    async def load_record(self, info: RunInfo, attempt: int | None = None) -> RecordedRun:
        """Load the record of the run `info`, optionally as of the end of `attempt`."""
        return await self._reader.load_record(info, attempt)

    async def recover_orphaned_runs(self) -> bool:
        """Mark as failed each run whose process has exited. Return whether there was one."""
        return await self._reader.recover_orphaned_runs()


def _create_module_resolver(sandbox: Sandbox) -> ModuleResolver:
    from dejarun.modules.node import ModuleChecker

    return ModuleChecker(sandbox)
