"""The interface through which a replay reads a run, from the history or from a pin file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from dejarun.common.errors import Failure
from dejarun.common.items import Item, Json
from dejarun.engine.shared_state import StateSource
from dejarun.engine.variables import Variables
from dejarun.records.entries import Decision, PayloadRef, RunInfo
from dejarun.records.reads import ReadError
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.state_sources import RecordedStateSource
from dejarun.storage.payloads import PayloadBuffer

Outcome = Literal["done", "failed", "in-doubt", "skipped", "unknown"]
"""`unknown`: an imported run may have made the write, and has no response to it."""


class Exchange(Struct, frozen=True, eq=False):
    """A recorded request and its outcome."""

    is_write: bool
    step: str
    item: int
    fingerprint: str
    """`compute_fingerprint` of the masked request."""
    request: PayloadRef
    outcome: Outcome
    response: PayloadRef | None = None
    error: ReadError | None = None
    warnings: tuple[str, ...] = ()
    write_id: tuple[str, str] = ("", "")
    """The effect scope and key of a write. All versions of one write share it."""
    is_current: bool = True
    """False if its step was discarded or superseded. It then only supplies a response."""


class ReplaySource(ABC):
    """The recorded input and responses of one run, which a replay executes a draft against.

    A replay does not modify its source, so one source can serve many drafts.
    """

    run: RunInfo
    record: RecordedRun | None = None
    """The recorded steps, if they are available. Without them, every step is executed."""

    @property
    def error(self) -> Failure | None:
        return self.run.error

    @abstractmethod
    def create_payload_buffer(self) -> PayloadBuffer:
        """Return a new buffer from which the source's payload references can be loaded."""

    @abstractmethod
    async def load_input(self) -> list[Item]:
        """Return the input of the trigger."""

    @abstractmethod
    def create_variables(self, defaults: Mapping[str, Json], payloads: PayloadBuffer) -> Variables:
        """Return `defaults` with the overrides that the run started with."""

    def create_state_source(self) -> StateSource:
        """Return the `$state` and the deduplication keys that the run started with."""
        return RecordedStateSource(self.record, None)

    @abstractmethod
    async def list_exchanges(self) -> Sequence[Exchange]:
        """Return the run's reads and writes, each kind in the order of its requests."""

    @abstractmethod
    def find_clock_and_seed(self, address: str) -> tuple[int, str] | None:
        """Return the clock and seed with which the step at `address` ran."""

    async def find_rerun_clock_and_seed(self, effect_scope: str) -> tuple[int, str] | None:
        """Return the clock and seed of a confirmed re-run, which a resume would adopt."""
        return None

    @abstractmethod
    def find_decision(self, address: str) -> Decision | Literal["expired"] | None:
        """Return the outcome of the approval at `address`."""

    @abstractmethod
    async def list_final_outputs(self) -> list[PayloadRef] | None:
        """Return sorted payload references to the run's final outputs, or None to ignore them."""
