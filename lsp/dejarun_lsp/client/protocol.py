"""Overrides of pygls's protocol handling."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol, lsp_method

from dejarun import encode_json

Json = dict[str, Any]

_command_task: ContextVar[asyncio.Task[Any] | None] = ContextVar("command_task", default=None)


async def wait_for_command_response() -> None:
    """In a task that a command spawned, wait until the command's response has been sent."""
    if task := _command_task.get():
        await asyncio.wait([task])  # pygls responds in an earlier done callback


@dataclass(frozen=True)
class RawJson:
    """A message body of plain JSON values, sent without conversion.

    Building and converting lsprotocol objects costs several times more than computing their
    contents, and a large file has thousands of lenses, tokens and symbols.
    """

    value: Any


class Protocol(LanguageServerProtocol):
    def handle_message(self, message: Any) -> None:
        """Dispatch `message`, but answer a request after `shutdown` with `InvalidRequest`.

        LSP requires that error, and pygls would send no reply.
        """
        if self._shutdown and hasattr(message, "id") and hasattr(message, "method"):
            error = JsonRpcInvalidRequest(f"`{message.method}` was received after `shutdown`.")
            self._send_response(message.id, error=error.to_response_error())
        else:
            super().handle_message(message)

    def _send_data(self, data: Any) -> None:
        key = "params" if hasattr(data, "params") else "result"
        payload = getattr(data, key, None)
        if not isinstance(payload, RawJson) or self.writer is None:
            super()._send_data(data)
            return
        envelope = {
            name: getattr(data, name) for name in ("jsonrpc", "id", "method") if hasattr(data, name)
        }
        body = encode_json({**envelope, key: payload.value})
        self.writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(self, params: types.ExecuteCommandParams) -> RawJson:  # type: ignore[override]
        """Handle `workspace/executeCommand` in the request's own task, so that it is cancellable.

        With pygls's default handler, cancelling the request has no effect.
        """
        command: Callable[[Json], Awaitable[Any]] | None = self.fm.commands.get(params.command)
        _command_task.set(asyncio.current_task())
        match params.arguments:
            case [dict(argument)] if command:
                return RawJson(await command(argument))
        raise JsonRpcInvalidParams(
            "Name one of dejarun's commands, with one object as its argument."
        )
