"""Finds the change in the data's schema, or the swallowed error, that explains a failure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dejarun.analysis.schema_inference import InferredSchema, SchemaChange, compare_schemas
from dejarun.common.errors import Failure, NodeError
from dejarun.common.items import Item
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.records.entries import RunInfo, Step, StepStatus
from dejarun.rerun.target import RerunTarget
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.swallowed_errors import list_swallowed_errors

if TYPE_CHECKING:
    from dejarun.project import Project

_MAX_BASELINE_STEPS = 100
_MAX_RUNS_SEARCHED = 50
# Steps are decoded by journal page, so a long run is sampled in a few contiguous windows.
_WINDOW_COUNT = 5
_WINDOW_STEP_COUNT = 200


@dataclass(frozen=True)
class FailureCause:
    step: str
    change: SchemaChange
    good_run: str
    """The id of the baseline run: another completed run, or the failed run itself."""
    node: str | None = None
    """The node that the step looked up, if the change is in its items and not in the input."""

    def __str__(self) -> str:
        return self._add_node_prefix(str(self.change))

    def describe_publicly(self, source_text: str) -> str:
        """Describe the schema change, naming only the fields that occur in `source_text`, because
        other keys may be user data."""
        return self._add_node_prefix(self.change.describe_publicly(source_text))

    def _add_node_prefix(self, description: str) -> str:
        return f"in `{self.node}`, {description}" if self.node else description


@dataclass(frozen=True)
class SwallowedCause:
    """An error that `expressions: n8n` swallowed for the failed item, at its step or upstream."""

    step: str
    """The address of the failed step."""
    error: Failure

    def __str__(self) -> str:
        return f"{self._format_location()}: {self.error.message.removesuffix('.')}"

    def describe_publicly(self, source_text: str) -> str:
        """Describe the error without any value from the data."""
        return f"{self._format_location()}: {self.error.summary}"

    def _format_location(self) -> str:
        key = (self.error.details or {}).get("key")
        return f"n8n hid an error in `{key}` of `{self.error.step}` (line {self.error.line})"


def _select_root_error(errors: list[Failure]) -> Failure:
    """Return the first of `errors`, or a later one that explains its missing field."""
    root = errors[0]
    for error in errors[1:]:
        field = str((root.details or {}).get("path", "")).partition(".")[0]
        if field and field in str((error.details or {}).get("key", "")).split("."):
            root = error
    return root


async def find_failure_cause(
    project: Project,
    run: str | RecordedRun,
    step: Step | None = None,
    *,
    good: RecordedRun | None = None,
) -> FailureCause | SwallowedCause | None:
    """Compare the schema of the failed item with the items on which the node last succeeded.

    Returns None if the schemas match or there is no baseline. `step` defaults to the step that
    stopped the run, and `good`, the baseline, to the last completed run. Under `expressions: n8n`,
    a swallowed error takes precedence.
    """
    record = await project.record(run) if isinstance(run, str) else run
    failure = step.error if step else record.info.error
    failed = record.find_step_at(failure.step) if failure else None
    if failure is None or failed is None or not failed.seed:
        return None
    if (await record.load_workflow(failed)).is_n8n and (
        errors := list_swallowed_errors(record.step_index, failed, failure.item)
    ):
        return SwallowedCause(failed.address, _select_root_error(errors))
    name = record.get_snapshot(failed).name
    if good is None and (earlier := await find_last_completed_run(project, record.info)):
        good = await project.record(earlier.id)
    if good is None or not (steps := _sample_completed_steps(good, failed.node, name)):
        good, steps = record, _sample_completed_steps(record, failed.node, name)
    items = await record.input(failed)
    item_index = failure.item if failure.item is not None and failure.item < len(items) else None
    baseline_schema = InferredSchema()
    for baseline_step in steps:
        if not baseline_schema.is_full:
            baseline_schema.add_items(await good.input(baseline_step))
    if not baseline_schema and item_index:
        baseline_schema.add_items(items[:item_index])
    if baseline_schema and (
        change := compare_schemas(
            baseline_schema, InferredSchema(items if item_index is None else [items[item_index]])
        )
    ):
        return FailureCause(failed.address, change, good.id)
    return await _find_cause_in_lookups(project, record, failed, item_index or 0, good)


async def find_last_completed_run(project: Project, run: RunInfo) -> RunInfo | None:
    """Return the workflow's latest completed, non-partial run before `run`, or else its latest one
    after `run`."""
    for before in (run.id, None):
        runs = await project.runs(
            run.workflow, status="completed", limit=_MAX_RUNS_SEARCHED, before=before
        )
        full_runs = [info for info in runs if info.until is None and info.id != run.id]
        if full_runs:
            return next((info for info in full_runs if info.trigger == run.trigger), full_runs[0])
    return None


def _sample_completed_steps(record: RecordedRun, node: str, workflow: str) -> list[Step]:
    """Sample completed steps of `node` across the run, to detect optional fields."""
    candidates = record.list_node_steps(node, workflow)
    if len(candidates) > _WINDOW_COUNT * _WINDOW_STEP_COUNT:
        stride = (len(candidates) - _WINDOW_STEP_COUNT) // (_WINDOW_COUNT - 1)
        starts = range(0, stride * _WINDOW_COUNT, stride)
        candidates = [s for start in starts for s in candidates[start : start + _WINDOW_STEP_COUNT]]
    steps = [step for step in candidates if step.status is StepStatus.COMPLETED]
    return steps[:: len(steps) // _MAX_BASELINE_STEPS + 1]


async def _find_cause_in_lookups(
    project: Project, record: RecordedRun, failed: Step, item: int, good: RecordedRun
) -> FailureCause | None:
    workflow = await record.load_workflow(failed)
    if (node := workflow.by_id.get(failed.node)) is None:
        return None
    context = await RerunTarget.from_step(workflow, record, failed).create_step_context(
        project.services, BlockingPolicy()
    )
    references = [
        reference
        for entry in node.compiled_config.all_expressions
        for reference in entry.code.references.nodes
    ]
    for name, by_item in dict.fromkeys(
        (reference.node or "", reference.pick == "item") for reference in references
    ):
        try:
            lookup = context.resolve_node_outputs(name)
            lookup_results = await (
                lookup.find_ancestors([item]) if by_item else lookup.load_output(None)
            )
        except NodeError:
            continue
        id, baseline_schema = workflow.by_name[name].id, InferredSchema()
        items = [entry for entry in lookup_results if isinstance(entry, Item)]
        for step in _sample_completed_steps(good, id, workflow.name):
            for port_items in (await good.outputs(step)).values():
                baseline_schema.add_items(
                    port_items if good is not record else (i for i in port_items if i not in items)
                )
        if baseline_schema and (change := compare_schemas(baseline_schema, InferredSchema(items))):
            return FailureCause(failed.address, change, good.id, id)
    return None
