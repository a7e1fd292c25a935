"""Reduces the frequency of cyclic garbage collection while items are being processed.

At Python's default threshold, each decoded item is traversed by the collections of every
generation, which takes most of the time of a large step although items have no cycles.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GC_THRESHOLDS = 100_000, 20, 100

_lock = threading.Lock()
_saved_thresholds: list[tuple[int, int, int]] = []
"""One element for each active `defer_collections`. The first has the application's thresholds."""


@contextmanager
def defer_collections() -> Iterator[None]:
    """Raise the thresholds to `GC_THRESHOLDS` until the last concurrent caller exits.

    Thresholds that are higher already, or that disable collection, are kept.
    """
    with _lock:
        _saved_thresholds.append(thresholds := gc.get_threshold())
        if 0 < thresholds[0] < GC_THRESHOLDS[0]:
            gc.set_threshold(*GC_THRESHOLDS)
    try:
        yield
    finally:
        with _lock:
            thresholds = _saved_thresholds.pop()
            if not _saved_thresholds and gc.get_threshold() == GC_THRESHOLDS:
                gc.set_threshold(*thresholds)


@contextmanager
def pause_collections() -> Iterator[None]:
    """Disable collection during a short operation on many items, such as decoding them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
