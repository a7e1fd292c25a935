"""Stream events over WebSocket. Each client has its own cursor, so a slow one blocks no other."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from dejarun import DejarunError, Project, encode_json
from dejarun.serving import Overloaded
from dejarun_server.api.schemas import EventFilter
from dejarun_server.responses import HttpError

_MAX_CLIENTS = 100
_EVENTS_PER_YIELD = 200
_HEARTBEAT_SECONDS = 60


class EventStreams:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._send_tasks: set[asyncio.Task[None]] = set()

    async def stream(self, request: web.Request, query: EventFilter) -> web.StreamResponse:
        """Open a WebSocket that sends each event after a cursor as one JSON text message."""
        socket = web.WebSocketResponse(
            timeout=1, heartbeat=_HEARTBEAT_SECONDS, compress=False, max_msg_size=1024
        )
        if not socket.can_prepare(request).ok:
            raise HttpError(426, "Connect with a WebSocket.", {"Upgrade": "websocket"})
        if len(self._send_tasks) >= _MAX_CLIENTS:
            raise Overloaded(f"The server already has {_MAX_CLIENTS} readers of events.")
        run = query.run and (await self._project.find_run(query.run)).id
        after = await self._project.cursor() if query.after is None else query.after
        await socket.prepare(request)
        send_task = asyncio.create_task(self._send_events(socket, after, run, query.steps))
        close_task = asyncio.create_task(_wait_until_closed(socket))
        self._send_tasks.add(send_task)
        try:
            await asyncio.wait([send_task, close_task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._send_tasks.discard(send_task)
            send_task.cancel()
            close_task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(1):  # do not wait for a stalled client's close frame
                await socket.close(code=WSCloseCode.GOING_AWAY)
        return socket

    def close(self) -> None:
        for task in self._send_tasks:
            task.cancel()

    async def _send_events(
        self, socket: web.WebSocketResponse, after: int, run: str | None, steps: bool
    ) -> None:
        sent_count = 0
        with suppress(ConnectionError, DejarunError):  # the client reconnects with its cursor
            async for event in self._project.events(after, run=run, steps=steps, follow=True):
                await socket.send_frame(encode_json(event), WSMsgType.TEXT)
                if (sent_count := sent_count + 1) % _EVENTS_PER_YIELD == 0:
                    await asyncio.sleep(0)


async def _wait_until_closed(socket: web.WebSocketResponse) -> None:
    async for _ in socket:
        pass
