"""Read access to one recorded run."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dejarun.common import addresses
from dejarun.common.errors import Command, Failure, NotFound, UsageError
from dejarun.common.items import Item, Json, decode_items, decode_json
from dejarun.common.suggestions import format_suggestion
from dejarun.engine.read_log import load_step_reads
from dejarun.engine.step_index import StepIndex
from dejarun.engine.variables import Variables
from dejarun.records.effects import Effect
from dejarun.records.entries import (
    ITERATION,
    RunInfo,
    SegmentEnded,
    SegmentStarted,
    Step,
    StepStatus,
    WorkflowSnapshot,
)
from dejarun.records.page_index import JournalRow
from dejarun.records.reads import RecordedRead
from dejarun.records.usage import Usage
from dejarun.runs.journal_pages import StepSequence
from dejarun.runs.step_table import StepTable
from dejarun.storage.payloads import PayloadBuffer
from dejarun.storage.store import History

if TYPE_CHECKING:
    from dejarun.engine.services import Services
    from dejarun.workflow.model import Workflow

EXTERNAL_REASON = "external"
"""The `reason` of the first segment of a run that another system executed."""


class RecordedRun:
    """A run's steps and their data. Steps are decoded, and payloads read, on first use."""

    def __init__(
        self, services: Services, history: History, info: RunInfo, attempt: int | None = None
    ) -> None:
        """Create an empty record of the run `info`, which `load_new_entries` fills.

        With `attempt`, it shows the run as it was at the end of that attempt.
        """
        self.info = info
        self.step_table = StepTable()
        self.step_index = StepIndex(PayloadBuffer(history.payloads))
        self.legs: list[SegmentStarted] = []
        self.endings: list[SegmentEnded] = []
        self.snapshots: dict[int, WorkflowSnapshot] = {}
        self._snapshot_attempts: dict[int, int] = {}
        self._services = services
        self._history = history
        self._attempt = attempt
        self._workflows: dict[int, Workflow] = {}
        self._files: dict[str, Path] = {}
        self._last_row_id = 0
        self._read_lock = asyncio.Lock()

    async def load_new_entries(self, info: RunInfo | None = None) -> None:
        """Load the journal rows added since the last call, and update the run's `info`.

        The caller must fetch `info` first, so that it is never newer than the loaded rows.
        """
        async with self._read_lock:
            if self._attempt is not None and self._last_row_id:
                return  # a past attempt gets no new entries
            self.add_rows(await self._history.journal.read_rows(self.id, self._last_row_id))
            self.info = info or self.info
            if self._attempt is not None and self.endings:
                end = self.endings[-1]
                self.info = replace(
                    self.info,
                    attempt=end.attempt,
                    status=end.status,
                    ended=end.at,
                    error=end.error,
                    waiting=end.waiting,
                )

    def add_rows(self, rows: Sequence[JournalRow]) -> None:
        """Add the journal rows that follow those already loaded."""
        if rows:
            self._set_step_table(self.step_table.add_rows(rows, self._attempt))
            self._last_row_id = rows[-1][0]

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def is_external(self) -> bool:
        """Whether another system executed the run. A re-run of its steps sends no request."""
        return bool(self.legs) and self.legs[0].reason == EXTERNAL_REASON

    def get_run_variable(self) -> dict[str, Json]:
        """Return `$run`, which for an external run also has the `state` of its trigger's step."""
        trigger = self.find_step_at(self.info.trigger) if self.is_external else None
        return {"id": self.id, "trigger": self.info.trigger, **((trigger and trigger.state) or {})}

    @property
    def steps(self) -> list[Step]:
        """The current steps, each block before the steps inside it, without iterations.

        This decodes the whole journal. `step_table` has queries that do not.
        """
        return self.step_table.node_steps

    def list_step_page(self, cursor: int, limit: int | None) -> tuple[list[Step], int | None]:
        """Return up to `limit` steps from id `cursor` on, and the cursor of the next page."""
        if limit is None:
            return [step for step in self.steps if step.id >= cursor], None
        steps = list(islice(self.step_table.iter_steps_from(cursor), limit + 1))
        return steps[:limit], steps[limit].id if len(steps) > limit else None

    def list_last_steps(self, count: int) -> list[Step]:
        """Return the `count` current steps that started last, in the order that they started."""
        table = self.step_table
        return list(islice(table.iter_steps_before(table.next_step_id), count))[::-1]

    def list_node_steps(
        self, node: str, workflow: str | None = None, block: str = ""
    ) -> Sequence[Step]:
        """Return a node's steps. `workflow` is a name, for ids that occur in several workflows.

        With `block`, an address, return only the steps inside it.
        """
        sources = {n for n, snapshot in self.snapshots.items() if workflow in (None, snapshot.name)}
        return self.step_table.list_node_steps(node, sources, block)

    def find_step_at(self, address: str) -> Step | None:
        """Return the current step or iteration at `address`."""
        return self.step_table.find_step(address)

    def select_default_step(self, steps: Iterable[Step]) -> Step | None:
        """Select the step that a bare node id refers to: the failed one, else the last."""
        stop = self.info.error or self.info.waiting
        stop_prefix = f"{stop.step}/" if stop else ""
        if isinstance(steps, StepSequence) and steps:
            name = steps[-1].node
            blocks = addresses.list_ancestors(stop_prefix)
            steps = steps.list_default_candidates([name, *(f"{block}/{name}" for block in blocks)])
        best, best_rank = None, -1
        for step in steps:
            if step.status is StepStatus.FAILED:
                rank = 4 + stop_prefix.startswith(f"{step.address}/")
            elif step.status is StepStatus.SKIPPED and not step.item_count:
                rank = 0
            else:
                block_prefix = addresses.get_block_prefix(step.address)
                rank = 1 + (bool(stop) and stop_prefix.startswith(block_prefix))
            if rank > best_rank or (rank == best_rank and rank < 4):
                best, best_rank = step, rank
        return best

    def step(self, name: str) -> Step:
        """Return the step for `name`, which is an address or a node id."""
        if step := self.find_step_at(name.strip("/")) or self.select_default_step(
            self.list_node_steps(name)
        ):
            return step
        known = self.step_index.by_address if "/" in name else {step.node for step in self.steps}
        message = f"Run {self.info.short_id} has no step `{name}`{format_suggestion(name, known)}"
        raise NotFound(message, hint=Command("show", [self.info.short_id]))

    def find_handled_failure(self) -> Failure | None:
        """Return the failure that led to the run's unconditional error, if one was handled."""
        from dejarun.runs.handled_failures import find_handled_failure

        error = self.info.error
        step = self.find_step_at(error.step) if error and error.is_unconditional else None
        return find_handled_failure(self.step_index, step) if step else None

    def list_swallowed_errors(self) -> list[Failure]:
        """Return the errors that n8n's semantics swallowed for the failed item, nearest first."""
        from dejarun.runs.swallowed_errors import list_swallowed_errors

        error = self.info.error
        step = self.find_step_at(error.step) if error else None
        return list_swallowed_errors(self.step_index, step, error.item) if error and step else []

    async def input(self, step: Step) -> list[Item]:
        if step.inputs or step.type == ITERATION:
            return await self.step_index.load_items(step.inputs)
        # The trigger's input is the run's input.
        is_trigger = step.address == self.info.trigger
        return await self.load_run_input() if is_trigger else []

    def iter_payload_refs(self, step: Step) -> Iterator[bytes]:
        """Yield the references of the input, output and config of `step`, to prefetch them."""
        for each in (step, *(self.step_index.by_id[id] for id, _ in step.inputs)):
            for port in each.outputs.values():
                yield port.payload
        yield step.config or b""

    async def load_run_input(self) -> list[Item]:
        ref = self.legs[0].input
        return await self.step_index.payloads.load_payload(ref, decode_items) if ref else []

    async def outputs(self, step: Step) -> dict[str, list[Item]]:
        """Return the items of each output port of `step`."""
        return {port: await self.step_index.load_port_items(step, port) for port in step.outputs}

    async def load_stored_config(self, step: Step) -> list[Json] | None:
        """Return the resolved config for each item, or one config if it has no expression."""
        return (
            await self.step_index.payloads.load_payload(step.config, decode_json)
            if step.config
            else None
        )

    async def variables(self, step: Step, *, after: bool = False) -> dict[str, Json]:
        """Return `$vars` at the start of `step` or, with `after`, at its end."""
        variables = Variables((await self.load_workflow(step)).variables, self.step_index.payloads)
        await variables.restore_snapshot((after and step.variables_after) or step.variables)
        return dict(await variables.load_values())

    async def effects(self) -> list[Effect]:
        """Return the writes that were or may have been sent, including those of re-runs."""
        return await self._history.effects.list_effects(self.id)

    def sum_usage(self, address: str = "") -> Usage | None:
        """Return the model usage of the run, or of a step and those inside it, in all attempts."""
        return self.step_table.usage_by_address.get(address)

    async def list_reads(self, step: Step | None = None) -> list[RecordedRead]:
        """Return the reads of `step`, or of every step in `steps`. A run of format 1 has none."""
        payloads = self.step_index.payloads
        steps = [step] if step else self.steps
        return [read for each in steps for read in await load_step_reads(payloads, each)]

    async def load_json(self, ref: bytes) -> Json:
        """Return the request or response that a recorded read or write references."""
        return await self.step_index.payloads.load_payload(ref, decode_json)

    async def load_bytes(self, id: str) -> bytes:
        """Load an item's binary data by its `id`."""
        return await self.step_index.payloads.load_payload(bytes.fromhex(id), bytes)

    def get_snapshot(self, step: Step | None = None) -> WorkflowSnapshot:
        """Return the snapshot that `step` ran from; by default, the main workflow's latest."""
        if step is not None:
            return self.snapshots[step.source]
        return self._select_main_snapshot(list(self.snapshots.values()))

    def _select_main_snapshot(self, snapshots: Sequence[WorkflowSnapshot]) -> WorkflowSnapshot:
        """Return the latest of `snapshots` for the main workflow, whose file may have moved."""
        by_file = {snapshot.file: snapshot for snapshot in snapshots}
        return by_file.get(self.info.file) or next(
            (each for each in reversed(snapshots) if each.name == self.info.workflow), snapshots[0]
        )

    async def load_workflows(self, attempt: int) -> dict[Path, Workflow]:
        """Load the workflows as `attempt` ran them, the main one first."""
        snapshots = [s for n, s in self.snapshots.items() if self._snapshot_attempts[n] <= attempt]
        main = self._select_main_snapshot(snapshots)
        latest = {main.file: main} | {snapshot.file: snapshot for snapshot in snapshots}
        return {
            self.get_snapshot_file(snapshot): await self.load_snapshot(snapshot)
            for snapshot in latest.values()
        }

    def locate_draft_file(self) -> Path:
        """Return the current file of the run's workflow. A moved file is found by its name."""
        snapshot = self.get_snapshot()
        return self._services.loader.locate_file(self.get_snapshot_file(snapshot), snapshot.name)

    def find_snapshot_numbers(self, workflow: Workflow) -> set[int]:
        """Return the numbers of the snapshots that are versions of `workflow`."""
        return {
            number
            for number, snapshot in self.snapshots.items()
            if snapshot.name == workflow.name or snapshot.file == workflow.source.name
        }

    def check_workflow_name(self, workflow: Workflow) -> None:
        if not self.find_snapshot_numbers(workflow):
            run = self.info
            raise UsageError(
                f"Run {run.short_id} is of `{run.workflow}`, not of `{workflow.name}`."
            )

    def get_snapshot_file(self, snapshot: WorkflowSnapshot) -> Path:
        if snapshot.file not in self._files:
            self._files[snapshot.file] = (self._services.settings.root / snapshot.file).resolve()
        return self._files[snapshot.file]

    async def load_workflow(self, step: Step | None = None) -> Workflow:
        """Load the workflow from the snapshot that `get_snapshot` returns for `step`."""
        return await self.load_snapshot(self.get_snapshot(step))

    async def load_snapshot(self, snapshot: WorkflowSnapshot) -> Workflow:
        if snapshot.number not in self._workflows:
            load = self.step_index.payloads.load_payload
            modules = {
                path: await load(ref, bytes.decode) for path, ref in snapshot.modules.items()
            }
            source = await load(snapshot.text, bytes.decode)
            self._workflows[snapshot.number] = await self._services.loader.load_workflow(
                self.get_snapshot_file(snapshot),
                source,
                modules,
                decode_json(snapshot.project_variables),
            )
        return self._workflows[snapshot.number]

    def _set_step_table(self, table: StepTable) -> None:
        self.step_table = table
        table.attach_to_index(self.step_index)
        self.legs, self.endings = [], []
        for page in table.pages:
            for entry in page.list_run_entries():
                if isinstance(entry, SegmentStarted):
                    self.legs.append(entry)
                elif isinstance(entry, SegmentEnded):
                    self.endings.append(entry)
                else:
                    attempt = self.legs[-1].attempt if self.legs else 1
                    self.snapshots[entry.number] = entry
                    self._snapshot_attempts[entry.number] = attempt
