from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from dejarun.nodes import (
    Config,
    FieldOption,
    Item,
    ItemNode,
    KeyPath,
    NodeError,
    RawConfig,
    Routed,
    StepContext,
)
from dejarun.nodes.base import ItemResult
from dejarun_nodes.flow.conditions import Condition, check_condition, evaluate_condition
from dejarun_nodes.values.coercions import coerce_to_string
from dejarun_nodes.values.conversions import describe_value

_TYPED_CONDITION_OPTIONS = frozenset({FieldOption.KEEP_UNDEFINED})


class ConditionConfig(Config):
    condition: Annotated[bool | Condition, FieldOption.CONDITION]
    """An expression, taken as JavaScript's `if` would take it; `undefined` is an error. Or a typed
    comparison: one type key with the value, and one operator, as in `{number: ..., gt: 100}`."""


class ConditionalNode(ItemNode[ConditionConfig]):
    config = ConditionConfig

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    def get_field_options(self, config: RawConfig) -> Mapping[str, frozenset[FieldOption]]:
        is_typed = isinstance(config.get("condition"), dict)
        return {"condition": _TYPED_CONDITION_OPTIONS} if is_typed else self.field_options

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if isinstance(config.get("condition"), dict):
            yield from check_condition(config["condition"], ("condition",))

    @abstractmethod
    def route_item(self, item: Item, is_satisfied: bool) -> ItemResult: ...

    def execute(
        self, config: ConditionConfig, item: Item, step: StepContext
    ) -> ItemResult | Coroutine[Any, Any, ItemResult]:
        if isinstance(config.condition, bool):  # avoids the cost of a coroutine for each item
            return self.route_item(item, config.condition)
        return self._execute_typed(config.condition, item, step)

    async def _execute_typed(
        self, condition: Condition, item: Item, step: StepContext
    ) -> ItemResult:
        return self.route_item(item, await evaluate_condition(condition, ("condition",), step))


class If(ConditionalNode):
    """Sends each item to the port `true` or the port `false`."""

    n8n_failure = "pass"
    example = "condition: ={{ $json.total > 100 }}"

    def get_ports(self, config: RawConfig) -> Sequence[str]:
        return "true", "false"

    def route_item(self, item: Item, is_satisfied: bool) -> Routed:
        return Routed("true" if is_satisfied else "false", item)


class Filter(ConditionalNode):
    """Keeps the items for which the condition holds."""

    n8n_failure = "drop"
    example = "condition: ={{ $json.status === 'open' }}"

    def route_item(self, item: Item, is_satisfied: bool) -> Item | list[Item]:
        return item if is_satisfied else []


class SwitchConfig(Config):
    cases: Annotated[dict[str, Any], FieldOption.CONDITION, FieldOption.LAZY] = Field(
        default_factory=dict, min_length=1
    )
    """A condition for each port: all expressions, or all typed comparisons, as for `if`. The first
    that holds wins, and later ones may then fail."""
    match: Literal["first", "all"] = "first"
    """With `all`, an item goes to every case that holds."""
    default: Annotated[str, FieldOption.STATIC] = "default"
    """The case whose port takes the items for which none holds, instead of the port `default`."""
    ports: Annotated[list[str], FieldOption.STATIC] = Field(default_factory=list)
    """Instead of `cases`: the names of the ports, of which `select` chooses one."""
    select: Any = None
    """An expression that gives the name of one of `ports`, or its index from 0."""


class Switch(ItemNode[SwitchConfig]):
    """Sends each item to the first case that holds, or else to the port `default`."""

    config = SwitchConfig
    example = "cases:\n  large: ={{ $json.total > 1000 }}\n  small: ={{ $json.total > 0 }}"

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    def get_ports(self, config: RawConfig) -> Sequence[str]:
        names = config.get("cases") or config.get("ports")
        return *(map(str, names) if isinstance(names, dict | list) else ()), "default"

    def get_field_options(self, config: RawConfig) -> Mapping[str, frozenset[FieldOption]]:
        if _has_typed_cases(config):
            return self.field_options | {"cases": _TYPED_CONDITION_OPTIONS}
        return self.field_options

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        key = "cases" if "cases" in config else "ports"
        if config.keys() & {"cases", "ports", "select"} not in ({"cases"}, {"ports", "select"}):
            yield (), "A `switch` needs either `cases`, or `ports` and `select`."
        if isinstance(config.get("cases"), str):
            yield ("cases",), "`cases` names the ports, so it must be written as a mapping."
        ports = self.get_ports(config)
        if config.get("default", "default") not in ports:
            yield ("default",), f"`{config['default']}` is not the name of a case."
        for port in ports[:-1]:
            condition = config["cases"][port] if isinstance(config.get("cases"), dict) else True
            if port in ("default", "error") or not re.fullmatch(r"[\w -]+", port):
                yield (key, port), f"`{port}` cannot be the name of a case."
            elif isinstance(condition, dict):
                yield from check_condition(condition, (key, port))
            elif not isinstance(condition, str | bool):
                yield (key, port), f"The case `{port}` needs a condition."
            elif isinstance(condition, str) and _has_typed_cases(config):
                yield (key, port), f"The case `{port}` must be a typed comparison, as the others."

    async def execute(
        self, config: SwitchConfig, item: Item, step: StepContext
    ) -> Routed | list[Routed]:
        if config.ports:
            return Routed(_select_port(config), item)
        routed = []
        for port, condition in config.cases.items():
            if isinstance(condition, NodeError):
                raise condition
            if isinstance(condition, dict):
                typed = Condition.model_validate(condition)
                condition = await evaluate_condition(typed, ("cases", port), step)
            if condition is True:
                if config.match == "first":
                    return Routed(port, item)
                routed.append(Routed(port, item))
        return routed or Routed(config.default, item)


def _has_typed_cases(config: RawConfig) -> bool:
    cases = config.get("cases")
    return isinstance(cases, dict) and any(isinstance(case, dict) for case in cases.values())


def _select_port(config: SwitchConfig) -> str:
    selected = coerce_to_string(config.select)
    if selected in config.ports:
        return selected
    if selected.isdecimal() and int(selected) < len(config.ports):
        return config.ports[int(selected)]
    raise NodeError(
        f"`select` is {describe_value(config.select)}, which is not one of `ports` or an index "
        f"from 0 to {len(config.ports) - 1}.",
        kind="bad-value",
        summary="the selected port does not exist",
        field=("select",),
        retryable=False,
    )
