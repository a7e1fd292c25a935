"""Selects the recorded run, step and draft node that a re-run request refers to."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from dejarun.common import addresses
from dejarun.common.errors import InvalidWorkflow, NoRecord, NotFound
from dejarun.common.items import Json
from dejarun.records.entries import RunStatus
from dejarun.rerun.target import RerunTarget, check_node, find_node, locate_target, resolve_address
from dejarun.runs.inputs import Input, convert_input_items, convert_variables
from dejarun.runs.reader import RunReader
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.alignment import Alignment, align_draft
from dejarun.workflow.model import Node, Workflow


class TargetReplayer(Protocol):
    async def __call__(
        self, workflow: Workflow, node: Node, address: str, record: RecordedRun, /
    ) -> RerunTarget:
        """Replay `record` with `workflow`, and return the re-run target at `address`.

        Raises NoRecord if the replay does not reach that step.
        """


async def select_target(
    reader: RunReader,
    workflow: Workflow,
    step: str,
    *,
    run: str | None,
    config: Mapping[str, Json] | str | None,
    input: Input | None,
    variables: Mapping[str, Json] | None,
    replay: TargetReplayer,
) -> RerunTarget:
    """Return the re-run target for `step` in `run`, with any config, input or variable override.

    Raises NoRecord if no recorded or replayed data reaches the node and `input` is None.
    """
    services, named = reader.services, workflow
    try:
        workflow, node = await find_node(services, workflow, step)
    except NotFound:
        step = await _find_draft_address(reader, workflow, step, run)
        workflow, node = await find_node(services, workflow, step)
    if config is not None:
        from dejarun.workflow.edit import replace_config

        edited = await services.loader.load_workflow(workflow.file, replace_config(node, config))
        workflow, node = await find_node(services, edited, node.id)
    check_node(workflow, node)
    try:
        record = await _load_workflow_record(reader, named, run)
        target = await _locate_or_replay_target(workflow, node, step, record, replay)
    except (NoRecord, InvalidWorkflow):
        if input is None:
            raise
        target = RerunTarget(workflow, node)
    if input is not None:
        target.supplied = convert_input_items(input, services)
        target.notes = ["The input was supplied, so there is no record to compare with."]
    target.variables = services.secrets.mask_json(convert_variables(workflow, variables or {}))
    return target


async def _locate_or_replay_target(
    workflow: Workflow, node: Node, step: str, record: RecordedRun, replay: TargetReplayer
) -> RerunTarget:
    alignment = await align_with_record(workflow, record, step)
    aligned, recorded_node = alignment.workflow, alignment.get_node(node)
    address = resolve_address(aligned, recorded_node, alignment.to_recorded_address(step), record)
    draft_address = alignment.to_draft_address(address)
    try:
        target = locate_target(aligned, recorded_node, f"/{address}", record)
    except NoRecord:
        return await replay(workflow, node, draft_address, record)
    if target.step and recorded_node.id != node.id:
        target.notes.append(f"`{node.id}` was recorded as `{recorded_node.id}`.")
    if record.info.status is not RunStatus.COMPLETED and record.find_step_at(address) is None:
        # Its sources have finished, but it may read a variable or a node that has not.
        with suppress(NoRecord, InvalidWorkflow):
            return await replay(workflow, node, draft_address, record)
    return target


async def align_with_record(draft: Workflow, record: RecordedRun, address: str = "") -> Alignment:
    """Match the nodes of `draft` with their ids in `record` at `address`, across renames."""
    numbers = record.find_snapshot_numbers(draft)
    if not numbers:
        return Alignment(draft, {})
    latest = await record.load_snapshot(record.snapshots[max(numbers)])
    address = align_draft(draft, latest).to_recorded_address(address.removeprefix("/"))
    block = addresses.get_block_prefix(address).removesuffix("/")
    return align_draft(draft, await load_block_workflow(record, latest, block))


async def list_alignments(draft: Workflow, record: RecordedRun) -> list[Alignment]:
    """List the distinct alignments of `draft` with its versions in `record`, oldest first."""
    alignments = {}
    for number in sorted(record.find_snapshot_numbers(draft)):
        alignment = align_draft(draft, await record.load_snapshot(record.snapshots[number]))
        alignments[frozenset(alignment.recorded_ids.items())] = alignment
    return list(alignments.values()) or [Alignment(draft, {})]


async def load_block_workflow(record: RecordedRun, latest: Workflow, block: str) -> Workflow:
    """Return the version of `latest` that has the ids of the steps in the iteration `block`.

    It is an earlier version only if nodes were renamed before a resume that kept this iteration.
    """
    if block and len(numbers := record.find_snapshot_numbers(latest)) > 1:
        steps = record.step_table.list_children(block)
        last_step = max(steps, key=lambda step: step.id, default=None)
        if last_step and last_step.source in numbers:
            earlier = await record.load_workflow(last_step)
            if align_draft(latest, earlier).recorded_ids:
                return earlier
    return latest


async def _find_draft_address(
    reader: RunReader, draft: Workflow, address: str, run: str | None
) -> str:
    """Return the draft's address for the recorded `address`, or `address` if there is no run."""
    try:
        record = await _load_workflow_record(reader, draft, run)
    except NotFound:
        return address
    return (await align_with_record(draft, record, address)).to_draft_address(address)


async def _load_workflow_record(
    reader: RunReader, workflow: Workflow, run: str | None
) -> RecordedRun:
    try:
        record = await reader.load_record(await reader.find_run(run or "last", workflow.name))
    except NotFound as error:
        if run:
            raise
        raise NoRecord(error.message, hint=reader.format_first_run_hint(workflow)) from None
    record.check_workflow_name(workflow)
    return record
