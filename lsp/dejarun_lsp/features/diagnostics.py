"""Publish diagnostics: static problems first, then those found by evaluating recorded data."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from lsprotocol import types

from dejarun import DejarunError
from dejarun.editing import Span, find_name_conflicts
from dejarun_lsp.client.editor_client import EditorClient
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.document import Document
from dejarun_lsp.snapshot import Snapshot

_SEVERITIES = {"error": 1, "warning": 2, "information": 3}
_FILE_START_RANGE = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 0}}
_PUBLISH_INTERVAL_SECONDS = 0.2


def build_diagnostic(range: Json, severity: str, code: str, message: str) -> Json:
    level = _SEVERITIES[severity]
    return {
        "range": range,
        "severity": level,
        "code": code,
        "source": "dejarun",
        "message": message,
    }


def list_static_diagnostics(document: Document, snapshot: Snapshot) -> list[Json]:
    diagnostics = [
        build_diagnostic(
            snapshot.get_problem_range(problem), problem.severity, problem.code, problem.message
        )
        for problem in snapshot.draft.problems
    ]
    name = (
        snapshot.to_range(snapshot.workflow.source.get_span(("name",)))
        if document.name_conflicts
        else _FILE_START_RANGE
    )
    diagnostics += [
        build_diagnostic(name, p.severity, p.code, p.message) for p in document.name_conflicts
    ]
    if document.history_error:
        diagnostics.append(
            build_diagnostic(_FILE_START_RANGE, "warning", "history", document.history_error)
        )
    return diagnostics


class DiagnosticsPublisher:
    """Keeps one document's diagnostics up to date. Edits made before a check starts are batched."""

    def __init__(
        self,
        document: Document,
        client: EditorClient,
        wait_until_idle: Callable[[], Awaitable[None]],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        refresh_editor: Callable[[], None],
    ) -> None:
        """Create the diagnostics publisher of `document`.

        `refresh_editor` makes the editor request its inlay hints again.
        """
        self._refresh_editor = refresh_editor
        self._document = document
        self._client = client
        self._wait_until_idle = wait_until_idle
        self._spawn = spawn
        self._is_scheduled = False
        self._is_closed = False
        self._checked_name: str | None = None
        self._last_published: tuple[int | None, list[Json]] | None = None
        self._data_diagnostics: dict[str, tuple[Any, list[Any]]] = {}

    def schedule_check(self, *, other_files: bool = False) -> None:
        if other_files:
            self._checked_name = None
        if not self._is_scheduled:
            self._is_scheduled = True
            self._spawn(self._check_document())

    def close(self) -> None:
        self._publish_diagnostics(None, [])
        self._is_closed = True

    async def _check_document(self) -> None:
        self._is_scheduled = False
        document = self._document
        try:
            snapshot = await document.get_snapshot()
            if not self._is_current(snapshot):
                return
            self._publish_snapshot(snapshot)
            await self._wait_until_idle()
            await self._check_with_replay(snapshot)
            await self._check_name_conflicts(snapshot)
        except DejarunError as error:
            self._publish_diagnostics(
                document.version,
                [build_diagnostic(_FILE_START_RANGE, "error", "project", error.message)],
            )

    def _is_current(self, snapshot: Snapshot) -> bool:
        return not self._is_closed and self._document.is_current(snapshot)

    async def _check_with_replay(self, snapshot: Snapshot) -> None:
        """Publish the diagnostics found by evaluating `snapshot` against recorded data.

        If the draft's background replay is slow, publish them both before and after it finishes.
        """
        if not snapshot.previews or not self._is_current(snapshot):
            return
        replay = snapshot.previews.replay
        if not await replay.wait_within_budget(snapshot.draft.written):
            await self._check_recorded_data(snapshot)
            await replay.wait_until_finished()
            if self._is_current(snapshot):
                self._refresh_editor()
        await self._check_recorded_data(snapshot)

    async def _check_recorded_data(self, snapshot: Snapshot) -> None:
        """Evaluate the previews in batches, round-robin across nodes, and publish their
        diagnostics.

        A batch is never interrupted, since that would kill a sandbox worker. The check of the next
        version continues where this one stopped.
        """
        if not snapshot.previews or not self._is_current(snapshot):
            return
        pending = previews = snapshot.previews.list_previews(snapshot.workflow)
        published_at = 0.0
        while True:
            for _, preview in (pending := [pair for pair in pending if not pair[1].finished]):
                await preview.evaluate_next_batch()
                await self._wait_until_idle()
                if not self._is_current(snapshot):
                    return
            if not pending or time.monotonic() - published_at > _PUBLISH_INTERVAL_SECONDS:
                cache, workflow = snapshot.previews, snapshot.workflow
                by_node = dict(previews)
                diagnostics = (
                    (node, cache.list_diagnostics(workflow, node, by_node.get(node)))
                    for node in workflow.by_id.values()
                )
                self._data_diagnostics = {
                    node.id: (node.compiled_config, node_diagnostics)
                    for node, node_diagnostics in diagnostics
                    if node_diagnostics
                }
                self._publish_snapshot(snapshot)
                published_at = time.monotonic()
            if not pending:
                return

    async def _check_name_conflicts(self, snapshot: Snapshot) -> None:
        workflow = snapshot.workflow
        if self._is_current(snapshot) and self._checked_name != workflow.name:
            self._checked_name = workflow.name
            conflicts = await asyncio.to_thread(find_name_conflicts, snapshot.project, workflow)
            if self._checked_name == workflow.name and conflicts != self._document.name_conflicts:
                self._document.name_conflicts = conflicts
                self.schedule_check()

    def _publish_snapshot(self, snapshot: Snapshot) -> None:
        diagnostics = list_static_diagnostics(self._document, snapshot)
        # Keep the diagnostics of unchanged nodes, so that they do not flicker.
        for id, (compiled_config, node_diagnostics) in (
            self._data_diagnostics.items() if snapshot.previews else ()
        ):
            if (
                node := snapshot.workflow.by_id.get(id)
            ) and node.compiled_config is compiled_config:
                spans: list[Span] = [diagnostic.get_span(node) for diagnostic in node_diagnostics]
                diagnostics += [
                    build_diagnostic(
                        snapshot.to_range(span),
                        diagnostic.severity,
                        diagnostic.code,
                        diagnostic.message,
                    )
                    for span, diagnostic in zip(spans, node_diagnostics, strict=True)
                ]
        self._publish_diagnostics(snapshot.version, diagnostics)

    def _publish_diagnostics(self, version: int | None, diagnostics: list[Json]) -> None:
        if self._last_published != (version, diagnostics) and not self._is_closed:
            self._last_published = version, diagnostics
            params = {"uri": self._document.uri, "diagnostics": diagnostics}
            versioned = {} if version is None else {"version": version}
            self._client.send_notification(
                types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params | versioned
            )
