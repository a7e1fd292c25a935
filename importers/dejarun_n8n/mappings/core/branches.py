"""If, Filter and Switch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
    is_expression,
)
from dejarun_n8n.mappings.core.conditions import (
    LEGACY_DEFAULT_VALUES,
    Comparison,
    combine_comparisons,
    convert_conditions,
    convert_legacy_comparison,
)

_MAX_PORT_NAME_LENGTH = 40
_MAX_OUTPUT_COUNT = 1000
_EDITOR_OPTIONS = ("looseTypeValidation", "options.looseTypeValidation", "options.ignoreCase")
"""n8n's editor copies these into each condition, and only that copy has an effect."""


def convert_if(context: NodeContext) -> ConvertedNode:
    condition = _read_condition(context, "combineOperation", {"all": "all", "any": "any"})
    return ConvertedNode("if", {"condition": condition}, ports=("true", "false"))


def convert_filter(context: NodeContext) -> ConvertedNode:
    condition = _read_condition(context, "combineConditions", {"AND": "all", "OR": "any"})
    return ConvertedNode("filter", {"condition": condition})


def convert_switch(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore(*_EDITOR_OPTIONS)
    if parameters.require("mode", "rules", "rules", "expression") == "expression":
        parameters.ignore("rules", "options", "dataType", "value1", "fallbackOutput")
        count = parameters.get_literal("numberOutputs" if context.version >= 3 else "outputsAmount")
        ports = [f"output_{index}" for index in range(min(int(count or 4), _MAX_OUTPUT_COUNT))]
        select = parameters.get("output", 0)
        return ConvertedNode("switch", {"ports": ports, "select": select}, ports=ports)
    parameters.ignore("output", "numberOutputs", "outputsAmount")
    if context.version < 3:
        return _convert_legacy_rules(context)
    cases: dict[str, Comparison] = {}
    for rule in parameters.get_groups("rules.values"):
        rule.ignore("renameOutput", "id")
        condition = convert_conditions(rule.get_group("conditions"), context)
        cases[_choose_port_name(rule, condition, list(cases))] = condition
    parameters.ignore("options.renameFallbackOutput")
    matches_all = parameters.get_literal("options.allMatchingOutputs", False)
    fallback = parameters.get_literal("options.fallbackOutput", "none")
    ports = [*cases, "default"] if fallback == "extra" else list(cases)
    converted = _build_switch(cases, ports, fallback)
    converted.config["match"] = "all" if matches_all else None
    return converted


def _read_condition(
    context: NodeContext, legacy_key: str, legacy_combinators: dict[str, str]
) -> Comparison:
    parameters = context.parameters
    if context.version >= 2:
        parameters.ignore(*_EDITOR_OPTIONS, "options.caseSensitive")
        return convert_conditions(parameters.get_group("conditions"), context)
    comparisons = [
        convert_legacy_comparison(entry, data_type, entry.get("value1", default))
        for data_type, default in LEGACY_DEFAULT_VALUES.items()
        for entry in parameters.get_groups(f"conditions.{data_type}")
    ]
    default_combinator = next(iter(legacy_combinators))
    combinator = parameters.get_choice(legacy_key, default_combinator, legacy_combinators)
    return combine_comparisons(comparisons, combinator)


def _convert_legacy_rules(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    data_type = parameters.require("dataType", "number", *LEGACY_DEFAULT_VALUES)
    value = parameters.get("value1", LEGACY_DEFAULT_VALUES[data_type])
    rules = parameters.get_groups("rules.rules")
    comparisons = [convert_legacy_comparison(rule, data_type, value) for rule in rules]
    fallback = parameters.get_literal("fallbackOutput", -1)
    cases: dict[str, Comparison] = {}
    if context.version >= 2:
        for rule, comparison in zip(rules, comparisons, strict=True):
            rule.ignore("output")
            cases[_choose_port_name(rule, comparison, list(cases))] = comparison
        return _build_switch(cases, list(cases), fallback)
    # In version 1 each rule names one of four outputs, and several may name the same one.
    by_port: dict[str, list[Comparison]] = {}
    for rule, comparison in zip(rules, comparisons, strict=True):
        port = f"output_{rule.require('output', 0, 0, 1, 2, 3)}"
        if port in list(by_port)[:-1]:
            raise NotConvertible("the rules for one output are not adjacent")
        by_port.setdefault(port, []).append(comparison)
    cases = {port: combine_comparisons(group, "any") for port, group in by_port.items()}
    ports: list[str | None] = [f"output_{index}" for index in range(4)]
    for index in range(4):
        if index == fallback and ports[index] not in cases:
            ports[index] = "default"
        elif index in context.connected_outputs:
            cases.setdefault(f"output_{index}", {"any": []})
    ports = [port if port in cases or port == "default" else None for port in ports]
    return _build_switch(cases, ports, fallback)


def _build_switch(
    cases: dict[str, Comparison], ports: Sequence[str | None], fallback: Any
) -> ConvertedNode:
    if not cases:
        raise NotConvertible("it has no rules")
    config: dict[str, Any] = {"cases": cases}
    if fallback not in ("none", "extra", -1):
        if not str(fallback).isdecimal() or not any(ports[int(fallback) :][:1]):
            raise NotConvertible(f"its fallback output {fallback!r} does not exist")
        config["default"] = ports[int(fallback)]
    return ConvertedNode("switch", config, ports=ports)


def _choose_port_name(rule: Parameters, condition: Comparison, used_names: list[str]) -> str:
    """Return a name from the label of `rule`, from the text that it matches, or from its index."""
    for label in rule.get("outputKey"), condition.get("equals"):
        if isinstance(label, str) and not is_expression(label):
            name = re.sub(r"\W+", "_", label.lower(), flags=re.ASCII)[:_MAX_PORT_NAME_LENGTH]
            name = name.strip("_")
            is_reserved = re.fullmatch(r"default|error|main|output_\d+|true|false", name)
            if name[:1].isalpha() and not is_reserved and name not in used_names:
                return name
    return f"output_{len(used_names)}"


MAPPINGS: MappingTable = {
    "if": NodeMapping(convert_if, max_version=2.3),
    "filter": NodeMapping(convert_filter, max_version=2.3),
    "switch": NodeMapping(convert_switch, max_version=3.4),
}
