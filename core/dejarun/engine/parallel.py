"""Runs indexed tasks with bounded concurrency."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_SIBLING_FAILED = "a concurrent task failed"
"""The message of a cancellation that a failure caused, and not a user or a timeout."""


async def run_concurrently(
    count: int, concurrency: int, work: Callable[[int], Awaitable[None]]
) -> None:
    """Call `work` for each index below `count`, at most `concurrency` at a time.

    After a failure or cancellation no call starts, and running calls are canceled and awaited.
    """
    if concurrency <= 1 or count <= 1:
        for index in range(count):
            await work(index)
        return
    indexes = iter(range(count))
    errors: list[BaseException] = []
    sent_messages: set[str | None] = set()

    def cancel_workers(error: BaseException, message: str | None) -> None:
        errors.append(error)
        if sent_messages.isdisjoint((message, None)):
            sent_messages.add(message)
            for task in tasks:
                if task is not asyncio.current_task():
                    task.cancel(message)

    async def run_worker() -> None:
        try:
            for index in indexes:
                await work(index)
                if errors:
                    return
        except BaseException as error:
            cancel_workers(error, _SIBLING_FAILED)

    tasks = [asyncio.create_task(run_worker()) for _ in range(min(concurrency, count))]
    cancellation = None
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as canceled:
            cancellation = cancellation or canceled
            cancel_workers(canceled, _SIBLING_FAILED if _SIBLING_FAILED in canceled.args else None)
    if errors:
        raise cancellation or errors[0]


async def shield_from_sibling_failure(work: Coroutine[Any, Any, T]) -> T:
    """Await `work`. If a concurrent task fails, let `work` finish before the caller is canceled."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError as canceled:
        if _SIBLING_FAILED not in canceled.args:
            task.cancel()
        await asyncio.gather(task, return_exceptions=True)  # another cancellation reaches `task`
        raise
