"""Waiting on a condition from code that is not async."""

import time


def wait_until(predicate, timeout=30):
    """Poll `predicate` until it returns a truthy value, retrying on AssertionError."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = predicate()
            assert value, f"still {value!r} after {timeout} s"
            return value
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)
