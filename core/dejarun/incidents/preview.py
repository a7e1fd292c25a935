"""The dry run of a bulk resume: plans each resume and replays each run. Nothing is changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dejarun.common import addresses
from dejarun.common.decisions import ResumeOptions
from dejarun.common.errors import Conflict, NeedsDecision
from dejarun.common.items import Json, compute_fingerprint
from dejarun.common.text_formatting import format_list
from dejarun.incidents.bulk_resume import (
    BulkResumeJson,
    BulkResumeReport,
    ResumedRun,
    describe_refusal,
    describe_unconditional_error,
)
from dejarun.incidents.resume_points import must_fail_again
from dejarun.records.entries import RunInfo
from dejarun.replay.report import ReplayJson

if TYPE_CHECKING:
    from dejarun.project import Project
    from dejarun.replay import ReplayReport, ReplayResult
    from dejarun.runs.recorded import RecordedRun
    from dejarun.workflow.model import Workflow


@dataclass
class PendingWrites:
    """The writes that one node would send, with the first as the example."""

    node: str
    run: str
    request: Json
    count: int = 0


class ResumePreviewJson(BulkResumeJson):
    scratch: bool
    """Always true: nothing was sent or stored."""
    replay: ReplayJson
    writes: list[PendingWrites]
    """The writes that each node would send, with the first as an example."""
    notes: list[str]


@dataclass
class ResumePreview:
    report: BulkResumeReport
    """Each run is `ready`, `needs-decision`, `skipped`, or `failed` if it must fail again."""
    replay: ReplayReport
    """The replay of the `ready` runs."""
    writes: dict[str, PendingWrites] = field(default_factory=dict)
    """By step address without iteration numbers."""
    notes: list[str] = field(default_factory=list)
    """The limits of this preview. They hold no run data."""

    def format_verdicts(self) -> str:
        counts = self.replay.verdict_counts.most_common()
        return ", ".join(f"{count:,} {verdict.replace('-', ' ')}" for verdict, count in counts)

    def to_json(self) -> ResumePreviewJson:
        return {
            **self.report.to_json(),
            "scratch": True,
            "replay": self.replay.to_json(),
            "writes": list(self.writes.values()),
            "notes": self.notes,
        }


async def preview_bulk_resume(
    project: Project,
    runs: Sequence[RunInfo],
    *,
    keep: bool = False,
    variables: Mapping[str, Json] | None = None,
    on_progress: Callable[[int], object] = lambda _: None,
) -> ResumePreview:
    """Replay `runs` to predict the result of resuming them, without sending anything.

    `on_progress` receives the number of runs that have been previewed.
    """
    from dejarun.replay import Replayer, ReplayReport

    preview = ResumePreview(BulkResumeReport(runs), ReplayReport(runs[-1].file if runs else ""))
    options, results = ResumeOptions(keep=keep), preview.report.results
    replayers: dict[tuple[str, str | None], Replayer] = {}
    has_failed_request = False
    for run in runs:
        if await must_fail_again(project, run):
            results[run.id] = describe_unconditional_error(run)
            on_progress(len(results))
            continue
        record = await project.load_record(run)
        try:
            workflows, plan = await project.supervisor.plan_resume(record, options, variables or {})
        except (NeedsDecision, Conflict) as error:
            results[run.id] = describe_refusal(run, error)
        else:
            if (key := (run.file, run.environment)) not in replayers:
                services = project.services.select_environment(run.environment)
                replayers[key] = Replayer(services, next(iter(workflows.values())))
            result = await replayers[key].replay_run(record)
            _count_pending_writes(preview, record, result, plan.discard)
            has_failed_request = has_failed_request or any(
                request.exchange and request.exchange.outcome == "failed"
                for step in result.steps.values()
                if step.failures
                for request in step.requests
            )
            result.steps = {}
            preview.replay.add_result(result)
            results[run.id] = ResumedRun(run.id, run.status, "ready")
        on_progress(len(results))
    if unverified := set(preview.replay.unverified_counts).difference(preview.writes):
        nodes = format_list(sorted(unverified))
        preview.notes.append(f"The replay could not verify {nodes}, which may write too.")
    if has_failed_request:
        preview.notes.append(
            "A replay repeats the recorded failure of an unchanged request. "
            "A resume sends it again, and succeeds if the receiver has recovered."
        )
    if variables:
        preview.notes.append("The replay uses each run's recorded variables, not the new values.")
    return preview


async def load_current_workflows(project: Project, run: str) -> list[Workflow]:
    """Load the workflow and callees that a resume of `run` would execute now. Raises
    InvalidWorkflow if they have errors."""
    record = await project.record(run)
    loader = project.services.select_environment(record.info.environment).loader
    workflows = await loader.load_runnable(await loader.load_workflow(record.locate_draft_file()))
    return list(workflows.values())


async def compute_files_fingerprint(project: Project, run: str) -> str:
    workflows = await load_current_workflows(project, run)
    return compute_fingerprint([(workflow.source.text, workflow.modules) for workflow in workflows])


def _count_pending_writes(
    preview: ResumePreview, record: RecordedRun, result: ReplayResult, discarded: set[str]
) -> None:
    for step in result.steps.values():
        for request in step.requests:
            if not request.is_write or (request.exchange and request.exchange.outcome != "failed"):
                continue
            # A resume reuses a finished step or block, even if the draft changes its writes.
            path = *addresses.list_ancestors(request.step), request.step
            recorded_steps = (record.find_step_at(a) for a in path if a not in discarded)
            if request.step not in discarded and any(s and s.finished for s in recorded_steps):
                continue
            node = addresses.strip_iterations(request.step)
            first = PendingWrites(node, result.run, request.request)
            preview.writes.setdefault(node, first).count += 1
