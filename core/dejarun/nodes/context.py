"""The protocols through which a node type uses the engine. docs/own-nodes.md lists them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, KeyPath
from dejarun.nodes.results import Effects, Output

if TYPE_CHECKING:
    from dejarun.common.resources import Resources
    from dejarun.config.settings import Limits, Settings
    from dejarun.records.entries import Decision
    from dejarun.secrets import Secrets

Perform = Callable[[], Awaitable[Json]]
"""Performs one read or write, and returns its response."""


class ProjectServices(Protocol):
    """The project-wide objects that a node type and the HTTP client may use."""

    @property
    def settings(self) -> Settings: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def secrets(self) -> Secrets: ...

    @property
    def resources(self) -> Resources:
        """Shared resources, such as connection pools, which close with the project."""


class ExpressionSource(NamedTuple):
    code: str
    variables: Mapping[str, Json]
    """The current values of the variables that `code` can read."""


class NodeDefinition(Protocol):
    """The node as the workflow file defines it. `field` is a path in its config."""

    @property
    def id(self) -> str: ...

    @property
    def config(self) -> Mapping[str, Any]:
        """The config with its expressions unevaluated."""

    @property
    def timeout(self) -> float | None:
        """The node's `timeout` in seconds, which the engine enforces."""

    @property
    def is_n8n(self) -> bool:
        """Whether the workflow has `expressions: n8n`."""

    @property
    def timezone(self) -> str:
        """The name of the workflow's time zone."""

    @property
    def directory(self) -> Path:
        """The directory of the workflow file, which is the base of relative paths."""

    def get_line_number(self, field: KeyPath, offset: int | None = None) -> int:
        """Return the line of `field` in the file, or of the character at `offset` in its text."""

    def is_expression(self, *field: str | int) -> bool:
        """Return whether `field` contains an expression."""

    def get_first_expression(self, *field: str | int) -> ExpressionSource:
        """Return the first expression in `field`, which must contain one."""

    def reads_current_item(self, field: KeyPath) -> bool:
        """Return whether the value of `field` can differ between the items of one step."""

    def reads_item_data(self, field: KeyPath) -> bool:
        """Return whether `field` reads any item data, directly or through a variable."""

    def classify_source_file(self, path: Path, name: str, key: str) -> str | None:
        """Describe `path` if dejarun executes that file, as in "a module". Return None for data.

        `name` is the file name before symbolic links were resolved, and `key` is the config key
        that gave it.
        """


@dataclass(frozen=True)
class LoopPlan:
    """The iterations of a loop, defined by one of `batch`, `sizes`, `times` and `condition`."""

    batch: int = 1
    sizes: tuple[int, ...] | None = None
    """The number of input items of each iteration."""
    times: int | None = None
    condition: str | None = None
    """The config key to evaluate after each iteration."""
    max_iterations: int = 0
    """The iteration limit of a loop with a `condition`."""
    concurrency: int = 1
    only_last: bool = False
    """Whether the loop outputs only the items of its last iteration."""


class ToolOutput(NamedTuple):
    items: list[Item]
    is_error: bool
    """Whether `on_error` handled a failure, or the call's approval was rejected."""


class TurnResult(NamedTuple):
    model_output: list[Item]
    """The items on the port `main` of the model step."""
    tool_outputs: Mapping[str, ToolOutput]
    """By the id of each tool that was called."""
    until_output: list[Item] | None
    """If the node that `--until` names ran in this turn, its output, which ends the block."""


class FlowControl(Protocol):
    """The operations with which a `ControlNode` controls its run."""

    async def run_loop(self, plan: LoopPlan) -> Output:
        """Run the node's body once for each iteration of `plan`."""

    async def run_turn(self, item: int, conversation: Item) -> TurnResult:
        """Run the model step of a `ToolBlockNode`, and then the tools that it calls.

        The model step's input is the input item at index `item`, followed by `conversation`.
        """

    async def call_workflow(self, variables: Mapping[str, Json], items: list[Item]) -> Output:
        """Run the node's called workflow on `items`, as a block of this run.

        Each of `items` derives from the input item with the same index.
        """

    async def sleep_until(self, until: float) -> None:
        """Sleep until the Unix time `until`, which is recorded so that a restart keeps it."""

    def wait_for_approval(self, message: str | None, until: float | None) -> Decision | None:
        """Return the step's decision, pausing the run for one. Return None after `until`."""

    def send_response(self, response: Json) -> None:
        """Send `response` to the caller that started the run. Only the first is sent."""


class StepContext(Protocol):
    """The `step` argument of a node type's methods."""

    checkpoint: Any
    """State from which a retry of the current item continues. Assigning it resets the try count."""

    @property
    def definition(self) -> NodeDefinition: ...

    @property
    def services(self) -> ProjectServices: ...

    @property
    def control(self) -> FlowControl:
        """The operations that control the run, such as loops. Only a `ControlNode` may use them."""

    @property
    def cache(self) -> dict[Hashable, Any]:
        """Storage for values that the items of this step share. It is not recorded."""

    # Input

    @property
    def items(self) -> list[Item]:
        """The input items, which must not be mutated."""

    @property
    def has_own_input(self) -> bool:
        """Whether `items` came from the run, and not from the user or from `when_empty: run`."""

    @property
    def input_names(self) -> list[str]:
        """The names of the node's inputs, from its key `from`, as `id` or `id.port`."""

    @property
    def input_sizes(self) -> list[int]:
        """The item count of each of the node's inputs, in the order of its key `from`."""

    # Messages, which are masked and recorded

    def log(self, line: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def add_note(self, message: str) -> None: ...

    def add_usage(self, input_tokens: int, output_tokens: int) -> None:
        """Add one model call and its token counts to the step's usage.

        Call this in the `send` callback of `perform_read`, which a resume does not repeat.
        """

    # Expressions

    async def evaluate_field(
        self, *field: str | int, item: int | None = None, names: Mapping[str, Json] | None = None
    ) -> Json:
        """Evaluate a `DEFERRED` field for the item at index `item`, by default the current one.

        `names` gives the values of `$response` and `$page`.
        """

    async def evaluate_for_items(self, *field: str | int, items: Sequence[int]) -> list[Json]:
        """Evaluate a `DEFERRED` field for each index in `items`. A failed value is a NodeError."""

    async def run_script(self, field: str, *, each: bool) -> Output:
        """Run a `SCRIPT` field once for all items or, if `each`, once for each item."""

    async def call_sandbox_function(self, name: str, *arguments: Json) -> Json:
        """Call a function of `sandbox/js/libraries/node-functions.js`, with JavaScript's limits.

        Raise ValueError if the function throws. After a timeout, the step's later calls fail.
        """

    def set_variable(self, name: str, value: Json) -> None:
        """Assign a workflow variable if the step succeeds."""

    # State between runs. A re-run or replay sees the recorded values, and changes nothing.

    async def load_state(self, namespace: str = "") -> Mapping[str, Json]:
        """Return `$state`, or the workflow's separate state `namespace`. Do not mutate it."""

    async def update_state(self, values: Mapping[str, Json], namespace: str = "") -> None:
        """Write `values` to `$state`, or to `namespace`. A value of None deletes its key.

        The update applies if the step succeeds, and is committed when the run completes.
        """

    async def claim_keys(self, keys: Sequence[str], seconds: float) -> Mapping[str, str]:
        """Atomically claim the distinct deduplication `keys` of this node for `seconds`.

        Return the holder's run id for each key that was claimed already.
        """

    # Errors and limits

    def is_error_handled(self, error: NodeError) -> bool:
        """Return whether `on_error` lets the step continue after `error`."""

    def handle_item_error(self, output: Output, index: int, error: NodeError) -> None:
        """Apply `on_error`: raise `error`, or add the item at `index` to `output` with it."""

    def check_item_count(self, count: int) -> None:
        """Raise NodeError if an output of `count` items would exceed `limits.items`."""

    # Effects

    @property
    def effects(self) -> Effects:
        """The effects of this step, including the node's `side_effects`."""

    @property
    def is_writing(self) -> bool:
        """Whether the action of an `ActionNode` for the current item is a write."""

    async def perform_read(
        self,
        request: Json,
        send: Perform,
        *,
        item: int | None = None,
        is_reusable: bool = True,
        is_billed: bool = False,
    ) -> Json:
        """Read for the item at index `item`, by default the current one, and return the response.

        The effect policy decides whether `send` is called. `request` must hold everything that
        determines the response; both are masked and recorded. If `is_reusable` is false, a resume
        repeats the read even for a finished item. If `is_billed`, the response is committed before
        it is returned, and a resume reuses it, or the response that a re-run got. So `send` must
        raise NodeError for a response that is not usable. `ModelAnswer` describes its format.
        """

    async def perform_write(self, item: int, request: Json, perform: Perform, nth: int = 0) -> Json:
        """Make write number `nth` of the item at index `item`, through the ledger.

        A completed write returns its recorded response, and `perform` is not called.
        """

    async def acquire_rate_limit(
        self, seconds: float
    ) -> AbstractAsyncContextManager[Callable[[], None]]:
        """Return a context that waits until `seconds` after the node's previous action started.

        Call the function that it yields when the action starts.
        """

    # Resources

    async def get_handle(self, node: str) -> Any:
        """Return the handle of the `HandleNode` named `node`, and open it if necessary."""

    @property
    def is_reopening(self) -> bool:
        """Whether `HandleNode.open` was called for a later node, as in a resume or re-run."""

    def store_bytes(self, data: bytes) -> str:
        """Store `data` unmasked as a payload, and return its id. `store_binary` also masks it."""

    async def load_bytes(self, id: str) -> bytes: ...
