"""The model of a workflow file."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator

from dejarun.common.durations import Duration
from dejarun.common.errors import NotFound, Problem
from dejarun.common.items import KeyPath, compute_fingerprint
from dejarun.common.suggestions import format_suggestion
from dejarun.expressions.compiler import CompiledConfig
from dejarun.expressions.missing_paths import get_path_value
from dejarun.nodes.base import Config, KeyRoles, NodeType, RawConfig, TriggerNode
from dejarun.nodes.recorded_only import RecordedOnlyNode
from dejarun.nodes.results import Effects
from dejarun.workflow.source import Source, Span

FEED = "(in)"
"""The port through which an iteration passes its items to the body. No node can declare it."""

ExpressionMode = Literal["strict", "lenient", "n8n"]
N8N_DEFAULT_TIMEZONE = "America/New_York"


class Retry(Config):
    tries: int = Field(3, ge=1, le=1000)
    """How many times an item is tried in all."""
    delay: Duration = 1
    """The delay before the second try."""
    backoff: float = Field(2, ge=1, le=100)
    """The factor by which each delay grows."""
    max_delay: Duration = 300
    """The longest delay. A `Retry-After` above it fails the item."""
    in_doubt: bool = False
    """Also retry a write that may have happened. Safe only if the receiver deduplicates."""


class NodeKeys(Config):
    """The keys that any node may have."""

    type: str
    """The node's type, or the path of a JavaScript module."""
    name: str | None = None
    """A display name. `$('name')` accepts it too."""
    config: dict[str, Any] = {}
    """The settings of the node's type."""
    from_: str | list[str] | None = Field(None, alias="from")
    """Where the input comes from: `id`, `id.port` or a list. Default: the node just above."""
    disabled: bool = False
    """Pass the input on, and do nothing."""
    when_empty: Literal["skip", "run"] = "skip"
    """What to do when no item arrives."""
    execute_once: bool = False
    """Give the node only its first input item."""
    always_output: bool = False
    """If the node executes and its first port has no item, put one empty item there."""
    timeout: Duration | None = None
    """The longest that one try may take."""
    retry: Retry | None = None
    """Try a failed item again: a number of tries, or the settings."""
    side_effects: bool | None = None
    """Overrides whether the node counts as writing to an external system."""
    save_as: str | None = None
    """A variable that takes the result: the item's json, or a list unless there is just one."""
    on_error: Literal["fail", "stop_branch", "continue", "route"] = "fail"
    """`fail` stops the run; `stop_branch` lets independent nodes run first; `continue` passes
    failed items on with an `error` field; `route` sends them to the port `error`."""
    params: dict[str, Any] | None = None
    """With `expressions: n8n`, the value of `$('name').params`."""
    nodes: dict[str, Any] | None = None
    """The body of a loop."""
    output: str | list[str] | None = None
    """The nodes of a loop's body whose items the loop outputs."""
    tools: dict[str, Any] | None = None
    """The nodes that an agent's model can call."""
    description: str | None = None
    """For a tool: what it does, for the model."""
    parameters: dict[str, Any] | None = None
    """For a tool: the JSON Schema of its arguments, which it reads as `$args`."""
    approval: bool | None = None
    """For a tool: whether a person must approve the arguments of each call."""

    @field_validator("retry", mode="before", json_schema_input_type=int | bool | Retry | None)
    @classmethod
    def _normalize_retry(cls, value: object) -> object:
        if isinstance(value, bool):
            return {} if value else None
        return {"tries": value} if isinstance(value, int) else value

    @field_validator("config", mode="before")
    @classmethod
    def _normalize_config(cls, value: object) -> object:
        return {} if value is None else value


class WorkflowKeys(Config):
    """The top-level keys of a workflow file."""

    name: str | None = Field(None, min_length=1)
    """Identifies the workflow's runs. Default: the file's name up to `.flow`."""
    id: str | None = None
    """With `expressions: n8n`, the value of `$workflow.id`. Default: `name`."""
    title: str | None = None
    """With `expressions: n8n`, the value of `$workflow.name`. Default: `name`."""
    description: str | None = None
    """What the workflow is for."""
    variables: dict[str, Any] | None = None
    """Defaults for `$vars`."""
    on_failure: str | Literal[False] | None = None
    """A workflow file that runs each time a run fails. `false` disables the project's handler."""
    expressions: ExpressionMode = "strict"
    """With `lenient`, a failed expression is logged and its own text is used. With `n8n`,
    expressions have n8n's syntax, globals and error handling."""
    timezone: str = "UTC"
    """The time zone of `$now`, `$today` and `DateTime`. With `expressions: n8n` the default is
    America/New_York."""
    max_concurrent_runs: int | None = Field(None, ge=1, le=1_000_000, strict=True)
    """How many runs may be running or paused at once. Later runs wait, in order of arrival."""
    nodes: dict[str, Any] = Field(min_length=1)
    """The nodes, by id, in the order in which they run."""

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        from dejarun.common.cron import check_zone

        return check_zone(name)


class Link(NamedTuple):
    """A port of a node in the same block or, with the port FEED, the enclosing loop's items."""

    node: str
    port: str


class _Parsed:
    """The base of `Node` and `Workflow`: not modified after loading, and compared by identity.

    It is not a pydantic model, whose attributes take several times longer to read and assign.
    """

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        instance = object.__new__(cls)
        instance.__dict__ = fields
        return instance

    def replace_fields(self, **fields: Any) -> Self:
        """Return a shallow copy with `fields` replaced. Cached properties are copied too."""
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__ | fields
        return copy


if TYPE_CHECKING:

    class _NodeFields(NodeKeys):
        def __hash__(self) -> int: ...
else:
    _NodeFields = object


class Node(_Parsed, _NodeFields):
    """A parsed node. It also has each field of `NodeKeys`."""

    id: str
    path: KeyPath
    """The node's path in the file's data."""
    within: tuple[str, ...]
    """The ids of the enclosing loops, outermost first."""
    order: int
    source: Source
    node_type: NodeType[Any] | None
    """None if the type is unknown, which is among the workflow's problems."""
    compiled_config: CompiledConfig
    ports: tuple[str, ...]
    inputs: tuple[Link, ...]
    body: tuple[Node, ...]
    ends: tuple[Link, ...]
    carry: tuple[Link, ...]
    implicit_id: str | None = None
    """Set if the loader added the node: the model or an approval of a block with `tools`."""

    def __repr__(self) -> str:
        return f"<Node {self.id}: {self.type}>"

    @property
    def line(self) -> int:
        return self.source.get_position(self.source.get_key_span(self.path).start)[0]

    @cached_property
    def is_trigger(self) -> bool:
        if isinstance(self.node_type, RecordedOnlyNode):
            return self.node_type.is_trigger(self.config)
        return isinstance(self.node_type, TriggerNode)

    @property
    def is_default_trigger(self) -> bool:
        return isinstance(self.node_type, TriggerNode) and self.node_type.is_default

    @property
    def key_roles(self) -> KeyRoles:
        return self.node_type.key_roles if self.node_type else KeyRoles()

    def get_role_value(self, key: str) -> Any:
        """Return the config value of `key`, a key name from `key_roles`, or None if it is unset."""
        return self.config.get(key) if key else None

    @cached_property
    def callee(self) -> str | None:
        path = self.get_role_value(self.key_roles.called_workflow)
        return path if isinstance(path, str) else None

    @property
    def is_implicit(self) -> bool:
        return self.implicit_id is not None

    @property
    def model_node(self) -> Node | None:
        """The implicit node that calls the language model, or None if this node has no `tools`."""
        return self.body[0] if self.body and self.body[0].is_implicit else None

    @property
    def is_tool(self) -> bool:
        return self.path[-2] == "tools" and not self.is_implicit

    @property
    def is_billed(self) -> bool:
        return self.node_type is not None and self.node_type.is_billed

    @cached_property
    def is_block(self) -> bool:
        return bool(self.body or self.callee)

    @cached_property
    def effects(self) -> Effects:
        return self.get_effects(self.config)

    @cached_property
    def assigned_variables(self) -> frozenset[str]:
        assignments = self.get_role_value(self.key_roles.assigned_variables)
        names = assignments if isinstance(assignments, dict) else ()
        return frozenset([*names, *filter(None, [self.save_as])])

    @cached_property
    def definition(self) -> str:
        """A fingerprint of all that can affect the node's output, excluding its body."""
        behaviour = self.type, self.disabled, self.when_empty, self.save_as
        wiring = self.inputs, self.ends, self.carry
        module = self.node_type.source if self.node_type else None
        # As text, because the order of keys matters to `switch` and to the fields of `set`.
        parts: list[object] = [behaviour, repr(self.config), wiring, module]
        if self.execute_once or self.compiled_config.is_n8n:  # recorded fingerprints stay valid
            parts.append((self.execute_once, self.compiled_config.is_n8n, self.params))
        if self.always_output:
            parts.append("always_output")
        return compute_fingerprint(parts)

    @cached_property
    def _compiled_fields(self) -> dict[KeyPath, CompiledConfig]:
        return {}

    def compile_field(self, field: KeyPath) -> CompiledConfig:
        """Compile and cache the config value at `field`, which the node evaluates itself."""
        if field not in self._compiled_fields:
            field_options = self.node_type.field_options if self.node_type else {}
            self._compiled_fields[field] = CompiledConfig(
                get_path_value(self.config, field),
                field,
                field_options,
                is_n8n=self.compiled_config.is_n8n,
            )
        return self._compiled_fields[field]

    def get_effects(self, config: RawConfig) -> Effects:
        declared = self.node_type.effects(config) if self.node_type else Effects.UNDECLARED
        if self.side_effects is None or (declared is Effects.PURE and not self.side_effects):
            return declared
        return Effects.WRITES if self.side_effects else Effects.READS

    def get_span(
        self, field: KeyPath = (), start: int | None = None, end: int | None = None
    ) -> Span:
        """Return the span of the config value at `field`, or of its substring `start:end`.

        With no `field`, return the span of the node's id.
        """
        if not field:
            return self.source.get_key_span(self.path)
        path = (*self.path, "config", *field)
        value = get_path_value(self.config, field)
        if start is None or not isinstance(value, str):
            return self.source.get_span(path)
        return self.source.get_substring_span(path, value, start, end or start + 1)

    def get_line_number(self, field: KeyPath, offset: int | None = None) -> int:
        return self.source.get_position(self.get_span(field, offset).start)[0]

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.body:
            yield from child.walk()


class Workflow(_Parsed):
    """A parsed workflow file. An invalid file gives one too, with the nodes that could be read."""

    name: str
    id: str | None
    file: Path
    source: Source
    title: str | None
    description: str | None
    declared_variables: dict[str, Any]
    """The file's own `variables`."""
    project_variables: dict[str, Any]
    """The variables of dejarun.toml that add to or override `declared_variables`."""
    on_failure: str | Literal[False] | None
    expressions: ExpressionMode
    timezone: str
    max_concurrent_runs: int | None
    nodes: tuple[Node, ...]
    """The top-level nodes."""
    by_id: dict[str, Node]
    """Every node, in the order of the file."""

    def __repr__(self) -> str:
        return f"<Workflow {self.name}>"

    @property
    def lenient(self) -> bool:
        return self.expressions == "lenient"

    @property
    def is_n8n(self) -> bool:
        return self.expressions == "n8n"

    @property
    def variables(self) -> dict[str, Any]:
        """The defaults for `$vars`."""
        return self.declared_variables | self.project_variables

    @property
    def problems(self) -> list[Problem]:
        return sorted(self.source.problems, key=lambda problem: (problem.line, problem.column))

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @cached_property
    def modules(self) -> dict[str, str]:
        """The source text of each JavaScript module that the workflow uses as a node type."""
        return {
            node.type: node.node_type.source
            for node in self.by_id.values()
            if node.node_type and node.node_type.source is not None
        }

    @cached_property
    def by_name(self) -> dict[str, Node]:
        """The nodes by name and by id, as `$('x')` resolves them."""
        return {node.name: node for node in self.by_id.values() if node.name} | self.by_id

    @cached_property
    def variable_names(self) -> set[str] | None:
        """The variable names that the file declares, sets or reads. None if it can read any."""
        names = set(self.variables)
        for node in self.by_id.values():
            names |= node.assigned_variables
            for expression in node.compiled_config.all_expressions:
                if expression.code.vars_projection is None:
                    return None
                names |= expression.code.vars_projection.keys()
        return None if self.modules else names

    def replace_project_variables(self, variables: dict[str, Any]) -> Workflow:
        """Return a workflow with the same nodes, and `variables` as its `project_variables`."""
        if variables == self.project_variables:
            return self
        copy = self.replace_fields(project_variables=variables)
        vars(copy).pop("variable_names", None)  # cached from the old variables
        return copy

    def get_node(self, name: str) -> Node:
        if name not in self.by_name:
            ending = format_suggestion(name, self.by_name)
            raise NotFound(f"{self.source.name} has no node `{name}`{ending}")
        return self.by_name[name]

    def get_trigger(self, id: str | None = None) -> Node:
        """Return the trigger `id`, else the first default trigger, else the first trigger."""
        triggers = {node.id: node for node in self.nodes if node.is_trigger}
        if id is None:
            return min(
                triggers.values(), key=lambda node: (node.disabled, not node.is_default_trigger)
            )
        if id not in triggers:
            raise NotFound(
                f"{self.source.name} has no trigger `{id}`{format_suggestion(id, triggers)}"
            )
        return triggers[id]
