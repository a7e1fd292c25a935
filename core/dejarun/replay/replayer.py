"""Replays any number of runs against one draft."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path

from dejarun.common.errors import InvalidWorkflow, UsageError
from dejarun.engine.services import Services
from dejarun.nodes.results import Effects
from dejarun.records.effects import Effect
from dejarun.records.entries import RunInfo
from dejarun.records.usage import sum_usage
from dejarun.replay.answers import LiveCallEstimate
from dejarun.replay.draft import Draft
from dejarun.replay.history_source import HistorySource
from dejarun.replay.result import ReplayResult
from dejarun.replay.single import replay_source
from dejarun.replay.source import ReplaySource
from dejarun.rerun.target import find_node
from dejarun.runs.batch_loading import iter_record_batches
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.credential_check import list_secret_variables
from dejarun.workflow.loader import resolve_callee_file
from dejarun.workflow.model import Node, Workflow


class Replayer:
    """Replays recorded runs against one text of a draft. See `Project.create_replayer`."""

    def __init__(self, services: Services, workflow: Workflow, others: Iterable[Workflow] = ()):
        """Prepare to replay `workflow`. `others` are unsaved drafts of its callers and callees."""
        self.workflow = workflow
        self.live_nodes: set[Node] = set()
        self._services = services
        self._unsaved = {draft.file: draft for draft in (*others, workflow)}
        self._drafts: dict[tuple[str, str | None], Draft] = {}

    async def load_draft(self, record: RecordedRun | None = None) -> Draft:
        """Load the draft and callees with which to replay `record`, which may be a caller's run.

        Raises InvalidWorkflow if one of those workflows has an error.
        """
        info, workflow = record and record.info, self.workflow
        is_own = not info or workflow.name == info.workflow or workflow.source.name == info.file
        services = self._select_services(record)
        key = "" if is_own or not info else info.workflow, services.settings.environment
        if key not in self._drafts:
            if record and not is_own:
                record.check_workflow_name(workflow)
                workflow = await self._load_workflow(record.locate_draft_file())
            workflows = await self._load_with_callees(workflow)
            apply_variables = services.loader.apply_project_variables
            self._drafts[key] = Draft({f: apply_variables(w) for f, w in workflows.items()})
        return self._drafts[key]

    async def select_live_nodes(self, names: Iterable[str]) -> None:
        """Let the nodes `names`, each an id, a name or an address, make real reads."""
        draft = await self.load_draft()
        for name in names:
            workflow, node = await find_node(self._services, self.workflow, name)
            node = draft.workflows[workflow.file].get_node(node.id)
            if node.effects is Effects.WRITES:
                raise UsageError(
                    f"`{node.id}` writes, so it cannot be live in a replay. If it only reads, set "
                    "`side_effects: false` on it."
                )
            if node.is_block:
                raise UsageError(f"`{node.id}` is a loop or a call. Name a node inside it as live.")
            self.live_nodes.add(node)

    def create_source(self, record: RecordedRun) -> HistorySource:
        """Create a replay source for `record`, reusable across drafts until the run changes."""
        return HistorySource(self._services.history, record)

    async def replay_run(
        self,
        run: RecordedRun | ReplaySource,
        *,
        budget_seconds: float | None = None,
        stop_after: str | None = None,
    ) -> ReplayResult:
        """Replay `run`. End early after `budget_seconds`, or after the step at `stop_after`."""
        source = self.create_source(run) if isinstance(run, RecordedRun) else run
        return await replay_source(
            self._select_services(source.record),
            await self.load_draft(source.record),
            source,
            live_nodes=self.live_nodes,
            budget_seconds=budget_seconds,
            stop_after=stop_after,
        )

    async def estimate_live_calls(self, runs: Sequence[RunInfo]) -> LiveCallEstimate | None:
        """Count the model calls of a replay of `runs`, and send nothing.

        Return None if no live node calls a model.
        """
        if not any(node.is_billed for node in self.live_nodes):
            return None
        call_count, usage = 0, None
        async for source in self.iter_sources(runs):
            result = await replay_source(
                self._select_services(source.record),
                await self.load_draft(source.record),
                source,
                live_nodes=self.live_nodes,
                is_estimate=True,
            )
            call_count += len(result.answers)
            usage = sum_usage(
                [usage, *(answer.old.usage for answer in result.answers if answer.old)]
            )
        return LiveCallEstimate(call_count, len(runs), usage)

    async def iter_results(self, runs: Sequence[RunInfo]) -> AsyncIterator[ReplayResult]:
        """Replay `runs` in order."""
        async for source in self.iter_sources(runs):
            yield await self.replay_run(source)

    async def iter_sources(self, runs: Sequence[RunInfo]) -> AsyncIterator[HistorySource]:
        """Load `runs` in order. Short runs are loaded in batches of bounded size."""
        history = self._services.history
        async for records in iter_record_batches(self._services, runs):
            if len(records) == 1:  # a long run loads its writes and payloads on demand
                yield self.create_source(records.pop())
                continue
            effects: dict[str, list[Effect]] = {record.id: [] for record in records}
            for effect in await history.effects.list_all_effects(list(effects)):
                effects[effect.run].append(effect)
            sources = [HistorySource(history, record, effects[record.id]) for record in records]
            await history.payloads.prefetch_payloads(
                ref for source in sources for ref in source.iter_payload_refs()
            )
            for source in sources:
                yield source

    def _select_services(self, record: RecordedRun | None) -> Services:
        services = self._services
        return services.select_for_rerun(record.info.environment) if record else services

    async def _load_workflow(self, file: Path) -> Workflow:
        return self._unsaved.get(file) or await self._services.loader.load_workflow(file)

    async def _load_with_callees(self, main: Workflow) -> dict[Path, Workflow]:
        loader = self._services.loader
        workflows = {main.file: main}
        pending = [main]
        while pending:
            caller = pending.pop()
            if caller.errors:
                raise InvalidWorkflow(caller.errors)
            for node in caller.by_id.values():
                file = resolve_callee_file(caller, node.callee) if node.callee else main.file
                if file not in workflows:
                    if file not in self._unsaved and not file.is_file():
                        await loader.load_runnable(caller)  # raises with the call's position
                    workflows[file] = await self._load_workflow(file)
                    pending.append(workflows[file])
        for workflow in workflows.values():
            self._services.secrets.watch_variables(list_secret_variables(workflow))
        return workflows
