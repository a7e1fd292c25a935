"""A cache of long-lived resources, such as connection pools and database connections."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Resources:
    def __init__(self) -> None:
        self._open: dict[Hashable, Any] = {}
        self._opening: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._stack = AsyncExitStack()

    async def get_or_open(
        self, key: Hashable, opener: Callable[[], AbstractAsyncContextManager[T]]
    ) -> T:
        """Return the resource under `key`, calling `opener` on first use."""
        if key not in self._open:
            async with self._opening[key]:
                if key not in self._open:
                    self._open[key] = await self._stack.enter_async_context(opener())
        return cast(T, self._open[key])

    async def close(self) -> None:
        self._open.clear()
        await self._stack.aclose()
