"""Replays the selected run in the background, for each valid version of a draft."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from dejarun.common.errors import DejarunError, Failure
from dejarun.editing.diagnostics import Diagnostic
from dejarun.editing.run_selection import RunSelection, format_location
from dejarun.editing.symbol_references import get_code_span
from dejarun.project import Project
from dejarun.records.entries import RunStatus
from dejarun.replay import HistorySource, Replayer
from dejarun.workflow.model import Node, Workflow

WAIT_SECONDS = 0.06
"""How long after its start a replay can delay hints and diagnostics."""
BUDGET_SECONDS = 2.0
"""The time limit of one replay."""


class DraftReplay:
    """Replays the selected run against a draft in the background, and stores the result in the
    `RunSelection`. A draft with errors keeps the previous result."""

    def __init__(self, project: Project, run_selection: RunSelection) -> None:
        self.version = 0
        """The number of finished replays."""
        self._services = project.services
        self._selection = run_selection
        self._source = HistorySource(project.services.history, run_selection.record)
        self._workflow: Workflow | None = None
        self._task: asyncio.Task[None] | None = None
        self._deadline = 0.0
        self._failures: dict[Node, dict[int | None, Failure]] = {}

    async def wait_within_budget(self, workflow: Workflow) -> bool:
        """Start a replay of `workflow` if there is none, and wait until it ends or is
        `WAIT_SECONDS` old. Return whether it has ended."""
        if workflow is not self._workflow and not workflow.errors:
            self._workflow, self._deadline = workflow, time.monotonic() + WAIT_SECONDS
            self._task = asyncio.create_task(self._replay_draft(workflow, self._task))
        if self._task and not self._task.done():
            await asyncio.wait([self._task], timeout=max(0, self._deadline - time.monotonic()))
        return self._task is None or self._task.done()

    async def wait_until_finished(self) -> None:
        """Wait until the latest replay ends. Canceling this call cancels the replay."""
        if task := self._task:
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()

    def iter_diagnostics(self, node: Node) -> Iterator[Diagnostic]:
        """Yield the first new failure at each line of `node`, of any item and iteration."""
        for failure in self._failures.get(node, {}).values():
            location = format_location(failure.step)
            message = f"In a replay{f' of {location}' * bool(location)}: {failure.message}"
            yield _locate_diagnostic(node, failure, self._services.secrets.mask_text(message))

    async def _replay_draft(self, workflow: Workflow, previous: asyncio.Task[None] | None) -> None:
        if previous and not previous.done():
            # Canceling a running script costs its worker, so a short replay may finish first.
            try:
                await asyncio.wait([previous], timeout=WAIT_SECONDS / 2)
            finally:
                previous.cancel()
        selection, result = self._selection, None
        status = selection.record.info.status
        is_edited = workflow.source.text != selection.recorded_workflow.source.text
        if status is not RunStatus.RUNNING and (is_edited or status is not RunStatus.COMPLETED):
            with suppress(DejarunError):  # a calling or called workflow has errors
                result = await Replayer(self._services, workflow).replay_run(
                    self._source, budget_seconds=BUDGET_SECONDS
                )
        self.version += 1
        selection.replay_result, self._failures = result, {}
        for step in result.steps.values() if result else ():
            recorded = step.recorded and step.recorded.error
            for failure in step.failures:
                if not (recorded and recorded.message == failure.message):
                    self._failures.setdefault(step.node, {}).setdefault(failure.line, failure)


def _locate_diagnostic(node: Node, failure: Failure, message: str) -> Diagnostic:
    """Build a diagnostic with `message`, located at the expression of `node` in which `failure`
    occurred, or else at the node."""
    position = failure.line or 0, failure.column or 0
    for expression in reversed(node.compiled_config.all_expressions):
        start, end = map(node.source.get_position, get_code_span(node, expression))
        if start <= position and position[0] <= end[0]:
            lines = expression.code.text.splitlines(keepends=True)
            offset = sum(map(len, lines[: position[0] - start[0]]))
            return Diagnostic("error", failure.kind, message, expression.path, expression, offset)
    return Diagnostic("error", failure.kind, message)
