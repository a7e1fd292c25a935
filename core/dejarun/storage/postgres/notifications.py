"""Receives NOTIFY messages. They are only wake-up hints, so every receiver also polls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import sql

from dejarun.storage.postgres.location import CLIENT_OPTIONS

_RECONNECT_INTERVAL_SECONDS = 0.5


async def receive_notifications(
    options: Mapping[str, Any], channel: str, on_payload: Callable[[str], None]
) -> None:
    """Call `on_payload` for each message of `channel` until canceled, reconnecting as needed."""
    connect_options: dict[str, Any] = {**CLIENT_OPTIONS, **options, "autocommit": True}
    while True:
        with suppress(psycopg.Error):
            async with await psycopg.AsyncConnection.connect(**connect_options) as connection:
                await connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
                async for notification in connection.notifies():
                    on_payload(notification.payload)
        await asyncio.sleep(_RECONNECT_INTERVAL_SECONDS)
