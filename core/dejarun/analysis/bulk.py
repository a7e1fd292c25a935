"""Re-runs one node on many recorded steps, with all external effects blocked."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from dejarun.analysis.rerun_summary import RerunSummary
from dejarun.common import addresses
from dejarun.common.errors import NoRecord, NotFound
from dejarun.common.garbage_collection import defer_collections
from dejarun.common.items import Json
from dejarun.common.text_formatting import format_count
from dejarun.engine.config_prefetch import ConfigPrefetcher
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.services import Services
from dejarun.records.entries import RunInfo
from dejarun.rerun.evaluation import execute_target
from dejarun.rerun.result import RerunResult
from dejarun.rerun.selection import align_with_record, list_alignments
from dejarun.rerun.target import RerunTarget, check_node, find_node, locate_target
from dejarun.runs.batch_loading import iter_record_batches
from dejarun.runs.inputs import convert_variables
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.edit import replace_config
from dejarun.workflow.model import FEED, Node, Workflow

if TYPE_CHECKING:
    from dejarun.project import File, Project

_BATCH_SIZE = 100
_MAX_LOADED_BYTES = 2**20
"""A batch loads no further input ahead of execution once it has decoded this much."""
_PROGRESS_SECONDS = 0.1


class RerunProgress(NamedTuple):
    steps: int
    """The number of steps re-run so far."""
    runs_done: int
    runs: int
    fraction: float

    def __str__(self) -> str:
        return (
            f"{format_count(self.steps, 'step')}, {self.runs_done:,}"
            f" of {format_count(self.runs, 'run')}"
        )


ProgressCallback = Callable[[RerunProgress], None]


async def rerun_many(
    project: Project,
    file: File,
    step: str,
    *,
    run: str | None = None,
    runs: int | None = None,
    every: bool = True,
    draft: str | None = None,
    config: Mapping[str, Json] | str | None = None,
    variables: Mapping[str, Json] | None = None,
    keep: bool = False,
    on_result: Callable[[RerunResult], None] | None = None,
    on_progress: ProgressCallback | None = None,
) -> RerunSummary:
    """Re-run every step of a node in one run, by default the last, or in the last `runs`.

    With both `run` and `runs`, the runs are counted back from `run`. If `every` is false and `step`
    is an address, only that step of each run is re-run. `keep` retains every result in memory.
    """
    services = project.services
    root_workflow = await project.load(file, draft)
    workflow, node = await find_node(services, root_workflow, step)
    if config is not None:
        edited = await project.load(workflow, replace_config(node, config))
        workflow, node = await find_node(services, edited, node.id)
    check_node(workflow, node)
    variable_overrides = services.secrets.mask_json(convert_variables(workflow, variables or {}))
    address = step.strip("/") if not every and step not in workflow.by_name else None
    infos = await project.list_recent_runs(root_workflow, runs or 1, run)
    summary = RerunSummary(workflow.source.name, node.id)

    async def list_targets(record: RecordedRun) -> list[RerunTarget]:
        if run and record.id == infos[0].id:
            record.check_workflow_name(root_workflow)
        targets = await _list_aligned_targets(workflow, node, record, address)
        for target in targets:
            target.variables = variable_overrides
        summary.runs += bool(targets)
        summary.rewired = summary.rewired or (bool(targets) and _is_rewired(targets[0], record))
        return targets

    with defer_collections():
        async for result in _iter_results(services, infos, list_targets, on_progress):
            summary.add_result(result)
            if keep:
                summary.results.append(result)
            if on_result:
                on_result(result)
    if not summary.total:
        message_prefix = f"Run {infos[0].short_id} did not reach"
        if len(infos) > 1:
            message_prefix = f"None of the last {len(infos):,} runs reached"
        hint = f"dejarun rerun {root_workflow.source.name} {node.id} --input FILE"
        raise NoRecord(
            f"{message_prefix} `{address or node.id}`, or the node that feeds it.", hint=hint
        )
    return summary


async def _list_aligned_targets(
    draft: Workflow, node: Node, record: RecordedRun, address: str | None
) -> list[RerunTarget]:
    """List the targets of `node` under each id that it has in `record`."""
    alignments = await list_alignments(draft, record)
    targets = []
    for alignment in alignments:
        recorded_address = address and alignment.to_recorded_address(address)
        targets += [
            target
            for target in list_rerun_targets(
                alignment.workflow, alignment.get_node(node), record, recorded_address
            )
            if len(alignments) == 1
            or (await align_with_record(draft, record, target.address)).recorded_ids
            == alignment.recorded_ids
        ]
    return targets


def list_rerun_targets(
    workflow: Workflow, node: Node, record: RecordedRun, address: str | None = None
) -> list[RerunTarget]:
    """List a re-run target for each recorded step of `node`.

    If `node` has no step, list a target for each output of the node that feeds it.
    """
    sources = record.find_snapshot_numbers(workflow)
    steps = [step for step in record.list_node_steps(node.id) if step.source in sources]
    if steps:
        # A step without a seed was not executed, so its input is unknown.
        targets = [RerunTarget.from_step(workflow, record, step) for step in steps if step.seed]
    else:
        targets = list(_iter_unrecorded_targets(workflow, node, record, sources))
    return [target for target in targets if address in (None, target.address)]


def _iter_unrecorded_targets(
    workflow: Workflow, node: Node, record: RecordedRun, sources: set[int]
) -> Iterator[RerunTarget]:
    for source_node, port in node.inputs[:1]:
        for step in list(record.step_index.by_address.values()):
            is_iteration = step.address.rpartition("/")[2].isdecimal()
            if (
                step.node == source_node
                and step.source in sources
                and is_iteration == (port == FEED)
            ):
                prefix = (
                    f"{step.address}/" if is_iteration else addresses.get_block_prefix(step.address)
                )
                with suppress(NotFound):
                    yield locate_target(workflow, node, f"/{prefix}{node.id}", record)


def _is_rewired(target: RerunTarget, record: RecordedRun) -> bool:
    address = f"/{target.address}"
    return bool(target.step and locate_target(target.workflow, target.node, address, record).notes)


async def _iter_results(
    services: Services,
    infos: Sequence[RunInfo],
    list_targets: Callable[[RecordedRun], Awaitable[list[RerunTarget]]],
    on_progress: ProgressCallback | None,
) -> AsyncIterator[RerunResult]:
    """Re-run the targets of the runs `infos` in order, in batches, so that memory is bounded."""
    progress, prefetcher = _ProgressReporter(len(infos), on_progress), ConfigPrefetcher()
    async for records in iter_record_batches(services, infos):
        targets: list[RerunTarget] = []
        run_count = 0
        while records:  # a record is released when its targets are done
            targets += await list_targets(records.pop(0))
            run_count += 1
            if records and len(targets) < _BATCH_SIZE:
                continue
            for start in range(0, len(targets), _BATCH_SIZE):
                progress.report_progress(run_count * start / len(targets))
                batch = targets[start : start + _BATCH_SIZE]
                async for result in _iter_previews(services, batch, prefetcher):
                    yield result
                progress.steps_done += len(batch)
                await asyncio.sleep(0)  # yield to the event loop of the editor or server
            progress.runs_done += run_count
            targets, run_count = [], 0
    progress.report_end()


async def _iter_previews(
    services: Services, targets: Sequence[RerunTarget], prefetcher: ConfigPrefetcher
) -> AsyncIterator[RerunResult]:
    """Execute `targets` with effects blocked. They share a payload query and a sandbox request."""
    payloads, policy = services.history.payloads, BlockingPolicy()
    await payloads.prefetch_payloads(
        ref
        for target in targets
        if target.record and target.step
        for ref in target.record.iter_payload_refs(target.step)
    )
    pending = deque(targets)
    while pending:
        loaded: list[tuple[RerunTarget, StepExecution]] = []
        byte_limit = payloads.decoded_bytes + _MAX_LOADED_BYTES
        while pending and payloads.decoded_bytes < byte_limit:
            target = pending.popleft()
            loaded.append((target, await target.create_step_context(services, policy)))
        await prefetcher.prefetch_configs(step for _, step in loaded)
        for target, step in loaded:
            yield await execute_target(target, step)


class _ProgressReporter:
    """Calls `on_progress` at most once in `_PROGRESS_SECONDS`, and at the end."""

    def __init__(self, run_count: int, on_progress: ProgressCallback | None) -> None:
        self.runs_done = self.steps_done = 0
        self._run_count = run_count
        self._on_progress = on_progress
        self._next_report_time = 0.0

    def report_progress(self, partial_runs: float) -> None:
        """Report the counts. `partial_runs` is the progress beyond `runs_done`, in runs."""
        if self._on_progress and (now := time.monotonic()) >= self._next_report_time:
            self._next_report_time = now + _PROGRESS_SECONDS
            fraction = (self.runs_done + partial_runs) / self._run_count
            self._on_progress(
                RerunProgress(self.steps_done, self.runs_done, self._run_count, fraction)
            )

    def report_end(self) -> None:
        self._next_report_time = 0
        self.report_progress(0)
