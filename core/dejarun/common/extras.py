"""Imports of libraries that are installed only with an extra, such as `dejarun[google]`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dejarun.common.errors import NodeError


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a missing module in the block's imports into a NodeError with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NodeError(
            f"The Python module `{error.name}` is not installed. "
            f"Install it with `pip install 'dejarun[{extra}]'`.",
            kind="missing-extra",
            summary=f"dejarun[{extra}] is not installed",
            retryable=False,
        ) from None
