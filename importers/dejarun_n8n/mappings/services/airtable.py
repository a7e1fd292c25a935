"""Airtable's operations on records, from version 2, as `http` requests to its API."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
    is_expression,
)
from dejarun_n8n.mappings.services.credentials import FILL_IN, declare_http_credential
from dejarun_n8n.mappings.templates import (
    convert_to_javascript,
    join_templates,
    remove_empty,
)

_RECORDS = "={{ $response.body.records }}"
_FLATTEN = ".map(({ fields, ...record }) => ({ ...record, ...fields }))"


def convert_airtable(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "record")
    operations = ("get", "search", "create", "update", "upsert", "deleteRecord")
    operation = parameters.require("operation", "get", *operations)
    n8n_type = parameters.require(
        "authentication", "airtableTokenApi", "airtableTokenApi", "airtableOAuth2Api"
    )
    url = join_templates(
        "https://api.airtable.com/v0/", _read_id(context, "base"), "/", _read_id(context, "table")
    )
    is_flat, keys = context.version < 2.2, {}
    config: dict[str, Any] = {"url": url}
    if operation == "search":
        config |= _read_search(parameters)
        config["output"] = f"={{{{ $response.body.records{_FLATTEN} }}}}" if is_flat else _RECORDS
        keys = {"execute_once": True} if context.version < 2.1 else {}
    elif operation == "get":
        config["url"] = join_templates(url, "/", parameters.get("id", ""))
        config["output"] = f"={{{{ [$response.body]{_FLATTEN} }}}}" if is_flat else None
    elif operation == "deleteRecord":
        config = {"method": "DELETE", "url": join_templates(url, "/", parameters.get("id", ""))}
    else:
        config |= _read_write(parameters, operation)
    config["credential"] = declare_http_credential(context, n8n_type, ["api.airtable.com"])
    return ConvertedNode("http", config, keys=keys)


def _read_id(context: NodeContext, path: str) -> Any:
    mode, value = context.parameters.get_locator(path)
    if mode == "url":
        raise NotConvertible(f"`{path}` is a URL")
    if value in ("", "="):
        context.add_warning(f"It names no {path}. Replace `{FILL_IN}` in `url`.")
        return FILL_IN
    return value


def _read_search(parameters: Parameters) -> dict[str, Any]:
    fields = parameters.get_literal("options.fields", [])
    query = {
        "filterByFormula": parameters.get("filterByFormula"),
        "fields[]": [name.strip() for name in fields.split(",")]
        if isinstance(fields, str)
        else fields,
        "view": parameters.get_locator("options.view")[1],
    }
    for index, rule in enumerate(parameters.get_groups("sort.property")):
        query[f"sort[{index}][field]"] = rule.get("field", "")
        query[f"sort[{index}][direction]"] = rule.get("direction", "asc")
    limit = parameters.get("limit", 100)
    if not parameters.get_literal("returnAll", True):
        return {"query": remove_empty(query) | {"maxRecords": limit}}
    pages = {"query": {"offset": "={{ $response.body.offset ?? null }}"}}
    return {"query": remove_empty(query), "pages": pages}


def _read_write(parameters: Parameters, operation: str) -> dict[str, Any]:
    parameters.ignore("columns.attemptToConvertTypes", "columns.convertFieldsToString")
    parameters.require("options.updateAllMatches", False)
    typecast = parameters.get_literal("options.typecast", False)
    columns = parameters.get_literal("columns.matchingColumns", [])
    fields: Any = _read_fields(parameters, typecast)
    if (
        parameters.require("columns.mappingMode", "defineBelow", "defineBelow", "autoMapInputData")
        != "defineBelow"
    ):
        if "id" in columns and operation != "create":
            raise NotConvertible("it takes the record's id from the item's fields")
        fields = "={{ $json }}"
    elif not fields:
        raise NotConvertible("it has no values to write")
    if operation == "create":
        return {"method": "POST", "json": {"typecast": typecast, "fields": fields}}
    if not columns or ("id" in columns) != (operation == "update"):
        raise NotConvertible(f"its `{operation}` looks the record up in a separate request")
    body: dict[str, Any] = {"typecast": typecast}
    if operation == "update":
        body["records"] = [{"id": fields.pop("id", ""), "fields": fields}]
    else:
        body |= {"performUpsert": {"fieldsToMergeOn": columns}, "records": [{"fields": fields}]}
    return {"method": "PATCH", "json": body, "output": _RECORDS}


def _read_fields(parameters: Parameters, typecast: bool) -> dict[str, Any]:
    """Return the mapped values. n8n converts text for a column of numbers or of lists."""
    fields = dict(parameters.get("columns.value") or {})
    for column in parameters.get("columns.schema") or []:
        name, column_type = column.get("id"), column.get("type")
        if not isinstance(value := fields.get(name), str):
            continue
        if column_type == "array" and value.lstrip("= ").startswith("["):
            function = "JSON.parse"
        elif column_type == "number" and not typecast:
            function = "Number"
        else:
            continue
        code = (
            convert_to_javascript(value) if is_expression(value) else repr(value.removeprefix("="))
        )
        fields[name] = f"={{{{ {function}({code}) }}}}"
    return fields


MAPPING = NodeMapping(convert_airtable, 2.2, min_version=2)
