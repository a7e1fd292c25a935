"""What a new segment needs to know about the earlier attempts of its run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dejarun.common.items import encode_json
from dejarun.engine.matching import WriteMatcher
from dejarun.engine.replayed_clocks import ReplayedClocks
from dejarun.engine.revisions import Revisions
from dejarun.records.effects import Effect
from dejarun.runs.leg import Leg
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.relocation import compare_attempts
from dejarun.runs.repeats import RepeatCounter
from dejarun.runs.resume import ResumePlan
from dejarun.workflow.model import Workflow


async def have_files_changed(
    record: RecordedRun, workflows: Mapping[Path, Workflow], mask: Callable[[str], str]
) -> bool:
    """Whether `workflows` or their modules differ from those of the run's latest attempt."""
    latest = {text.file: text for text in record.snapshots.values()}
    for workflow in workflows.values():
        if (text := latest.get(workflow.source.name)) is None:
            return True
        current, recorded = (
            [mask(source) for source in (version.source.text, *version.modules.values())]
            for version in (workflow, await record.load_snapshot(text))
        )
        project_variables = encode_json(workflow.project_variables)
        if current != recorded or text.project_variables != project_variables:
            return True
    return False


async def attach_ledger(
    segment: Leg,
    record: RecordedRun,
    workflows: Mapping[Path, Workflow],
    plan: ResumePlan,
    *,
    has_variables: bool,
) -> None:
    """Make `segment` match its writes with the run's ledger, as it will be after `plan`."""
    effects = await record.effects()
    if entries := plan.apply_to_entries(effects):
        diffs = await compare_attempts(record, workflows)
        revisions = Revisions(diffs, record.legs, has_variables=has_variables)
        segment.policy.matcher = WriteMatcher(
            segment.policy, segment.runner.step_index, revisions, entries
        )
        segment.runner.replayed_clocks = _create_replayed_clocks(record, entries)
    if plan.release:
        segment.repeat_counter = RepeatCounter(effects, plan.release)


def _create_replayed_clocks(
    record: RecordedRun, entries: Sequence[Effect]
) -> ReplayedClocks | None:
    unreached = [e.step for e in entries if e.by_rerun and record.find_step_at(e.step) is None]
    stop = record.info.error or record.info.waiting
    if not (unreached and stop):
        return None
    step, trigger = record.find_step_at(stop.step), record.find_step_at(record.info.trigger)
    return ReplayedClocks(unreached, step.clock, trigger.seed) if step and trigger else None
