import asyncio
import time

from dejarun.nodes import RateLimiter


async def is_granted_at_once(limiter, seconds, burst=1):
    task = asyncio.create_task(limiter.wait_for_slot(seconds, burst))
    await asyncio.sleep(0)
    is_granted = task.done()
    task.cancel()
    await asyncio.wait([task])
    return is_granted


async def test_a_burst_is_granted_at_once_and_the_next_slot_waits():
    limiter = RateLimiter()
    granted = [await is_granted_at_once(limiter, 3600, 3) for _ in range(4)]
    assert granted == [True, True, True, False]


async def test_an_unconsumed_slot_delays_no_caller():
    limiter = RateLimiter()
    async with limiter.acquire_slot(3600):
        pass
    assert await is_granted_at_once(limiter, 3600)


async def test_a_shorter_interval_applies_to_the_next_slot():
    limiter = RateLimiter()
    await limiter.wait_for_slot(3600)
    assert await is_granted_at_once(limiter, 0)


async def test_a_block_delays_the_next_slot_and_leaves_no_burst():
    limiter, start_time = RateLimiter(), time.monotonic()
    limiter.block_for(0.02)
    await limiter.wait_for_slot(3600, 3)
    assert time.monotonic() - start_time >= 0.019
    assert not await is_granted_at_once(limiter, 3600, 3)
