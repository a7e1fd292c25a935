"""Applies a node's `timeout` and `retry` settings."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from dejarun.common.errors import DejarunError, NodeError
from dejarun.engine.effect_policies import convert_to_node_error

if TYPE_CHECKING:
    from dejarun.engine.state import StepState

T = TypeVar("T")


async def run_with_timeout(
    step: StepState,
    work: Awaitable[T],
    *,
    is_write: bool = False,
    remaining_seconds: float | None = None,
) -> T:
    seconds = step.node.timeout
    if not seconds:
        return await work
    try:
        async with asyncio.timeout(remaining_seconds or seconds) as deadline:
            step.run_context.deadlines.add(deadline)
            try:
                return await work
            finally:
                step.run_context.deadlines.remove(deadline)
    except (TimeoutError, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if not deadline.expired() or (task and task.cancelling()):
            raise
        raise create_timeout_error(step, in_doubt=is_write) from error


def create_timeout_error(step: StepState, *, in_doubt: bool = False) -> NodeError:
    seconds = step.node.timeout
    message = f"No result came within the node's `timeout` of {seconds:g} s."
    return NodeError(message, kind="timeout", in_doubt=in_doubt)


async def run_with_retry(
    step: StepState, index: int | None, attempt: Callable[[], Awaitable[T]]
) -> T:
    """Call `attempt` until it succeeds or `retry.tries` is reached. Failures become NodeError."""
    retry = step.node.retry
    attempt_count, checkpoint = 0, None
    while True:
        try:
            return await attempt()
        except DejarunError:
            raise
        except Exception as cause:
            error = convert_to_node_error(cause)
        if step.checkpoint is not checkpoint:
            attempt_count, checkpoint = 0, step.checkpoint
        attempt_count += 1
        if index is not None:
            error.item = index
        if retry is None or attempt_count >= retry.tries or not error.retryable:
            raise error
        if error.stops_run and not (error.in_doubt and retry.in_doubt):
            raise error
        delay = min(retry.delay * retry.backoff ** min(attempt_count - 1, 64), retry.max_delay)
        if (error.retry_after or 0) > retry.max_delay:
            error.message += f" It asks for a pause of {error.retry_after:g} s, over `max_delay`."
            raise error
        step.get_messages().tries.append(step.build_failure(error))
        await step.wait_before_retry(max(delay, error.retry_after or 0))
