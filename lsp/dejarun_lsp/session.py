"""The state of one editor connection: its documents, projects and background tasks."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from dejarun import Event, Project, RerunResult, UsageError
from dejarun.fixes import VerifiedFix
from dejarun_lsp import notifications
from dejarun_lsp.client.editor_client import EditorClient
from dejarun_lsp.client.progress import ProgressTask
from dejarun_lsp.document import Document
from dejarun_lsp.features.diagnostics import DiagnosticsPublisher
from dejarun_lsp.positions import TextBuffer
from dejarun_lsp.projects import Projects
from dejarun_lsp.run_requests import RunRequests
from dejarun_lsp.saved_state import SavedState
from dejarun_lsp.snapshot import Snapshot

_IDLE_SECONDS = 0.015
_MAX_PRIORITY_SECONDS = 1.0
_REFRESH_METHODS = {
    "workspace.code_lens.refresh_support": types.WORKSPACE_CODE_LENS_REFRESH,
    "workspace.inlay_hint.refresh_support": types.WORKSPACE_INLAY_HINT_REFRESH,
}


class Session:
    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self.client = EditorClient(server)
        self.projects = Projects(self._handle_history_change)
        self.documents: dict[str, Document] = {}
        self.progress_tasks: dict[str, list[ProgressTask]] = {}
        self.saved_state = SavedState(self.client)
        self.run_requests = RunRequests()
        self.displayed_rerun: RerunResult | None = None
        """The re-run whose items the run view can request."""
        self.fix_search: tuple[Snapshot, asyncio.Task[VerifiedFix | None]] | None = None
        """The latest search for a verified fix, and the draft that it started from."""
        self._pending_selections: dict[Path, Document] = {}
        self._publishers: dict[str, DiagnosticsPublisher] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._last_request_time = 0.0
        self._priority_deadlines: list[float] = []

    def create_text_buffer(self, source: str) -> TextBuffer:
        encoding = self.server.workspace.position_encoding or types.PositionEncodingKind.Utf16
        return TextBuffer(source, getattr(encoding, "value", encoding))

    def open_document(self, uri: str, source: str, version: int) -> None:
        file = uri_to_path(uri)
        document = self.documents[uri] = Document(
            uri, file, self.create_text_buffer(source), self.projects.get_project
        )
        if pending := self._pending_selections.pop(file.resolve(), None):
            document.selected_run = pending.selected_run
            document.selected_steps = pending.selected_steps
            document.selected_items = pending.selected_items
        else:
            self.saved_state.restore_selection(document)
        self._publishers[uri] = DiagnosticsPublisher(
            document, self.client, self.wait_until_idle, self.spawn_task, self.refresh_documents
        )
        self.update_document(uri, source, version)

    def update_document(self, uri: str, source: str, version: int) -> None:
        if document := self.documents.get(uri):
            self.record_request_time()
            document.text, document.version = self.create_text_buffer(source), version
            self._publishers[uri].schedule_check()

    def handle_save(self) -> None:
        """Recheck all open documents, since they may call the saved file or share its name."""
        for uri, document in self.documents.items():
            document.invalidate_history()
            self._publishers[uri].schedule_check(other_files=True)

    def close_document(self, uri: str) -> None:
        if self.documents.pop(uri, None):
            self._publishers.pop(uri).close()
            self.saved_state.delete_selection(uri)

    def get_document(self, uri: str) -> Document:
        """Return the open document for `uri`, or a new one read from disk."""
        if uri in self.documents:
            return self.documents[uri]
        file = uri_to_path(uri)
        if document := self.find_open_document(file):
            return document
        source = self.projects.get_project(file).read_file(file)
        document = Document(uri, file, self.create_text_buffer(source), self.projects.get_project)
        if pending := self._pending_selections.get(file.resolve()):
            document.selected_run = pending.selected_run
            document.selected_steps = pending.selected_steps
        return document

    def find_open_document(self, file: Path) -> Document | None:
        return next(
            (d for d in self.documents.values() if d.file.resolve() == file.resolve()), None
        )

    def apply_selection(self, document: Document, *, notify_view: bool = True) -> None:
        """Display the selected run and step of `document`, now or when the file is opened."""
        self.saved_state.save_selection(document)
        if notify_view:
            step = document.selected_steps[-1] if document.selected_steps else None
            self.client.notify_run_view("changed", {"uri": document.uri, "step": step})
        if document.uri in self.documents:
            self.refresh_documents(document)
        else:
            self._pending_selections[document.file.resolve()] = document

    def refresh_documents(self, *documents: Document) -> None:
        """Recheck `documents`, and ask the editor to refresh its lenses and inlay hints."""
        for document in documents:
            if publisher := self._publishers.get(document.uri):
                publisher.schedule_check()
        for capability, method in _REFRESH_METHODS.items():
            if self.client.has_capability(capability):
                self.server.protocol.send_request(method)

    def create_progress_task(self, document: Document, title: str) -> ProgressTask:
        visible = self.progress_tasks.setdefault(document.uri, [])
        return ProgressTask(self.server, title, visible, self.refresh_documents)

    def spawn_task(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._handle_task_done)
        return task

    def record_request_time(self) -> None:
        self._last_request_time = time.monotonic()

    @contextmanager
    def prioritize_command(self) -> Iterator[None]:
        """Block `wait_until_idle` during the block, for at most `_MAX_PRIORITY_SECONDS`."""
        self._priority_deadlines.append(deadline := time.monotonic() + _MAX_PRIORITY_SECONDS)
        try:
            yield
        finally:
            self._priority_deadlines.remove(deadline)
            self.record_request_time()

    async def wait_until_idle(self) -> None:
        """Wait until no request has arrived for `_IDLE_SECONDS`, and no command has priority."""
        await asyncio.sleep(0)
        while True:
            deadline = max([self._last_request_time + _IDLE_SECONDS, *self._priority_deadlines])
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                return
            await asyncio.sleep(min(remaining_seconds, _IDLE_SECONDS))

    async def close(self) -> None:
        self.saved_state.freeze_state()
        self.client.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.projects.close()

    def _handle_task_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logging.getLogger(__name__).error("Background work failed", exc_info=error)

    def _handle_history_change(self, project: Project, events: list[Event]) -> None:
        project_documents = [
            d for d in self.documents.values() if d.file.resolve().is_relative_to(project.root)
        ]
        for document in project_documents:
            document.invalidate_history()
        self.refresh_documents(*project_documents)
        self.client.notify_run_view("changed", {})
        if self.client.get_extension_capability("tree"):
            self.client.send_notification("dejarun/historyChanged")
        if failures := [e for e in events if e.type == "run.ended" and e.status == "failed"]:
            self.spawn_task(
                notifications.notify_failure(self, project, failures[-1], len(failures) - 1)
            )


def uri_to_path(uri: str) -> Path:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    if path is None:
        raise UsageError(f"{uri} is not a file.")
    return Path(path)
