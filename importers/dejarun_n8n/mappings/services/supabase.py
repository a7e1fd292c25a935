"""Supabase's row operations, as requests to its REST API."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
    is_expression,
)
from dejarun_n8n.mappings.services.credentials import FILL_IN, declare_credential
from dejarun_n8n.mappings.templates import (
    convert_to_javascript,
    join_templates,
    read_pairs,
)

_METHODS = {"create": "POST", "get": "GET", "getAll": "GET", "update": "PATCH", "delete": "DELETE"}
_OPERATORS = ("eq", "neq", "gt", "gte", "lt", "lte", "like", "ilike", "is")
_HOST = f"{FILL_IN}.invalid"
_PAGE_SIZE = 1000


def convert_supabase(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "row")
    operation = parameters.require("operation", "create", *_METHODS)
    if not re.fullmatch(r"[\w -]+", table := parameters.get_literal("tableId", "")):
        raise NotConvertible("`tableId` is not a plain name")
    headers = {
        "apikey": "={{ $credential }}",
        "Authorization": "=Bearer {{ $credential }}",
        "Prefer": "return=representation",
    }
    method, schema = _METHODS[operation], parameters.get("schema", "public")
    if parameters.get_literal("useCustomSchema", False):
        headers["Accept-Profile" if method == "GET" else "Content-Profile"] = schema
    config: dict[str, Any] = {
        "method": method,
        "url": f"https://{_HOST}/rest/v1/{table}",
        "credential": declare_credential(context, "supabaseApi", type="value", hosts=[_HOST]),
        "headers": headers,
    }
    context.add_warning(f"Replace `{_HOST}` in its `url`.")
    if operation == "create":
        context.add_warning("Each item is inserted on its own. n8n inserts all or none.")
    else:
        config["query"] = _read_filters(parameters, operation)
    if operation in ("create", "update"):
        config["json"] = _read_record(parameters)
    elif operation == "getAll":
        config["pages"] = _read_paging(parameters, config["query"])
    return ConvertedNode("http", config)


def _read_record(parameters: Parameters) -> Any:
    modes = ("defineBelow", "autoMapInputData")
    if parameters.require("dataToSend", modes[0], *modes) == modes[0]:
        groups = parameters.get_groups("fieldsUi.fieldValues")
        return dict(read_pairs(groups, "fieldId", "fieldValue")) or "={{ ({}) }}"
    parameters.require("inputsToIgnore", "")
    return "={{ $json }}"


def _read_filters(parameters: Parameters, operation: str) -> dict[str, Any]:
    kinds = ("manual", "none") if operation == "getAll" else ("manual",)
    is_manual = parameters.require("filterType", "manual", *kinds) == "manual"
    groups = parameters.get_groups("filters.conditions") if is_manual else []
    matches_all = parameters.get_literal("matchType", "anyFilter") == "allFilters"
    if len(groups) > 1 and not (matches_all or operation == "get"):
        raise NotConvertible("it matches any of several filters")
    if not groups and operation != "getAll":
        raise NotConvertible("it has no filter")
    query: dict[str, Any] = {}
    for group in groups:
        name = str(group.get_literal("keyName", ""))
        if not re.fullmatch(r"\w+", name) or name in (*query, "limit", "offset", "order", "select"):
            raise NotConvertible(f"the filtered column `{name}` is not a plain, distinct name")
        operator = "eq" if operation == "get" else group.require("condition", "", *_OPERATORS)
        if is_expression(value := group.get("keyValue", "")):
            value = f"={{{{ String({convert_to_javascript(value)}) }}}}"
        query[name] = join_templates(f"{operator}.", value)
    return query


def _read_paging(parameters: Parameters, query: dict[str, Any]) -> dict[str, Any] | None:
    """Return the config value `pages`, and add the order and any limit to `query`."""
    if order := parameters.get("orderBy"):
        query["order"] = order
    limit = parameters.get_literal("limit", 50)
    if parameters.get_literal("returnAll", False):
        return {
            "query": {"offset": f"={{{{ $page * {_PAGE_SIZE} }}}}"},
            "while": f"={{{{ $response.body.length === {_PAGE_SIZE} }}}}",
        }
    if int(limit) > _PAGE_SIZE:
        raise NotConvertible(f"`limit` is above {_PAGE_SIZE}")
    query["limit"] = limit
    return None


MAPPING = NodeMapping(convert_supabase, 1)
