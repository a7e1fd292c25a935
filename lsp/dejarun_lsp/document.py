"""An open workflow file: its latest text, and the selected run and steps."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from dejarun import DejarunError, Problem, Project, Workflow
from dejarun.editing import PreviewCache, RunSelection, read_draft
from dejarun_lsp.positions import TextBuffer
from dejarun_lsp.snapshot import Snapshot


class Document:
    def __init__(
        self, uri: str, file: Path, text: TextBuffer, get_project: Callable[[Path], Project]
    ) -> None:
        self.uri = uri
        self.file = file
        self.text = text
        self.version: int | None = None
        self.selected_run: str | None = None
        """The id of the selected run, or None to follow the latest run."""
        self.selected_steps: list[str] = []
        self.selected_items: dict[str, int] = {}
        """The index of the selected item, by step address."""
        self.name_conflicts: list[Problem] = []
        self.history_error: str | None = None
        self._get_project = get_project
        self._snapshot: Snapshot | None = None
        self._is_history_loaded = False
        self._snapshot_lock = asyncio.Lock()

    def invalidate_history(self) -> None:
        """Make the next snapshot reload the history.

        Call this after a change to the history, the selection or a file.
        """
        self._is_history_loaded = False

    def select_run(self, run: str | None, step: str | None = None) -> None:
        if run != self.selected_run:
            self.selected_run = run
            self._clear_selected_steps()
        if step:
            self.selected_steps = [*(s for s in self.selected_steps if s != step), step]
        self.invalidate_history()

    def is_current(self, snapshot: Snapshot) -> bool:
        return snapshot is self._snapshot and snapshot.text is self.text and self._is_history_loaded

    async def get_snapshot(self) -> Snapshot:
        """Return a snapshot of the latest text and the saved modules.

        Raises DejarunError if the project's settings cannot be read.
        """
        async with self._snapshot_lock:
            previous = self._snapshot
            if previous and self.is_current(previous) and previous.draft.has_current_modules():
                return previous
            text, version, project = self.text, self.version, self._get_project(self.file)
            draft = await read_draft(project, self.file, text.source)
            previews = previous.previews if previous else None
            if not (
                previous
                and self._is_history_loaded
                and previous.workflow.name == draft.workflow.name
            ):
                self._is_history_loaded = True
                previews = await self._read_history(project, draft.workflow)
            if previews:
                previews.run_selection.set_draft(draft.workflow)
            self._snapshot = Snapshot(self.uri, version, text, project, draft, previews)
            return self._snapshot

    def _clear_selected_steps(self) -> None:
        self.selected_steps, self.selected_items = [], {}

    async def _read_history(self, project: Project, workflow: Workflow) -> PreviewCache | None:
        self.history_error = None
        try:
            latest = await project.runs(workflow.name, limit=1, or_called=True)
            if not latest:
                return None
            record = await project.record(self.selected_run or latest[0].id)
            if (
                self._snapshot
                and self._snapshot.run_selection
                and self._snapshot.run_selection.record.id != record.id
                and not self.selected_run
            ):
                self._clear_selected_steps()  # they belong to the previous latest run
            selection = await RunSelection.from_record(
                record, workflow.name, self.selected_steps, self.selected_items
            )
        except DejarunError as error:
            if self.selected_run:  # it was pruned, or the workflow has another name now
                self.selected_run = None
                self._clear_selected_steps()
                return await self._read_history(project, workflow)
            self.history_error = error.message
            return None
        return PreviewCache(project, selection)
