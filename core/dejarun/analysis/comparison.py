"""Compares two runs: workflow text, variables, branches taken and data schemas."""

from __future__ import annotations

import difflib
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypedDict

from dejarun import reports
from dejarun.analysis.failure_cause import (
    FailureCause,
    SwallowedCause,
    find_failure_cause,
    find_last_completed_run,
)
from dejarun.analysis.schema_inference import InferredSchema, compare_schemas
from dejarun.common import addresses
from dejarun.common.errors import NoRecord, UsageError
from dejarun.common.items import Json
from dejarun.common.text_formatting import format_count, format_list
from dejarun.records.entries import RunInfo, Step, StepStatus
from dejarun.reports.shapes import ChangeJson, RunInfoJson
from dejarun.rerun.diff import Change, iter_changes
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.change_detection import is_changed

if TYPE_CHECKING:
    from dejarun.project import Project


@dataclass(frozen=True)
class Divergence:
    """One difference in a node's execution between two runs. `message` contains no data values."""

    node: str
    """The node's address, without iteration numbers."""
    kind: Literal["edited", "status", "branch", "shape", "items"]
    message: str


class ComparisonJson(TypedDict):
    before: RunInfoJson
    after: RunInfoJson
    parts_at: str | None
    """The first node at which the runs diverge."""
    text: list[str]
    """The lines of a unified diff of the workflow text."""
    variables: list[ChangeJson]
    """The differences between the variables at the start."""
    variables_set: list[ChangeJson]
    """The differences between the variables at the end."""
    nodes: list[Divergence]
    cause: str | None
    """The probable cause of the failure."""


@dataclass
class Comparison:
    before: RunInfo
    after: RunInfo
    text: list[str] = field(default_factory=list)
    """A unified diff of the workflows and modules that ran."""
    variables: list[Change] = field(default_factory=list)
    """Differences between the variables at the start of each run."""
    variables_set: list[Change] = field(default_factory=list)
    """Additional differences between the variables at the end of each run."""
    divergences: list[Divergence] = field(default_factory=list)
    """In the order in which the nodes ran."""
    cause: FailureCause | SwallowedCause | None = None

    @property
    def first_divergence(self) -> Divergence | None:
        """The earliest divergence. Item counts differ between most runs, so they rank last."""
        return min(
            self.divergences, key=lambda divergence: divergence.kind == "items", default=None
        )

    @property
    def differs(self) -> bool:
        return bool(self.text or self.variables or self.variables_set or self.divergences)

    def to_json(self) -> ComparisonJson:
        return {
            "before": reports.serialize_run_info(self.before),
            "after": reports.serialize_run_info(self.after),
            "parts_at": self.first_divergence.node if self.first_divergence else None,
            "text": self.text,
            "variables": reports.serialize_changes(self.variables),
            "variables_set": reports.serialize_changes(self.variables_set),
            "nodes": self.divergences,
            "cause": str(self.cause) if self.cause else None,
        }


async def compare_runs(project: Project, run: str, other: str | None = None) -> Comparison:
    """Compare the runs `run` and `other`. Without `other`, compare the last completed run of the
    same workflow with `run`."""
    after = await project.record(other or run)
    if other:
        before = await project.record(run)
    elif baseline := await find_last_completed_run(project, after.info):
        before = await project.record(baseline.id)
    else:
        message = f"There is no other completed run of `{after.info.workflow}` to compare with."
        raise NoRecord(message, hint="dejarun diff RUN RUN")
    first, second = before.info, after.info
    if first.workflow != second.workflow and first.file != second.file:
        raise UsageError(
            f"Run {first.short_id} is of `{first.workflow}`, "
            f"and {second.short_id} of `{second.workflow}`."
        )
    comparison = Comparison(first, second, await _diff_sources(before, after))
    (initial_before, final_before), (initial_after, final_after) = (
        await _load_initial_and_final_variables(before),
        await _load_initial_and_final_variables(after),
    )
    comparison.variables = list(iter_changes(initial_before, initial_after))
    comparison.variables_set = [
        c for c in iter_changes(final_before, final_after) if c not in comparison.variables
    ]
    nodes_before, nodes_after = _group_steps_by_node(before), _group_steps_by_node(after)
    for name in nodes_after | nodes_before:
        previous, current = (
            _NodeSteps(before, nodes_before.get(name, [])),
            _NodeSteps(after, nodes_after.get(name, [])),
        )
        comparison.divergences += await _find_divergences(name, previous, current)
    comparison.cause = await find_failure_cause(project, after, good=before)
    return comparison


async def _diff_sources(before: RecordedRun, after: RecordedRun) -> list[str]:
    first, second = await _load_sources(before), await _load_sources(after)
    return [
        line
        for name in first | second
        for line in difflib.unified_diff(
            first.get(name, "").splitlines(),
            second.get(name, "").splitlines(),
            f"{name} in run {before.info.short_id}",
            f"{name} in run {after.info.short_id}",
            n=2,
            lineterm="",
        )
    ]


async def _load_sources(record: RecordedRun) -> dict[str, str]:
    refs: dict[str, bytes] = {}
    for text in record.snapshots.values():
        refs |= {text.file: text.text, **text.modules}
    return {
        name: await record.step_index.payloads.load_payload(ref, bytes.decode)
        for name, ref in refs.items()
    }


async def _load_initial_and_final_variables(
    record: RecordedRun,
) -> tuple[dict[str, Json], dict[str, Json]]:
    top_level_steps = [step for step in record.steps if "/" not in step.address]
    if not top_level_steps:
        return {}, {}
    last = max(top_level_steps, key=lambda step: step.id)
    return await record.variables(top_level_steps[0]), await record.variables(last, after=True)


def _group_steps_by_node(record: RecordedRun) -> dict[str, list[Step]]:
    steps_by_node: dict[str, list[Step]] = {}
    for step in record.steps:
        steps_by_node.setdefault(addresses.strip_iterations(step.address), []).append(step)
    return steps_by_node


class _NodeSteps:
    """All of one node's steps in one run."""

    def __init__(self, record: RecordedRun, steps: list[Step]) -> None:
        self.record = record
        self.steps = steps
        self.statuses = {step.status for step in steps}
        self.is_complete = record.info.status == "completed" or all(
            step.finished and "/" not in step.address for step in steps
        )
        """False if the item count may be low only because the run stopped."""
        self.ports: Counter[str] = Counter()
        for step in steps:
            self.ports.update({name: port.count for name, port in step.outputs.items()})

    @property
    def state(self) -> str:
        """A description of the node's outcome, equal for runs with the same outcome."""
        for step in self.steps:
            if step.error and step.error.step == step.address:
                return f"failed ({step.error.summary})"
        for status in (StepStatus.WAITING, StepStatus.CANCELED, StepStatus.RUNNING):
            if status in self.statuses:
                return f"was {status}"
        if self.statuses - {StepStatus.SKIPPED}:
            return "ran"
        return "was skipped" if self.steps else "was not reached"

    async def infer_schema(self) -> InferredSchema:
        schema = InferredSchema()
        for step in self.steps:
            if schema.is_full:
                break
            for items in (await self.record.outputs(step)).values():
                schema.add_items(items)
        return schema


async def _find_divergences(
    name: str, previous: _NodeSteps, current: _NodeSteps
) -> list[Divergence]:
    divergences = []
    if previous.steps and current.steps:
        old, new = (
            await previous.record.load_workflow(previous.steps[-1]),
            await current.record.load_workflow(current.steps[-1]),
        )
        node = new.by_id.get(current.steps[-1].node)
        if node and old is not new and is_changed(node, new, old):
            divergences.append(
                Divergence(name, "edited", "the node or something that it reads was edited")
            )
    if previous.state != current.state:
        divergences.append(
            Divergence(name, "status", f"it {previous.state}, and now {current.state}")
        )
    previous_ports, current_ports = sorted(+previous.ports), sorted(+current.ports)
    if previous_ports and current_ports and previous_ports != current_ports:
        divergences.append(
            Divergence(
                name,
                "branch",
                f"it took {format_list(previous_ports)}, and now {format_list(current_ports)}",
            )
        )
    elif (
        +previous.ports != +current.ports
        and previous.state == current.state
        and previous.is_complete
        and current.is_complete
    ):
        divergences.append(
            Divergence(
                name,
                "items",
                f"it gave {_format_output_counts(previous)}, "
                f"and now {_format_output_counts(current)}",
            )
        )
    if (
        previous_ports
        and current_ports
        and (change := compare_schemas(await previous.infer_schema(), await current.infer_schema()))
    ):
        divergences.append(Divergence(name, "shape", str(change)))
    return divergences


def _format_output_counts(node: _NodeSteps) -> str:
    if len(node.ports) < 2:
        return format_count(node.ports.total(), "item")
    return ", ".join(f"{count:,} to `{port}`" for port, count in node.ports.items())
