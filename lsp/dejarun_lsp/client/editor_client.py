"""Prompts and output, through dejarun's protocol extensions or else standard LSP."""

import asyncio
import difflib
import itertools
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from dejarun_lsp.client.protocol import Json, RawJson

_EXPIRED_PROMPT_MESSAGE = "That prompt had expired, so nothing was done. Run the command again."
# A standard LSP prompt shows its choices as a row of buttons.
_MAX_STANDARD_CHOICES = 8
_MAX_PREVIEWS = 300
_SHOW_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Choice:
    label: str
    description: str = ""


@dataclass(frozen=True)
class Pane:
    name: str
    text: str


class EditorClient:
    """Sends prompts and messages to the editor. A dismissed prompt returns None or False."""

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._temporary_directory: TemporaryDirectory[str] | None = None
        self._file_numbers = itertools.count(1)

    def has_capability(self, capability: str) -> bool:
        value: object = self._server.client_capabilities
        for name in capability.split("."):
            value = getattr(value, name, None)
        return bool(value)

    def get_extension_capability(self, name: str) -> Any:
        """Return the client's value for `name` under `experimental.dejarun`, or None."""
        match self._server.client_capabilities.experimental:
            case {"dejarun": dict(capabilities)}:
                return capabilities.get(name)
        return None

    def send_notification(self, method: str, params: Json | None = None) -> None:
        self._server.protocol.notify(method, RawJson(params or {}))

    @property
    def has_run_view(self) -> bool:
        return bool(self.get_extension_capability("runView"))

    def notify_run_view(self, name: str, params: Json) -> None:
        if self.has_run_view:
            self.send_notification(f"dejarun/runView/{name}", params)

    def show_result(self, uri: str, result: Json) -> None:
        """Show a re-run or replay `result` in the run view. `run_view.results` builds the value."""
        self.notify_run_view("show", {"uri": uri, "result": result})

    async def request_write_confirmation(self, params: Json, *, timeout: float) -> bool:
        """Ask the user in the run view to confirm a re-run's writes, and return whether they did.

        Returns False after `timeout` seconds without an answer.
        """
        return await self._send_request("dejarun/runView/confirm", params, timeout) is True

    def show_message(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.send_notification(
            types.WINDOW_SHOW_MESSAGE,
            {"type": kind.value, "message": _escape_markdown_links(message)},
        )

    async def show_message_request(
        self,
        message: str,
        *actions: str,
        kind: types.MessageType = types.MessageType.Info,
        timeout: float | None = None,
    ) -> str | None:
        titles = [{"title": action} for action in actions]
        params = {"type": kind.value, "message": _escape_markdown_links(message), "actions": titles}
        response = await self._send_request(types.WINDOW_SHOW_MESSAGE_REQUEST, params, timeout)
        return response.title if response else None

    async def request_confirmation(
        self, message: str, detail: str, accept: str, *, timeout: float
    ) -> bool:
        """Ask the user to confirm. Returns False after `timeout` seconds; a later answer gets a
        warning."""
        if self.get_extension_capability("confirm"):
            params = {"message": message, "detail": detail, "accept": accept}
            return await self._send_request("dejarun/confirm", params, timeout) is True
        # The first action is the highlighted one, so it must be the safe one.
        question = f"{message}\n{detail}"
        kind = types.MessageType.Warning
        return (
            await self.show_message_request(question, "Cancel", accept, kind=kind, timeout=timeout)
            == accept
        )

    async def request_text(self, prompt: str) -> str | None:
        response = (
            await self._send_request("dejarun/input", {"prompt": prompt})
            if self.get_extension_capability("input")
            else None
        )
        return response if isinstance(response, str) else None

    async def request_choice(
        self,
        title: str,
        choices: Sequence[Choice],
        load_preview: Callable[[int], Awaitable[str]] | None = None,
    ) -> int | None:
        """Prompt for one of `choices` and return its index, or None if dismissed.

        If there are more than the client can list, the later ones are grouped into nested prompts.
        `load_preview` returns text to append to the description of the choice at an index.
        """
        capacity = max(self.get_extension_capability("pick") or _MAX_STANDARD_CHOICES, 4)
        remaining = range(len(choices))
        single_count = capacity // 2
        while True:
            groups = _group_indexes(remaining, capacity, single_count)
            displayed_choices = [
                choices[group[0]]
                if len(group) == 1
                else Choice(f"{choices[group[0]].label} … {choices[group[-1]].label}")
                for group in groups
            ]
            for position, group in enumerate(groups[:_MAX_PREVIEWS]):
                if load_preview and len(group) == 1 and (text := await load_preview(group[0])):
                    choice = choices[group[0]]
                    description = f"{choice.description} · {text}".removeprefix(" · ")
                    displayed_choices[position] = Choice(choice.label, description)
            index = await self._request_index(title, displayed_choices)
            if index is None:
                return None
            remaining, single_count = groups[index], 0
            if len(remaining) == 1:
                return remaining[0]

    async def request_save(self, uri: str) -> bool:
        return await self._send_request("dejarun/save", {"uri": uri}) is True

    def reveal_line(self, uri: str, line: int = 0, *, focus: bool = True) -> None:
        if self.has_capability("window.show_document.support"):
            self._server.window_show_document(_build_show_params(uri, line, focus))

    async def open_document(self, uri: str, line: int) -> None:
        """Open `uri` at `line` in the editor and wait for it, so that a result opens beside it."""
        if self.has_capability("window.show_document.support"):
            request = self._server.window_show_document_async(_build_show_params(uri, line, True))
            await asyncio.wait([asyncio.ensure_future(request)], timeout=_SHOW_TIMEOUT_SECONDS)

    async def list_unsaved_uris(self) -> list[str]:
        """List the modified files of any language, if the client supports `dejarun/unsaved`."""
        if not self.get_extension_capability("unsaved"):
            return []
        return list(await self._send_request("dejarun/unsaved", {}) or ())

    def show_panes(self, title: str, *panes: Pane) -> None:
        """Show read-only text beside the file: one pane as a document, two as a diff."""
        if self.get_extension_capability("show"):
            self.send_notification(
                "dejarun/show", {"title": title, "panes": [asdict(p) for p in panes]}
            )
        elif self.has_capability("window.show_document.support"):
            self.reveal_line(self._write_temporary_file(title, panes).as_uri(), focus=False)
        else:
            self.show_message(title)

    def close(self) -> None:
        if self._temporary_directory:
            self._temporary_directory.cleanup()

    def _write_temporary_file(self, title: str, panes: Sequence[Pane]) -> Path:
        """Write `panes` to a temporary file, since standard LSP can only show files."""
        name, text = panes[-1].name, panes[-1].text
        if len(panes) == 2:
            old, new = (pane.text.split("\n") for pane in panes)
            lines = difflib.unified_diff(old, new, panes[0].name, name, lineterm="", n=len(old))
            name, text = f"{Path(name).stem}.diff", "\n".join([title, *(list(lines) or new)])
        self._temporary_directory = self._temporary_directory or TemporaryDirectory(
            prefix="dejarun-"
        )
        file = Path(
            self._temporary_directory.name, f"{next(self._file_numbers)} {name.replace('/', '.')}"
        )
        file.write_text(text, "utf-8")
        file.chmod(0o400)
        return file

    async def _request_index(self, title: str, choices: list[Choice]) -> int | None:
        if self.get_extension_capability("pick"):
            entries = [{"label": c.label, "description": c.description} for c in choices]
            index = await self._send_request("dejarun/pick", {"title": title, "choices": entries})
            return index if index in range(len(choices)) else None
        titles = [f"{choice.label}  {choice.description}".strip() for choice in choices]
        response = await self.show_message_request(title, *titles)
        return titles.index(response) if response in titles else None

    async def _send_request(self, method: str, params: Json, timeout: float | None = None) -> Any:
        response = asyncio.ensure_future(
            self._server.protocol.send_request_async(method, RawJson(params))
        )
        try:
            await asyncio.wait([response], timeout=timeout)
        finally:
            # After a timeout or a cancellation the prompt can still be on the screen.
            if not response.done():
                response.add_done_callback(self._report_expired_prompt)
        return response.result() if response.done() else None

    def _report_expired_prompt(self, response: asyncio.Future[Any]) -> None:
        if response.cancelled() or response.exception():
            return
        if response.result() is not None and response.result() is not False:
            self.show_message(_EXPIRED_PROMPT_MESSAGE, types.MessageType.Warning)


def _build_show_params(uri: str, line: int, focus: bool) -> types.ShowDocumentParams:
    start = types.Position(line=line, character=0)
    selection = types.Range(start=start, end=start)
    return types.ShowDocumentParams(uri=uri, take_focus=focus, selection=selection)


def _group_indexes(indexes: range, capacity: int, single_count: int) -> list[range]:
    """Split `indexes` into at most `capacity` ranges, the first `single_count` of length one."""
    if len(indexes) <= capacity:
        single_count = len(indexes)
    rest = indexes[single_count:]
    size = math.ceil(len(rest) / (capacity - single_count)) if rest else 1
    singles = [indexes[index : index + 1] for index in range(single_count)]
    return singles + [rest[index : index + size] for index in range(0, len(rest), size)]


def _escape_markdown_links(message: str) -> str:
    """Disable the Markdown link syntax in a message for the editor.

    Messages quote run data, and VS Code executes links of the form `[text](command:...)`.
    """
    return message.replace("](", "] (")
