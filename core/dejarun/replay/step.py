"""The step context of a replay, in which an item can fail or be unverified by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Final, NamedTuple

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json
from dejarun.engine.context import StepExecution
from dejarun.engine.lineage import iter_upstream_ports
from dejarun.engine.lookups import NodeLookup
from dejarun.engine.state import Ancestor, NodeOutputSource
from dejarun.nodes.base import BatchNode
from dejarun.nodes.results import Output
from dejarun.records.entries import Step
from dejarun.replay.dependencies import NodeDependencies
from dejarun.replay.source import Exchange
from dejarun.replay.state import Gaps, ReplayState

UNVERIFIED_KIND: Final = "unverified"
_MISSING_ITEM: Final = Item({})


class ReplayedRequest(NamedTuple):
    """A read or write that the draft makes."""

    is_write: bool
    step: str
    recorded_step: str
    """The corresponding address in the recorded run."""
    item: int
    write_id: tuple[str, str]
    request: Json
    exchange: Exchange | None
    """The recorded request that it equals."""
    is_live: bool = False


class ReplayExecution(StepExecution):
    replay: ReplayState
    dependencies: NodeDependencies
    recorded_address: str
    recorded: Step | None = None
    is_live = False
    isolates_failures = False
    """Whether the other items continue after an item fails, whatever `on_error` says."""
    has_same_input = False
    has_partial_input = False
    input_gaps: Gaps = ()
    is_unverified = False
    """Whether the whole output is unknown."""
    block_gaps: list[int] | None = None
    """For a loop or call whose output is partial, its gaps."""
    is_truncated = False
    """Whether a loop ended at an unknown condition."""
    response: Json = None
    """The response that the step would send to the caller of the run."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.unverified_items: set[int] = set()
        self.item_errors: dict[int, NodeError] = {}
        """The errors that would stop a real run, by input index."""
        self.requests: list[ReplayedRequest] = []

    def mark_unverified(self, item: int | None = None) -> NodeError:
        """Mark the input item at index `item`, or else the whole step, as unverified.

        Return the NodeError for the caller to raise. The mark stays if a script catches the error.
        """
        self.replay.uncertainty_count += 1
        if item is None or not self._has_requests_by_item:
            self.is_unverified = True
        else:
            self.unverified_items.add(item)
        message = "A replay has no recorded value for this."
        return NodeError(message, kind=UNVERIFIED_KIND, retryable=False)

    @property
    def continues_after_errors(self) -> bool:
        return self.isolates_failures or super().continues_after_errors

    def is_error_handled(self, error: NodeError) -> bool:
        if error.kind == UNVERIFIED_KIND:
            return self._has_requests_by_item
        return self.isolates_failures or self._is_handled_by_node(error)

    def attach_error(self, item: Item, error: NodeError) -> Item:
        error.__traceback__ = None  # its frames refer to `error`, and would keep the run in memory
        if error.kind == UNVERIFIED_KIND and error.item is not None:
            self.unverified_items.add(error.item)  # one batch request covers several items
        if self.is_unverified or error.item in self.unverified_items:
            return _MISSING_ITEM
        if self._is_handled_by_node(error):
            return super().attach_error(item, error)
        self.item_errors.setdefault(error.item or 0, error)
        return _MISSING_ITEM

    def remove_missing_items(self, output: Output) -> Output:
        """Return `output` without the results of failed and unverified items."""
        missing = self.unverified_items | self.item_errors.keys()
        if not missing:
            return output
        remaining = Output()
        for port, (items, parents) in output.ports.items() if self.has_own_input else ():
            for item, parent in zip(items, parents, strict=True):
                if item is not _MISSING_ITEM and not (type(parent) is int and parent in missing):
                    remaining.add(item, parent, port)
        return remaining

    def resolve_node_outputs(self, name: str) -> NodeOutputSource:
        return _VerifiedLookup(self, name)

    async def wait_before_retry(self, seconds: float) -> None:
        if self.is_live:
            await super().wait_before_retry(seconds)

    async def acquire_rate_limit(
        self, seconds: float
    ) -> AbstractAsyncContextManager[Callable[[], None]]:
        if self.is_live:
            return await super().acquire_rate_limit(seconds)
        return nullcontext(lambda: None)

    async def get_handle(self, node: str) -> Any:
        if not self.is_live:
            raise self.mark_unverified()
        return await super().get_handle(node)

    def _build_missing_content_error(self) -> BaseException:
        return self.mark_unverified()

    @property
    def _has_requests_by_item(self) -> bool:
        return self.dependencies.is_item_wise or isinstance(self.node.node_type, BatchNode)

    def _is_handled_by_node(self, error: NodeError) -> bool:
        return super().continues_after_errors and not error.stops_run


class _VerifiedLookup(NodeLookup):
    """A `$('name')` lookup in a replay, where that node's output may lack some items.

    Marks the step `reader` as unverified if the result could depend on a missing item.
    """

    def __init__(self, reader: ReplayExecution, name: str) -> None:
        super().__init__(reader, name)
        self._execution = reader
        step = self._step or self._loop
        self._partial_step = step if step and step.id in reader.replay.partial_steps else None

    async def load_output(self, port: str | None) -> list[Item]:
        if self._partial_step and self._step:
            raise self._execution.mark_unverified()
        return await super().load_output(port)

    async def load_run_output(self, port: str | None, run_index: int) -> list[Item]:
        self._check_runs_are_known(reads_other_iterations=run_index != -1)
        return await super().load_run_output(port, run_index)

    async def query_runs(self, question: str) -> Json:
        self._check_runs_are_known(reads_other_iterations=question == "count")
        return await super().query_runs(question)

    def _check_runs_are_known(self, reads_other_iterations: bool) -> None:
        reads_other_iterations |= not (self._step and self._step.item_count)
        is_uncertain = self._node.within and self._execution.replay.uncertainty_count
        if self._partial_step or (reads_other_iterations and is_uncertain):
            raise self._execution.mark_unverified()

    async def find_ancestors(self, indexes: Sequence[int]) -> list[Ancestor]:
        if step := self._partial_step:
            upstream = iter_upstream_ports(self._step_index, self._execution.inputs)
            if not step.item_count or all(other.id != step.id for other, _ in upstream):
                raise self._execution.mark_unverified()
        return await super().find_ancestors(indexes)
