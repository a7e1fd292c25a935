"""Starts and claims the runs of this process, and forwards pause and cancel requests to them."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from dejarun.common.decisions import ResumeOptions
from dejarun.common.errors import Command, Conflict, Failure, HistoryError, NeedsDecision
from dejarun.common.items import Item, Json, encode_json
from dejarun.common.users import get_user_name
from dejarun.config.environments import describe_environment
from dejarun.engine.answers import StepAnswers
from dejarun.engine.options import RunOptions
from dejarun.engine.runner import Runner
from dejarun.engine.services import Services
from dejarun.records.effects import EffectState
from dejarun.records.entries import (
    Decision,
    Handover,
    PayloadRef,
    RunInfo,
    RunStatus,
    SegmentStarted,
)
from dejarun.runs.failure_handlers import FailureHandlers
from dejarun.runs.inputs import convert_variables, get_attachments
from dejarun.runs.leg import Leg
from dejarun.runs.reader import RunReader
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.stop_forwarder import StopRequestForwarder
from dejarun.storage.batch import (
    ClaimRun,
    EnqueueRun,
    Operation,
    Precondition,
    ReleaseEffects,
    SkipEffects,
)
from dejarun.storage.store import History
from dejarun.workflow.model import Workflow

if TYPE_CHECKING:
    from dejarun.runs.resume import ResumePlan


class Supervisor:
    def __init__(self, services: Services, active: dict[str, Leg]) -> None:
        self._services = services
        self._active = active
        self._reader = RunReader(services, active)
        self.failure_handlers = FailureHandlers(services, self)
        self.has_executed = False
        """Whether this process was asked to execute a run, and so may start failure handlers."""
        self.always_enqueues = False
        """Whether workers execute every resume and approval, even if none is connected now."""
        self._stop_forwarder = StopRequestForwarder(services, active)
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def _history(self) -> History:
        """The project's history. A run that is not recorded does not need its credential."""
        return self._services.history

    async def start_run(
        self,
        workflow: Workflow,
        items: list[Item],
        variables: Mapping[str, Json],
        options: RunOptions,
        *,
        trigger: str | None,
        until: str | None,
        recorded: bool,
        paused: bool,
    ) -> Leg:
        workflows = await self._services.loader.load_runnable(workflow)
        history = self._history if recorded else History(None)
        segment = self.prepare_run(
            workflows,
            items,
            options,
            trigger,
            variables=variables,
            until=until,
            paused=paused,
            history=history,
        )
        return self._launch_segment(segment, history)

    def prepare_run(
        self,
        workflows: Mapping[Path, Workflow],
        items: list[Item],
        options: RunOptions,
        trigger: str | None,
        *,
        variables: Mapping[str, Json] | None = None,
        until: str | None = None,
        paused: bool = False,
        reason: str = "run",
        history: History | None = None,
        services: Services | None = None,
        failed_run: str | None = None,
        handover: Handover | None = None,
    ) -> Leg:
        """Build, without starting it, the first segment of a run of the first of `workflows`.

        Pass the result to `launch_run` or `persist_run`. `services` selects the environment.
        `failed_run` is the id of the run whose failure the new run handles.
        """
        services, workflow = services or self._services, next(iter(workflows.values()))
        history = history or self._history
        run = RunInfo(
            os.urandom(10).hex(),
            workflow.name,
            workflow.source.name,
            workflow.get_trigger(trigger).id,
            until and workflow.get_node(until).id,
            "debug" if options.debugger else "local",
            RunStatus.RUNNING,
            attempt=1,
            legs=1,
            started=time.time(),
            environment=services.settings.environment,
            on_failure=None if failed_run else self._get_handler_path(workflow),
            failed_run=failed_run,
        )
        recorder = history.create_recorder(run.id, run)
        segment = Leg(
            services,
            history,
            recorder,
            run,
            workflows,
            options,
            items,
            step_limit=0 if paused else None,
        )
        variable_refs = self._store_variables(segment.runner, variables or {})
        for data in get_attachments(items):
            recorder.payloads.put_payload(data)
        input = recorder.payloads.put_payload(encode_json(items))
        segment.record_segment_start(
            SegmentStarted(
                1, reason, run.started, 0, options.by, input, variable_refs, handover=handover
            )
        )
        return segment

    async def persist_run(self, segment: Leg, claim: Precondition | None, *, queue: bool) -> bool:
        """Insert the run durably, as pending if `queue`. Returns False if `claim` fails."""
        is_inserted = False
        if not queue:  # so that a reader in this process does not treat it as orphaned
            self._active[segment.id] = segment
        try:
            operations: list[Operation] = [EnqueueRun()] if queue else []
            if request := segment.slot_request:
                operations.append(request)
            result = await segment.runner.recorder.commit(
                *operations, precondition=claim, durable=True
            )
            is_inserted = result.is_committed
        finally:
            if not (is_inserted or queue):
                del self._active[segment.id]
        return is_inserted

    def launch_run(self, segment: Leg) -> Leg:
        return self._launch_segment(segment, self._history)

    async def resume_run(
        self,
        record: RecordedRun,
        options: RunOptions,
        variables: Mapping[str, Json],
        resume_options: ResumeOptions,
    ) -> Leg:
        run = record.info
        if record.is_external:
            raise Conflict(
                f"Run {run.short_id} was imported from another system, so it cannot be resumed. "
                "Apply the fix there, and retry it there.",
                hint=Command("show", [run.short_id]),
            )
        _check_run_claimable(run)
        if run.status is RunStatus.COMPLETED and resume_options.start is None:
            message = f"Run {run.short_id} is already completed, so there is nothing to resume."
            raise Conflict(message, hint=Command("show", [run.short_id]))
        if run.on_failure:  # a crash leaves its stop unhandled
            await self.failure_handlers.start_pending()
        try:
            workflows, plan = await self.plan_resume(record, resume_options, variables)
        except NeedsDecision:
            # A concurrent resume's write in flight would look like a write in doubt.
            if (await self._history.runs.find_run(run.id)).legs != run.legs:
                raise _build_claim_conflict(run) from None
            raise
        if await self._should_enqueue(record, options):
            handover = Handover(
                answers=plan.answers,
                keep=resume_options.keep,
                discards_state_updates=plan.discards_state_updates,
                released_effects=plan.release,
            )
            return await self._claim_run(
                record, run, workflows, options, "resume", plan, variables, handover=handover
            )
        segment = await self._claim_run(record, run, workflows, options, "resume", plan, variables)
        segment.policy.answers = StepAnswers(plan.answers, keep=resume_options.keep)
        return self._launch_segment(segment, self._history)

    async def plan_resume(
        self,
        record: RecordedRun,
        resume_options: ResumeOptions,
        variables: Mapping[str, Json],
        pending_failure: Failure | None = None,
    ) -> tuple[dict[Path, Workflow], ResumePlan]:
        """Load the current files and plan a resume. Changes nothing; may raise NeedsDecision."""
        from dejarun.runs.earlier_attempts import have_files_changed
        from dejarun.runs.questions import QuestionCollector, compute_token
        from dejarun.runs.resume import ResumePlanner, WorkflowSet

        run, selected = record.info, self._services.settings.environment
        if self._services.is_environment_explicit and run.environment != selected:
            raise Conflict(
                f"Run {run.short_id} used {describe_environment(run.environment)}, so it cannot "
                f"be resumed with {describe_environment(selected)}.",
                hint=Command("resume", [run.short_id]),
            )
        loader = self._services.select_environment(run.environment).loader
        workflows = await loader.load_runnable(
            await loader.load_workflow(record.locate_draft_file())
        )
        drafts = WorkflowSet(workflows)
        drafts.main.get_trigger(run.trigger)
        effects = await record.effects()
        for effect in effects:
            sending = effect.by_rerun and effect.state is EffectState.SENDING
            if sending and await self._history.leases.is_alive(effect.owner):
                raise Conflict(
                    f"A re-run is sending `{effect.step}` now. Resume when it has ended."
                )
        questions = QuestionCollector(
            run,
            resume_options,
            compute_token(run, workflows.values(), effects),
            files_changed=await have_files_changed(
                record, workflows, self._services.secrets.mask_text
            ),
            has_variables=bool(variables),
            pending_failure=pending_failure,
        )
        return workflows, await ResumePlanner(record, drafts, effects, questions).build_plan()

    async def continue_run(
        self,
        record: RecordedRun,
        options: RunOptions,
        *,
        steps: int | None = None,
        decision: Decision | None = None,
    ) -> Leg:
        """Continue a paused or pending run with its recorded workflow versions."""
        from dejarun.runs.resume import ResumePlan

        run = record.info
        _check_run_claimable(run)
        if run.status not in (RunStatus.PAUSED, RunStatus.PENDING):
            hint = None if run.status is RunStatus.COMPLETED else Command("resume", [run.short_id])
            raise Conflict(f"Run {run.short_id} is {run.status}, not paused.", hint=hint)
        workflows = await record.load_workflows(run.attempt)
        reason = "step" if steps else "continue"
        if run.status is RunStatus.PENDING:
            reason = "run"
        if decision:
            reason = "approve" if decision.approved else "reject"
        handover = Handover() if not steps and await self._should_enqueue(record, options) else None
        segment = await self._claim_run(
            record, run, workflows, options, reason, ResumePlan(), {}, decision, steps, handover
        )
        return segment if handover else self._launch_segment(segment, self._history)

    async def continue_queued_run(
        self,
        record: RecordedRun,
        options: RunOptions,
        reason: str | None,
        job_owner_id: str | None = None,
    ) -> Leg:
        """Execute the next segment of a due run, owned by `job_owner_id` or else by a lease."""
        from dejarun.runs.resume import ResumePlan

        run = record.info
        _check_run_claimable(run)
        reason = reason or ("run" if run.status is RunStatus.PENDING else "continue")
        workflows = await record.load_workflows(run.attempt)
        segment = await self._claim_run(
            record, run, workflows, options, reason, ResumePlan(), {}, job_owner_id=job_owner_id
        )
        return self._launch_segment(segment, self._history)

    async def _should_enqueue(self, record: RecordedRun, options: RunOptions) -> bool:
        """Whether a worker should execute the next segment, instead of this process."""
        queue = self._history.job_queue
        if not queue or options.debugger or options.respond or options.clock or options.seed:
            return False
        return self.always_enqueues or (record.legs[0].is_enqueued and await queue.has_workers())

    async def close(self) -> None:
        """Cancel the active runs, except failure handlers, which finish first."""
        try:
            await _cancel_segments(
                [s for s in self._active.values() if not s.runner.run.failed_run]
            )
            with suppress(HistoryError):
                await self.failure_handlers.wait_until_finished()
        finally:
            await _cancel_segments(list(self._active.values()))
            await asyncio.gather(*self._closing)
            await self._stop_forwarder.stop_polling()

    async def _claim_run(
        self,
        record: RecordedRun,
        run: RunInfo,
        workflows: Mapping[Path, Workflow],
        options: RunOptions,
        reason: str,
        plan: ResumePlan,
        variables: Mapping[str, Json],
        decision: Decision | None = None,
        step_limit: int | None = None,
        handover: Handover | None = None,
        job_owner_id: str | None = None,
    ) -> Leg:
        """Record the start of the run's next segment. With `handover`, enqueue it for a worker."""
        history = self._history
        segment_class = Leg
        if handover:
            from dejarun.runs.handover import RemoteLeg

            segment_class = RemoteLeg
        attempt = run.attempt + (reason == "resume")
        recorder = history.create_recorder(run.id)
        main = next(iter(workflows.values()))
        file, on_failure = (
            main.source.name,
            None if run.failed_run else self._get_handler_path(main),
        )
        claimed_run = replace(
            run, attempt=attempt, status=RunStatus.RUNNING, file=file, on_failure=on_failure
        )
        trigger_step = record.find_step_at(main.get_trigger(run.trigger).id)
        segment = segment_class(
            self._services.select_environment(run.environment),
            history,
            recorder,
            claimed_run,
            workflows,
            options,
            [] if plan.reuses_step(trigger_step) else await record.load_run_input(),
            record=record,
            decision=decision,
            step_limit=step_limit,
        )
        runner = segment.runner
        segment.is_owned_by_job = job_owner_id is not None
        segment.discards_state_updates = plan.discards_state_updates
        if run.legs > 1 or run.status is not RunStatus.PENDING or not job_owner_id:
            from dejarun.runs.earlier_attempts import attach_ledger

            await attach_ledger(segment, record, workflows, plan, has_variables=bool(variables))
        if run.attempt > 1 and reason != "resume":
            from dejarun.runs.handover import restore_resume_decisions

            await restore_resume_decisions(segment, record, history)
        variable_refs = self._store_variables(runner, variables)
        started = SegmentStarted(
            attempt,
            reason,
            time.time(),
            runner.next_id,
            options.by or (get_user_name() if reason == "resume" else None),
            None,
            variable_refs,
            decision,
            plan.notes,
            handover=handover,
        )
        segment.record_segment_start(started)
        runner.discard_steps(sorted(plan.discard))
        for block in plan.reopen:
            runner.reopen_step(block)
        owner = job_owner_id or history.leases.get_owner_id()
        claim = ClaimRun(run, attempt, owner, file, on_failure)
        decisions = ReleaseEffects(plan.release), SkipEffects(plan.skip)
        if handover:
            slot_requests = filter(None, [segment.slot_request])
            operations: list[Operation] = [*decisions, EnqueueRun(), *slot_requests]
            if (await recorder.commit(*operations, precondition=claim)).is_committed:
                return cast("RemoteLeg", segment).follow_run(self._reader, options)
        # Mark it active now, so that a reader in this process does not treat it as orphaned.
        elif self._active.setdefault(run.id, segment) is segment:
            try:
                if (await recorder.commit(*decisions, precondition=claim)).is_committed:
                    return segment
            except BaseException:
                del self._active[run.id]
                raise
            del self._active[run.id]
        recorder.take_pending_entries()
        raise _build_claim_conflict(run)

    def _get_handler_path(self, workflow: Workflow) -> str | None:
        loader = self._services.loader
        file = loader.resolve_failure_handler(workflow)
        return loader.get_display_path(file) if file else None

    def _store_variables(
        self, runner: Runner, variables: Mapping[str, Json]
    ) -> dict[str, PayloadRef]:
        if not variables:
            return {}
        values = self._services.secrets.mask_json(convert_variables(runner.main, variables))
        return {
            name: runner.recorder.payloads.put_payload(encode_json(value))
            for name, value in values.items()
        }

    def _launch_segment(self, segment: Leg, history: History) -> Leg:
        def on_segment_done(_: Leg) -> None:
            del self._active[segment.id]
            if segment.runner.run.on_failure and not self.failure_handlers.use_queue:
                self.failure_handlers.schedule_start()
            if not history.is_persistent:
                self._closing.add(closing := asyncio.create_task(history.close()))
                closing.add_done_callback(self._closing.discard)

        self._active[segment.id] = segment
        self.has_executed = self.has_executed or history.is_persistent
        segment.start_task(on_segment_done, self._reader.recover_orphaned_runs)
        if history.is_persistent:
            self._stop_forwarder.start_polling()
        return segment


async def _cancel_segments(segments: Sequence[Leg]) -> None:
    for segment in segments:
        segment.cancel()
    await asyncio.gather(*(segment.result() for segment in segments), return_exceptions=True)


def _build_claim_conflict(run: RunInfo) -> Conflict:
    message = f"Somebody else has just taken run {run.short_id} on."
    return Conflict(message, hint=Command("show", [run.short_id]))


def _check_run_claimable(run: RunInfo) -> None:
    if run.origin == "imported":
        raise Conflict(
            f"Run {run.short_id} was imported. Resume it on the machine that made it, which has "
            "the ledger of its writes."
        )
    if run.status is RunStatus.RUNNING:
        raise Conflict(f"Run {run.short_id} is running.", hint=Command("show", [run.short_id]))
