"""Group commit: the writes that are queued during one transaction share the next one."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from dejarun.storage.backend import TransactionFunction

T = TypeVar("T")
_Write: TypeAlias = tuple[TransactionFunction[Any], asyncio.Future[Any]]


class GroupRolledBack(Exception):
    """A group's transaction was rolled back, and each function must get its own transaction."""


class GroupCommitter:
    def __init__(
        self,
        run_transaction: Callable[[Sequence[TransactionFunction[Any]], bool], Awaitable[list[Any]]],
    ) -> None:
        """Create a committer that commits each group with `run_transaction(functions, durable)`.

        `run_transaction` must return the results of `functions`, in order.
        """
        self._run_transaction = run_transaction
        self._queue: list[_Write] = []
        self._is_queue_durable = False
        self._writer_task: asyncio.Task[None] | None = None

    def submit_write(self, function: TransactionFunction[T], *, durable: bool) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((function, future))
        self._is_queue_durable |= durable
        if self._writer_task is None:
            self._writer_task = asyncio.create_task(self._drain_queue())
        return future

    async def wait_until_idle(self) -> None:
        if self._writer_task:
            await asyncio.shield(self._writer_task)

    async def _drain_queue(self) -> None:
        try:
            while self._queue:
                group, self._queue = self._queue, []
                durable, self._is_queue_durable = self._is_queue_durable, False
                await self._commit_group(group, durable)
        finally:
            self._writer_task = None

    async def _commit_group(self, group: Sequence[_Write], durable: bool) -> None:
        try:
            results = await self._run_transaction([function for function, _ in group], durable)
        except GroupRolledBack:
            for write in group:
                await self._commit_group([write], durable)
        except Exception as error:
            for _, future in group:
                if not future.cancelled():
                    future.set_exception(error)
            # Run the futures' callbacks, so that a recorder sees the error before its next batch.
            await asyncio.sleep(0)
        else:
            for (_, future), result in zip(group, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
