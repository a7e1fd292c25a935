"""Split Out, Aggregate, Sort, Limit, Remove Duplicates, Summarize, and Item Lists."""

from __future__ import annotations

import re
from textwrap import indent
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
)
from dejarun_n8n.mappings.core.operands import get_field_names, is_path, unwrap_single

_MEASURES = {
    "append": ("list", "appended"),
    "average": ("average", "average"),
    "concatenate": ("join", "concatenated"),
    "count": ("count", "count"),
    "countUnique": ("count_unique", "unique_count"),
    "max": ("max", "max"),
    "min": ("min", "min"),
    "sum": ("sum", "sum"),
}
"""For each aggregation: the measure, and the prefix of n8n's output field."""


def format_selector(parameters: Parameters, name: str) -> str:
    """Return the selector of the field `name`, which is quoted if dot notation is disabled."""
    is_literal = parameters.get_literal("options.disableDotNotation", False)
    return f'["{name}"]' if is_literal and is_path(name) else name


def convert_split_out(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    names = [n.removeprefix("$json.") for n in get_field_names(parameters, "fieldToSplitOut")]
    destinations = get_field_names(parameters, "options.destinationFieldName")
    if not names or "$binary" in names or len(destinations) not in (0, len(names)):
        raise NotConvertible("`fieldToSplitOut` is empty, `$binary`, or lacks a destination")
    choices = {"noOtherFields": False, "allOtherFields": True, "selectedOtherFields": None}
    keep: Any = parameters.get_choice("include", "noOtherFields", choices)
    parameters.ignore("fieldsToInclude")
    if keep is None and not (keep := get_field_names(parameters, "fieldsToInclude")):
        raise NotConvertible("`fieldsToInclude` is empty")
    if any(format_selector(parameters, name) != name for name in names):
        raise NotConvertible("dot notation is disabled for a name with a dot")
    keeps_binary = bool(parameters.get_literal("options.includeBinary", False))
    config = {
        "field": unwrap_single(names),
        "into": unwrap_single(destinations),
        "keep": keep,
        "keep_binary": None if keeps_binary == bool(keep) else keeps_binary,
    }
    return ConvertedNode("split", config)


def convert_aggregate(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("fieldsToAggregate", "destinationFieldName", "include")
    parameters.ignore("fieldsToInclude", "fieldsToExclude", "options.disableDotNotation")
    flatten = bool(parameters.get_literal("options.mergeLists", False))
    skip_null = not parameters.get_literal("options.keepMissing", False)
    modes = ("aggregateIndividualFields", "aggregateAllItemData")
    config: dict[str, Any]
    if parameters.require("aggregate", modes[0], *modes) == modes[0]:
        fields = _read_aggregated_fields(parameters)
        config = {"fields": fields, "skip_null": skip_null, "flatten": flatten}
    else:
        config = {"into": parameters.get("destinationFieldName", "data")}
        include = parameters.get_literal("include", "allFields")
        if include == "specifiedFields":
            config["include"] = get_field_names(parameters, "fieldsToInclude")
        elif include == "allFieldsExcept":
            config["exclude"] = get_field_names(parameters, "fieldsToExclude")
    config["keep_binary"] = bool(parameters.get_literal("options.includeBinaries", False))
    parameters.require("options.keepOnlyUnique", False)
    return ConvertedNode("aggregate", config)


def convert_sort(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("sortFieldsUi", "code", "options.disableDotNotation")
    sort_type = parameters.require("type", "simple", "simple", "random", "code")
    if sort_type == "random":
        return ConvertedNode("sort", {"by": "={{ Math.random() }}"})
    if sort_type == "code":
        if not (body := parameters.get("code")):
            raise NotConvertible("`code` is empty")
        source = f"return $input.all().sort((a, b) => {{\n{indent(body, '  ')}\n}});\n"
        return ConvertedNode("code", {"source": source})
    entries = parameters.get_groups("sortFieldsUi.sortField")
    names = [format_selector(parameters, entry.get_literal("fieldName", "")) for entry in entries]
    if not names or not all(names):
        raise NotConvertible("a field to sort by is empty")
    choices = {"ascending": "asc", "descending": "desc"}
    orders = [entry.get_choice("order", "ascending", choices) for entry in entries]
    order = orders[0] if len(set(orders)) == 1 else orders
    return ConvertedNode("sort", {"by": unwrap_single(names), "order": order})


def convert_limit(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    keep = parameters.get_choice("keep", "firstItems", {"firstItems": "first", "lastItems": "last"})
    return ConvertedNode("limit", {"count": parameters.get("maxItems", 1), "keep": keep})


def convert_remove_duplicates(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    if context.node.type.endswith(".removeDuplicates"):
        parameters.require("operation", "removeDuplicateInputItems")
    parameters.ignore("fieldsToCompare", "fieldsToExclude", "options.disableDotNotation")
    parameters.require("options.removeOtherFields", False)
    choices = {
        "allFields": None,
        "selectedFields": ("by", "fieldsToCompare"),
        "allFieldsExcept": ("ignore", "fieldsToExclude"),
    }
    if (choice := parameters.get_choice("compare", "allFields", choices)) is None:
        return ConvertedNode("dedupe")
    key, path = choice
    names = [format_selector(parameters, name) for name in get_field_names(parameters, path)]
    if not names:
        raise NotConvertible(f"`{path}` is empty")
    return ConvertedNode("dedupe", {key: unwrap_single(names)})


def convert_summarize(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("options.continueIfFieldNotFound", "options.disableDotNotation")
    fields = {}
    for entry in parameters.get_groups("fieldsToSummarize.values"):
        operation, prefix = entry.get_choice("aggregation", "count", _MEASURES)
        if not (name := entry.get_literal("field", "")):
            raise NotConvertible("a field to summarize is empty")
        measure: dict[str, Any] = {operation: format_selector(parameters, name)}
        separator, custom = entry.get("separateBy", ","), entry.get("customSeparator", "")
        if operation == "join":
            measure["separator"] = custom if separator == "other" else separator
        if entry.get_literal("includeEmpty", False):
            measure["include_empty"] = True
        fields[_normalize_output_name(f"{prefix}_{name}")] = measure
    if not fields:
        raise NotConvertible("it has no fields to summarize")
    names = get_field_names(parameters, "fieldsToSplitBy")
    by = {_normalize_output_name(name): format_selector(parameters, name) for name in names}
    formats = {"separateItems": False, "singleItem": True}
    config = {
        "by": unwrap_single(names) if list(by) == names else by,
        "fields": fields,
        "skip_empty_keys": bool(parameters.get_literal("options.skipEmptySplitFields", False)),
        "text_keys": bool(by) and (context.version == 1 or "itemLists" in context.node.type),
        "nest": parameters.get_choice("options.outputFormat", "separateItems", formats),
    }
    return ConvertedNode("summarize", config)


def convert_item_lists(context: NodeContext) -> ConvertedNode:
    converters = {
        "splitOutItems": convert_split_out,
        "aggregateItems": convert_aggregate,
        "concatenateItems": convert_aggregate,
        "sort": convert_sort,
        "limit": convert_limit,
        "removeDuplicates": convert_remove_duplicates,
        "summarize": convert_summarize,
    }
    convert = context.parameters.get_choice("operation", "splitOutItems", converters)
    if convert is convert_split_out:
        names = str(context.parameters.peek("fieldToSplitOut", ""))
        if ("," in names and context.version < 2) or ("$json." in names and context.version < 3):
            raise NotConvertible("this version reads `fieldToSplitOut` as one literal name")
    if context.version < {convert_split_out: 2.2, convert_aggregate: 2.1}.get(convert, 0):
        context.add_warning(
            "This version fails in n8n if a field is missing or cannot be split. Here it continues."
        )
    return convert(context)


def _read_aggregated_fields(parameters: Parameters) -> dict[str, str]:
    fields = {}
    for entry in parameters.get_groups("fieldsToAggregate.fieldToAggregate"):
        if not (name := entry.get_literal("fieldToAggregate", "")):
            continue
        selector = format_selector(parameters, name)
        new_name = entry.get_literal("renameField") and entry.get_literal("outputFieldName")
        output_name = str(new_name or (name.rpartition(".")[2] if selector == name else name))
        if output_name in fields or (is_path(output_name) and selector == name):
            raise NotConvertible(f"the output field `{output_name}` is repeated or nested")
        fields[output_name] = selector
    if not fields:
        raise NotConvertible("it has no fields to aggregate")
    return fields


def _normalize_output_name(name: str) -> str:
    return re.sub(r"[ .]", "_", re.sub(r'[\[\]"]', "", name))


MAPPINGS: MappingTable = {
    "splitOut": NodeMapping(convert_split_out, max_version=1),
    "aggregate": NodeMapping(convert_aggregate, max_version=1),
    "sort": NodeMapping(convert_sort, max_version=1),
    "limit": NodeMapping(convert_limit, max_version=1),
    "removeDuplicates": NodeMapping(convert_remove_duplicates, max_version=2),
    "summarize": NodeMapping(convert_summarize, max_version=1.1),
    "itemLists": NodeMapping(
        convert_item_lists, max_version=3.1, defaults={"resource": "itemList"}
    ),
}
