"""The mutable state of a run, of a block and of a step."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from dejarun.common.errors import Failure, NodeError
from dejarun.common.items import Item, Json, KeyPath, compute_fingerprint, encode_json
from dejarun.common.resources import Resources
from dejarun.engine.control_exceptions import StepFailed, WriteRequest
from dejarun.nodes.results import Effects, Output
from dejarun.records.entries import PortRef, Step, StepMessages
from dejarun.records.usage import Usage, sum_usage

if TYPE_CHECKING:
    from dejarun.engine.read_log import ReadLog, ReadRequest
    from dejarun.engine.services import Services
    from dejarun.engine.shared_state import SharedState, StepAccess
    from dejarun.engine.step_index import StepIndex
    from dejarun.engine.variables import Variables
    from dejarun.nodes.context import FlowControl, Perform
    from dejarun.records.effects import Effect
    from dejarun.workflow.model import Node, Workflow

Ancestor = Item | NodeError | None

current_item: ContextVar[int] = ContextVar("current_item", default=0)
"""The index of the item that the current task executes."""

_MAX_RECORDED_ITEM_FAILURES = 100


class NodeOutputSource(Protocol):
    """The items of another node, from the run or from a pin."""

    async def load_output(self, port: str | None) -> list[Item]: ...

    async def find_ancestors(self, indexes: Sequence[int]) -> list[Ancestor]: ...

    async def load_run_output(self, port: str | None, run_index: int) -> list[Item]:
        """For `expressions: n8n`; see `engine.n8n.node_runs.NodeRuns.load_output`."""

    async def query_runs(self, question: str) -> Json:
        """For `expressions: n8n`; see `engine.n8n.node_runs.NodeRuns.answer_query`."""


class EffectPolicy(Protocol):
    """Decides whether each read and write of a step is sent, answered from a record or blocked."""

    async def check_writes(self, step: StepState, writes: Sequence[WriteRequest] | None) -> None:
        """Check the planned `writes` of a step that is not pure, and raise to stop the step.

        It is called before the node executes. `writes` is None if they are not known in advance.
        """

    async def list_settled_effects(self, step: StepState) -> list[Effect]:
        """Return the writes of `step` that would not be sent again, oldest first."""

    def is_edited_since(self, entry: Effect) -> bool:
        """Whether the node of `entry`, or a variable, was edited after `entry` was recorded."""

    async def perform_read(self, step: StepState, read: ReadRequest, send: Perform) -> Json:
        """Return the masked response to `read`. Calling `send` makes the real request."""

    async def perform_write(self, step: StepState, write: WriteRequest, send: Perform) -> Json:
        """Return the masked response to `write`, or SKIPPED. Calling `send` makes the request."""


@dataclass(slots=True)
class RunContext:
    """The state that the steps of one run or re-run share."""

    services: Services
    step_index: StepIndex
    policy: EffectPolicy
    run: dict[str, Json]
    """The value of `$run`."""
    create_control: Callable[[StepState], FlowControl] | None = None
    """None outside a live run, where a control node only resolves its config."""
    handles: Resources = field(default_factory=Resources)
    """Open handles, which close when the run or re-run ends."""
    deadlines: set[asyncio.Timeout] = field(default_factory=set)
    """The active node timeouts, which the debugger suspends while it is stopped."""
    create_shared_state: Callable[[], SharedState] | None = None
    shared_state: SharedState | None = None
    """Created by the first access, so that a run without state does not import it."""

    def get_shared_state(self) -> SharedState:
        if self.shared_state is None:
            assert self.create_shared_state is not None
            self.shared_state = self.create_shared_state()
        return self.shared_state


@dataclass(slots=True)
class Frame:
    """One execution of a block: the top level of a workflow, a call, or an iteration."""

    workflow: Workflow
    variables: Variables
    prefix: str = ""
    """The address prefix of the block's steps."""
    effect_scope: str = ""
    """`prefix` with each iteration number replaced by its content key, as in the ledger."""
    loop: dict[str, Json] | None = None
    """The value of `$loop`."""
    depth: int = 0
    """The number of enclosing calls."""
    is_retryable: bool = False
    """Whether an enclosing loop or call has `retry`, and so may execute this block again."""
    steps: list[Step] = field(default_factory=list)
    """The steps that this process has executed in the block."""


class StepState(ABC):
    """The input, messages and recorded state of one step. `StepExecution` adds its operations."""

    # Class-level defaults, because few steps assign them and constructing a step must be cheap.
    messages: StepMessages | None = None
    state: dict[str, Json] | None = None
    """Recorded with the step. It becomes `previous_state` if the step is executed again."""
    previous_state: Mapping[str, Json] = {}
    assigned: dict[str, Json] | None = None
    """The variables to assign if the step succeeds."""
    resolved: list[Json] | None = None
    """The resolved config of each item, or None for an item whose config failed."""
    all_items: list[Item] | None = None
    """While a node with `execute_once` executes, its whole input. `items` has the first item."""
    has_own_input = True
    """False if the items were supplied by the user, or created for `when_empty: run`."""
    minimum_effects = Effects.PURE
    """In a re-run, the recorded effects, which apply if they are stricter than the draft's."""
    write_indexes: Container[int] = ()
    """The indexes of the items whose action is a write."""
    canceled = False
    is_combined = False
    """Whether `items` are those of several steps that share a sandbox request."""
    swallowed_errors: Mapping[str, NodeError] = {}
    """Under `expressions: n8n`, the first swallowed error of each expression, by its `salt`."""
    ends: list[PortRef] | None = None
    """For a loop, the ports from which its output was collected."""
    read_log: ReadLog | None = None
    """Created by the first read that is recorded."""
    state_access: StepAccess | None = None
    """Created by the first access to shared state."""
    _item_keys: tuple[list[str], Counter[str]] | None = None
    _log_bytes = 0

    def __init__(
        self,
        run_context: RunContext,
        frame: Frame,
        node: Node,
        id: int,
        inputs: tuple[PortRef, ...],
        items: list[Item],
        clock: int,
        seed: str,
    ) -> None:
        self.run_context = run_context
        self.frame = frame
        self.node = node
        self.id = id
        self.address = frame.prefix + node.id
        self.inputs = inputs
        self.items = items
        self.clock = clock
        """The value of `$now`, in Unix milliseconds."""
        self.seed = seed
        self.effects = node.effects

    @abstractmethod
    def resolve_node_outputs(self, name: str) -> NodeOutputSource:
        """Return the items that `$('name')` reads."""

    @property
    def workflow_name(self) -> str:
        return self.frame.workflow.name

    @property
    def run_id(self) -> Json:
        return self.run_context.run["id"]

    @property
    def services(self) -> Services:
        return self.run_context.services

    @property
    def workflow_directory(self) -> Path:
        return self.frame.workflow.file.parent

    @property
    def effect_scope(self) -> str:
        return self.frame.effect_scope + self.node.id

    @cached_property
    def cache(self) -> dict[Hashable, Any]:
        return {}

    @property
    def checkpoint(self) -> Any:
        return self.cache.get(("checkpoint", current_item.get()))

    @checkpoint.setter
    def checkpoint(self, state: Any) -> None:
        self.cache["checkpoint", current_item.get()] = state

    @property
    def is_writing(self) -> bool:
        return current_item.get() in self.write_indexes

    @property
    def input_sizes(self) -> list[int]:
        if not self.has_own_input:
            return [len(self.items)] + [0] * (len(self.node.inputs) - 1)
        by_id = self.run_context.step_index.by_id
        return self._limit_input_sizes([by_id[id].count_items(port) for id, port in self.inputs])

    def _limit_input_sizes(self, sizes: list[int]) -> list[int]:
        """Return the input `sizes` that remain after `execute_once` has dropped items."""
        if self.all_items is None:
            return sizes
        return [int(size > 0 and not any(sizes[:index])) for index, size in enumerate(sizes)]

    @property
    def input_names(self) -> list[str]:
        links: Sequence[tuple[str, str]] = self.node.inputs
        if self.has_own_input:
            links = [(self.run_context.step_index.by_id[id].node, port) for id, port in self.inputs]
        return [id if port == "main" else f"{id}.{port}" for id, port in links]

    def check_item_count(self, count: int) -> None:
        if count > (limit := self.services.limits.items):
            message = (
                f"The node gives {count:,} items, and the limit is {limit:,} (`limits.items`)."
            )
            raise NodeError(message, kind="limit", summary="too many items", retryable=False)

    def get_item_key(self, index: int) -> str:
        """Return the key that identifies input item `index` in the ledger and in recorded reads.

        It consists of a content digest and an occurrence count, so it survives reordering.
        """
        if self._item_keys is None:
            self._item_keys = [], Counter()
        keys, occurrences = self._item_keys
        # Keys are computed only up to `index`, because a handle needs just the first item's.
        while len(keys) <= index:
            digest = compute_fingerprint([self.node.type, (self.items or [Item({})])[len(keys)]])
            keys.append(f"{digest}.{occurrences[digest]}")
            occurrences[digest] += 1
        return keys[index]

    def build_write_request(self, item: int, request: Json, nth: int = 0) -> WriteRequest:
        return WriteRequest(
            item, f"{self.get_item_key(item)}.{nth}", self.services.secrets.mask_json(request)
        )

    def get_messages(self) -> StepMessages:
        if self.messages is None:
            self.messages = StepMessages()
        return self.messages

    @property
    def log_capacity(self) -> int:
        return self.services.limits.log_bytes - self._log_bytes

    def log(self, line: str) -> None:
        if (capacity := self.log_capacity) >= 0:
            self._log_bytes += len(line) + 1
            self.get_messages().logs.append(self.services.secrets.mask_text(line)[:capacity])
            if self.log_capacity < 0:
                self.warn("The log is full (`limits.log_bytes`), so later lines were dropped.")

    @contextmanager
    def suppress_logs(self) -> Iterator[None]:
        log_bytes, self._log_bytes = self._log_bytes, self.services.limits.log_bytes + 1
        try:
            yield
        finally:
            self._log_bytes = log_bytes

    def warn(self, message: str) -> None:
        _append_unique_message(
            self.get_messages().warnings, self.services.secrets.mask_text(message)
        )

    def add_note(self, message: str) -> None:
        _append_unique_message(self.get_messages().notes, self.services.secrets.mask_text(message))

    def add_usage(self, input_tokens: int, output_tokens: int) -> None:
        messages = self.get_messages()
        messages.usage = sum_usage([messages.usage, Usage(1, input_tokens, output_tokens)])

    def set_variable(self, name: str, value: Json) -> None:
        self.assigned = {**(self.assigned or {}), name: value}

    @property
    def continues_after_errors(self) -> bool:
        return self.node.on_error in ("continue", "route")

    async def load_state(self, namespace: str = "") -> Mapping[str, Json]:
        state = self.run_context.get_shared_state()
        return await state.load_values(self, self._qualify_namespace(namespace))

    async def update_state(self, values: Mapping[str, Json], namespace: str = "") -> None:
        state = self.run_context.get_shared_state()
        await state.update_values(self, self._qualify_namespace(namespace), values)

    async def claim_keys(self, keys: Sequence[str], seconds: float) -> Mapping[str, str]:
        return await self.run_context.get_shared_state().claim_keys(self, keys, seconds)

    def _qualify_namespace(self, namespace: str) -> str:
        name = self.frame.workflow.name
        return encode_json([name, namespace]).decode() if namespace else name

    def is_error_handled(self, error: NodeError) -> bool:
        return self.continues_after_errors and not error.stops_run

    async def wait_before_retry(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def handle_item_error(self, output: Output, index: int, error: NodeError) -> None:
        error.item = index
        if not self.is_error_handled(error):
            raise error
        item = self.items[index] if self.items else Item({})
        output.add(self.attach_error(item, error), index, self.node.ports[-1])

    def attach_error(self, item: Item, error: NodeError) -> Item:
        """Record `error` as an item failure, and return `item` with an `error` field."""
        failure = self.build_failure(error)
        if len(failures := self.get_messages().failed_items) < _MAX_RECORDED_ITEM_FAILURES:
            failures.append(failure)
        error_field: Json = {"message": failure.message, "kind": failure.kind, "step": failure.step}
        if failure.details:
            error_field["details"] = failure.details
        return Item({**item.json, "error": error_field}, item.binary)

    def build_failure(self, error: NodeError) -> Failure:
        """Convert `error` to its recorded form, with a source position and masked secrets."""
        if isinstance(error, StepFailed):
            return error.failure
        secrets, source = self.services.secrets, self.node.source
        line, column = source.get_position(self.node.get_span(error.field, error.offset).start)
        return Failure(
            self.address,
            error.item,
            secrets.mask_text(error.message),
            error.line or line,
            None if error.line else column,
            error.file or source.name,
            "in-doubt" if error.in_doubt else error.kind,
            secrets.mask_text(error.summary),
            secrets.mask_json(error.details),
        )

    def get_line_number(self, field: KeyPath, offset: int | None = None) -> int:
        return self.node.get_line_number(field, offset)


def _append_unique_message(messages: list[str], message: str) -> None:
    if message not in messages:
        messages.append(message)
