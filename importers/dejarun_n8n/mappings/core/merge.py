"""Merge."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    InputReference,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
)
from dejarun_n8n.mappings.core.lists import format_selector
from dejarun_n8n.mappings.core.operands import get_field_names, unwrap_single

_MODES_V2 = {"mergeByFields": "fields", "mergeByPosition": "position", "multiplex": "pairs"}
_MODES_V3 = {"combineByFields": "fields", "combineByPosition": "position", "combineAll": "pairs"}
_JOINS = {
    "keepMatches": {"both": "inner", "input1": "left_matched", "input2": "right_matched"},
    "keepNonMatches": {"both": "unmatched", "input1": "left_only", "input2": "right_only"},
    "keepEverything": "outer",
    "enrichInput1": "left",
    "enrichInput2": "right",
}
_MODE_PARAMETERS = (
    *("combineBy", "combinationMode", "advanced", "fieldsToMatchString", "mergeByFields"),
    *("joinMode", "outputDataFrom", "chooseBranchMode", "output", "useDataOfInput", "numberInputs"),
    *("options.fuzzyCompare", "options.includeUnpaired", "options.multipleMatches"),
)
"""Each has no effect in the modes that do not read it."""


def convert_legacy_merge(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    modes = ("append", "mergeByIndex", "multiplex", "passThrough")
    mode = parameters.require("mode", "append", *modes)
    parameters.ignore("join", "output")
    if mode == "append":
        return ConvertedNode("merge")
    if mode == "passThrough":
        return _choose_input(parameters.get_choice("output", "input1", {"input1": 0, "input2": 1}))
    config = {"mode": "pairs", "clash": "last"}
    if mode == "mergeByIndex":
        join = parameters.require("join", "left", "left", "inner", "outer")
        config |= {"mode": "position", "join": join}
    return ConvertedNode("merge", config, inputs=(0, 1))


def convert_merge(context: NodeContext) -> ConvertedNode:
    parameters, is_v3 = context.parameters, context.version >= 3
    parameters.ignore(*_MODE_PARAMETERS)
    mode = parameters.require("mode", "append", "append", "combine", "chooseBranch")
    input_count = int(parameters.get_literal("numberInputs", 2)) if is_v3 else 2
    if mode != "combine":
        parameters.ignore("options")
    if mode == "append":
        return ConvertedNode("merge")
    if mode == "chooseBranch" and is_v3:
        parameters.require("output", "specifiedInput")
        number = parameters.require("useDataOfInput", 1, *range(1, min(input_count, 10) + 1))
        return _choose_input(number - 1, context.connected_inputs)
    if mode == "chooseBranch":
        return _choose_input(parameters.get_choice("output", "input1", {"input1": 0, "input2": 1}))
    if is_v3:
        mode = parameters.get_choice("combineBy", "combineByFields", _MODES_V3)
    else:
        mode = parameters.get_choice("combinationMode", "mergeByFields", _MODES_V2)
    inputs = list(range(min(input_count, 10) if mode == "position" else 2))
    config: dict[str, Any] = {"mode": mode}
    if mode == "fields":
        config |= _read_join(context)
    elif mode == "position":
        config["join"] = "outer" if parameters.get_literal("options.includeUnpaired") else "inner"
        config["pass_single_input"] = not is_v3
    config |= _read_clash_handling(parameters, len(inputs), config.get("join") == "right")
    if config.get("join") == "unmatched":
        config["pass_single_input"] = True
    if config.get("join") not in (None, "inner", "outer", "left", "right"):
        return ConvertedNode("merge", config | {"clash": "last", "deep": None}, inputs=inputs)
    if config["clash"] == "suffix" and mode == "position" and is_v3:
        raise NotConvertible(
            "n8n repeats the last input's fields when it adds suffixes by position"
        )
    if config["clash"] == "suffix" and config.get("join") == "outer" and mode == "fields":
        config["pass_single_input"] = True
    if config["clash"] == "first" and mode == "pairs":  # n8n iterates over the second input first
        config["clash"], inputs = "last", [1, 0]
    return ConvertedNode("merge", config, inputs=inputs)


def _choose_input(index: int, connected_inputs: list[int] | None = None) -> ConvertedNode:
    inputs = sorted({0, 1, index, *(connected_inputs or ())})
    return ConvertedNode("merge", {"mode": "choose", "input": InputReference(index)}, inputs=inputs)


def _read_join(context: NodeContext) -> dict[str, Any]:
    parameters = context.parameters
    parameters.require("options.fuzzyCompare", False)
    if context.version < 3 or parameters.get_literal("advanced", False):
        pairs = parameters.get_groups("mergeByFields.values")
        left, right = ([pair.get_literal(k, "") for pair in pairs] for k in ("field1", "field2"))
    else:
        left = right = get_field_names(parameters, "fieldsToMatchString")
    if not left or not all(left + right):
        raise NotConvertible("a field to match is empty")
    join = parameters.get_choice("joinMode", "keepMatches", _JOINS)
    if isinstance(join, dict):
        join = parameters.get_choice("outputDataFrom", "both", join)
    left, right = ([format_selector(parameters, n) for n in names] for names in (left, right))
    return {
        "by": unwrap_single(left),
        "right_by": None if right == left else unwrap_single(right),
        "join": join,
        "first_match": parameters.require("options.multipleMatches", "all", "all", "first")
        != "all",
        "require_keys": context.version < 2.1,
    }


def _read_clash_handling(
    parameters: Parameters, input_count: int, prefers_first: bool
) -> dict[str, Any]:
    options = parameters.get_group("options.clashHandling.values")
    choices = {"preferInput1": "first", "addSuffix": "suffix"}
    choices |= dict.fromkeys(("", "preferLast", f"preferInput{input_count}"), "last")
    return {
        "clash": options.get_choice(
            "resolveClash", "preferInput1" if prefers_first else "", choices
        ),
        "deep": options.get_literal("mergeMode", "deepMerge") != "shallowMerge",
        "skip_empty": bool(options.get_literal("overrideEmpty", False)),
    }


MAPPINGS: MappingTable = {
    "merge": [
        NodeMapping(convert_legacy_merge, max_version=1),
        NodeMapping(convert_merge, min_version=2, max_version=3.2),
    ],
}
