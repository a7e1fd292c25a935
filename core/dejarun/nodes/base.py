"""The base classes of node types.

A subclass declares its config model, ports and effects, from which validation, the node reference
and editor completion are derived.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, KeyPath
from dejarun.expressions.field_options import FieldOption
from dejarun.nodes.context import StepContext
from dejarun.nodes.event_sources import PollSource, ScheduleSource, WebhookSource
from dejarun.nodes.results import Batch, Effects, Output, Routed

RawConfig: TypeAlias = Mapping[str, Any]
"""An unvalidated config. Before it is resolved, any value may be an expression."""

ItemResult: TypeAlias = Item | Routed | list[Item] | list[Routed]

DATA_IN_SHELL_SCRIPT = (
    "Item data is inside a shell script or an inline program, so it would be executed. "
    "Pass it as an argument: "
    """`argv: [sh, -c, 'echo "$1"', sh, '{{ $json.name }}']`."""
)
"""The error message for item data in a value that `find_shell_scripts` returns."""

_DESTINATION_KEYS = ("method", "url", "query", "path", "channel", "connection", "argv", "cwd")


class Config(BaseModel):
    """Base of every config model. The docstring under a field is its documentation."""

    model_config = ConfigDict(
        extra="forbid", defer_build=True, coerce_numbers_to_str=True, protected_namespaces=()
    )


C = TypeVar("C", bound=Config)


class KeyRoles(NamedTuple):
    """Names the config keys whose values the loader and editors interpret. "" means none."""

    handles: tuple[str, ...] = ()
    """Keys whose value is the id of a `HandleNode`."""
    added_fields: str = ""
    """A mapping whose keys the node adds to each item."""
    assigned_variables: str = ""
    """A mapping whose keys are the variables that the node assigns."""
    assigned_state: str = ""
    """A mapping whose keys are the keys of `$state` that the node sets."""
    called_workflow: str = ""
    """The path of a workflow file that the node runs as a block, relative to the node's file."""
    call_arguments: str = ""
    """A mapping of values for the variables of the called workflow."""
    body_output: str = ""
    """The nodes of the body whose items the node outputs."""
    body_carry: str = ""
    """The nodes of the body whose items are the input of the next iteration."""
    body_concurrency: str = ""
    """The number of iterations that run concurrently."""


class NodeType(ABC, Generic[C]):
    """The base class of all node types. Subclass a specific one, such as `ItemNode`.

    The subclass's docstring is its documentation.
    """

    config: type[C]
    example: ClassVar[str] = ""
    """A config in YAML, for the reference and for editors."""
    has_body: ClassVar[bool] = False
    """Whether the node has the key `nodes`."""
    key_roles: ClassVar[KeyRoles] = KeyRoles()
    is_billed: ClassVar[bool] = False
    """Whether its reads are model calls; see `StepContext.perform_read`. A resume keeps the step's
    `$now` and seed, so that its requests stay the same."""
    n8n_failure: ClassVar[Literal["message", "pass", "pass_first_input", "drop"]] = "message"
    """What `on_error` outputs for a failed item under `expressions: n8n`: an item with the error,
    the unchanged item on the last regular port, that only for the first input, or nothing."""
    source: str | None = None
    """The source text of the type, if it is a module of the project."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def effects(self, config: RawConfig) -> Effects:
        """Return the effects of a node. If they depend on an expression, return the strictest."""

    def get_ports(self, config: RawConfig) -> Sequence[str]:
        """Return the output ports. With `on_error: continue`, failed items go to the last."""
        return ("main",)

    def check_config(self, config: RawConfig) -> Iterable[tuple[KeyPath, str]]:
        """Return a (path, message) for each error that the config model cannot detect."""
        return ()

    def get_destination(self, request: Json) -> Json:
        """Return the part of a write's request that says where it goes, without its content."""
        if not isinstance(request, dict):
            return request
        return {key: request[key] for key in _DESTINATION_KEYS if key in request}

    def build_n8n_error(self, config: RawConfig, error_field: Json) -> Json:
        """Return the field `error` that `on_error` outputs under `expressions: n8n`.

        `error_field` is the usual, masked field. None selects the error's message.
        """
        return None

    def preserves_fields(self, config: RawConfig) -> bool:
        """Return whether output items keep the input's fields. Editors use this for completion."""
        return False

    def is_item_wise(self, config: RawConfig) -> bool:
        """Return whether each item's result is independent of the other items.

        A replay then continues with the other items when one fails or is unverified. `ItemNode`,
        `ActionNode` and `ScriptedNode` always count as item-wise.
        """
        return False

    def reads_only_input(self, config: RawConfig) -> bool:
        """Return whether a node with the effect `reads` accesses nothing but its input items.

        A re-run of a run from another system, which sends no request, then executes it.
        """
        return False

    def find_shell_scripts(self, config: RawConfig) -> Iterable[KeyPath]:
        """Return the config paths that a shell executes. Item data in one is an error at load."""
        return ()

    @cached_property
    def validate(self) -> Callable[[RawConfig], C]:
        """The function that validates a raw config and returns an instance of the config model.

        It omits the overhead of `model_validate`, since it is called for every item.
        """
        self.config.model_rebuild()
        return self.config.__pydantic_validator__.validate_python

    @cached_property
    def field_options(self) -> dict[str, frozenset[FieldOption]]:
        """The `FieldOption` annotations of each config key."""
        return {
            field.alias or name: frozenset(m for m in field.metadata if isinstance(m, FieldOption))
            for name, field in self.config.model_fields.items()
        }

    def get_field_options(self, config: RawConfig) -> Mapping[str, frozenset[FieldOption]]:
        """Return the `FieldOption` annotations by config key, for the node with `config`.

        Override this method if an option depends on the value of another key.
        """
        return self.field_options


class ItemNode(NodeType[C]):
    """A node type that transforms one item at a time. Its config is resolved for each item."""

    def effects(self, config: RawConfig) -> Effects:
        return Effects.PURE

    @abstractmethod
    def execute(
        self, config: C, item: Item, step: StepContext
    ) -> ItemResult | Coroutine[Any, Any, ItemResult]:
        """Return the output for `item`. A type that awaits `step` may return a coroutine."""


class ListNode(NodeType[C]):
    """A node type that processes all items in one call. Its config is resolved for the first item.

    It must access external systems through `step.perform_read` and `step.perform_write`.
    """

    def effects(self, config: RawConfig) -> Effects:
        return Effects.PURE

    @abstractmethod
    async def execute(self, config: C, items: list[Item], step: StepContext) -> Output: ...


class ActionNode(NodeType[C]):
    """Reads from or writes to an external system, once for each item.

    The engine records each write in the ledger, and never calls `execute` again for a completed
    one: a resume passes the recorded response to `parse_response`. So `execute` should raise only
    if the action failed, and leave parsing to `parse_response`.
    """

    def build_request(self, config: C, item: Item, step: StepContext) -> Json:
        """Describe the request for the ledger and the confirmation prompt. Send nothing."""
        return config.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def build_read_request(self, config: C, item: Item, step: StepContext) -> Json:
        """Return everything that determines the response to a read, to record and match it.

        None, the default, selects the resolved config and the item's binary data.
        """
        return None

    def is_paginated(self, config: C) -> bool:
        """Return whether `execute` reads several pages, each through `step.perform_read`."""
        return False

    @abstractmethod
    async def execute(self, config: C, item: Item, step: StepContext) -> Json:
        """Perform the action, and return its response."""

    def parse_response(self, config: C, item: Item, reply: Json, step: StepContext) -> list[Item]:
        """Convert the response `reply` to output items."""
        values = reply if isinstance(reply, list) else [reply]
        return [Item(value if isinstance(value, dict) else {"value": value}) for value in values]

    async def build_items(
        self, config: C, item: Item, reply: Json, step: StepContext
    ) -> list[Item]:
        """Like `parse_response`, for a type that evaluates a `DEFERRED` field on `reply`."""
        return self.parse_response(config, item, reply, step)

    def get_partial_failures(
        self, config: C, item: Item, reply: Json
    ) -> Sequence[tuple[Item, NodeError]]:
        """Return the failed parts of `reply`, such as bad rows. `on_error` applies to each."""
        return ()

    def get_concurrency(self, config: C) -> int:
        return 1

    def get_min_interval(self, config: C) -> float:
        """Return the minimum number of seconds between the starts of two actions."""
        return 0


class BatchNode(NodeType[C]):
    """Writes many items at once, and passes them on. Its config is resolved for each item."""

    def effects(self, config: RawConfig) -> Effects:
        return Effects.WRITES

    @abstractmethod
    def get_target(self, config: C, step: StepContext) -> Hashable:
        """Return a key for the destination. Items with equal keys are written together."""

    @abstractmethod
    def batch(self, parts: Sequence[tuple[C, Item]], step: StepContext) -> Batch:
        """Prepare the write for one target's items. Writes nothing."""

    def build_item(self, config: C, item: Item) -> Item:
        """Return the output item for `item`, once it is written."""
        return item


class HandleNode(ListNode[C]):
    """Opens a resource, such as a connection, and outputs its input.

    Other nodes get the resource with `step.get_handle(id)`. A resume or re-run calls `open` again
    without a confirmation, so `open` must write nothing.
    """

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    @abstractmethod
    def open(self, config: C, step: StepContext) -> AbstractAsyncContextManager[Any]:
        """Return a context manager for the resource, which is exited when the run ends."""

    async def execute(self, config: C, items: list[Item], step: StepContext) -> Output:
        request = {"handle": step.definition.id}
        await step.perform_read(request, lambda: self._open_handle(step), is_reusable=False)
        return Output.from_items(items) if items else Output.from_items([Item({})], [[]])

    async def _open_handle(self, step: StepContext) -> None:
        await step.get_handle(step.definition.id)


class ScriptedNode(NodeType[C]):
    """A node type that executes a user's module, which chooses its reads and writes at run time.

    It gets the config of every item, and applies `retry`, `timeout` and `on_error` by itself.
    """

    @abstractmethod
    async def execute(self, configs: Sequence[C | NodeError], step: StepContext) -> Output: ...


class ControlNode(ListNode[C]):
    """Controls the run through `step.control`. A re-run only resolves its config."""

    sends_response: ClassVar[bool] = False
    """Whether the node calls `send_response`, for which a webhook request then waits."""


class TriggerNode(ControlNode[C]):
    """Starts a run, and outputs the run's input."""

    is_default: ClassVar[bool] = False
    """Whether a run that names no trigger prefers this type to the workflow's other triggers."""

    def get_event_source(self, config: C) -> WebhookSource | ScheduleSource | PollSource | None:
        """Return the events on which a server starts a run, or None for a manual trigger."""
        return None

    def get_route(self, config: C) -> str | None:
        """Return the route that the trigger listens on, which must be unique in the project."""
        source = self.get_event_source(config)
        return source.route if isinstance(source, WebhookSource) else None

    async def execute(self, config: C, items: list[Item], step: StepContext) -> Output:
        return Output.from_items(items)
