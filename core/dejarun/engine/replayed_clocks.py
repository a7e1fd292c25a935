"""The clocks and seeds with which a resume reproduces the replayed input of a confirmed write."""

from __future__ import annotations

from collections.abc import Iterable

from dejarun.common import addresses
from dejarun.engine.seeds import derive_seed
from dejarun.records.entries import Step


class ReplayedClocks:
    """Supplies a resume with the clocks and seeds of the replay in which a write was confirmed.

    A write is identified by its input item, which may depend on the clock and seed.
    """

    def __init__(self, write_addresses: Iterable[str], clock: int, root_seed: str) -> None:
        """Track the steps at `write_addresses`, where a re-run wrote before the run reached them.

        `clock` is that of the step that stopped the run, and `root_seed` is the trigger's seed.
        """
        self._pending = set(write_addresses)
        self._clock = clock
        self._root_seed = root_seed

    def find_clock_and_seed(self, address: str, earlier: Step | None) -> tuple[int, str] | None:
        """Return the clock and seed that the step at `address` has in a replay.

        Returns None if no pending confirmed write can depend on that step.
        """
        self._pending.discard(address)
        prefix = addresses.get_block_prefix(address)
        if not any(
            write.startswith(prefix) or prefix.startswith(addresses.get_block_prefix(write))
            for write in self._pending
        ):
            return None
        if earlier and earlier.seed:
            return earlier.clock, earlier.seed
        return self._clock, derive_seed(self._root_seed, address)
