"""Report long-running tasks as progress, cancellable from the progress bar or a code lens."""

import asyncio
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

# A task that ends within this delay shows no progress, so a quick re-run does not flicker.
_DISPLAY_DELAY_SECONDS = 0.3
_REPORT_INTERVAL_SECONDS = 0.1


class ProgressTask:
    """A context manager that shows progress for the current task. `cancel` cancels that task."""

    def __init__(
        self,
        server: LanguageServer,
        title: str,
        visible_tasks: list["ProgressTask"],
        on_change: Callable[[], None],
    ) -> None:
        self.title = title
        self._server = server
        self._visible_tasks = visible_tasks
        self._on_change = on_change
        self._token = str(uuid.uuid4())
        self._has_begun = False
        self._reported_at = 0.0

    def __enter__(self) -> "ProgressTask":
        self._task = asyncio.current_task()
        self._display_task = asyncio.create_task(self._begin_after_delay())
        return self

    def __exit__(self, *_: object) -> None:
        self._display_task.cancel()
        if self._has_begun:
            self._server.work_done_progress.end(self._token, types.WorkDoneProgressEnd())
        if self in self._visible_tasks:
            self._visible_tasks.remove(self)
            self._on_change()

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def report_progress(self, message: str) -> None:
        now = time.monotonic()
        if self._has_begun and now - self._reported_at > _REPORT_INTERVAL_SECONDS:
            self._reported_at = now
            report = types.WorkDoneProgressReport(message=message)
            self._server.work_done_progress.report(self._token, report)

    async def _begin_after_delay(self) -> None:
        await asyncio.sleep(_DISPLAY_DELAY_SECONDS)
        self._visible_tasks.append(self)
        self._on_change()
        window = self._server.client_capabilities.window
        if not (window and window.work_done_progress):
            return
        progress = self._server.work_done_progress
        with suppress(JsonRpcException):
            await progress.create_async(self._token)
            progress.begin(
                self._token, types.WorkDoneProgressBegin(title=self.title, cancellable=True)
            )
            self._has_begun = True
            progress.tokens[self._token].add_done_callback(lambda _: self.cancel())
