"""Google Sheets, from version 3, as the `sheets.*` nodes with `compat: n8n`."""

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
from dejarun_n8n.mappings.services.credentials import FILL_IN, declare_google_credential
from dejarun_n8n.mappings.templates import join_templates, read_pairs

_TYPES = {
    "read": "sheets.read",
    "append": "sheets.append",
    "update": "sheets.update",
    "appendOrUpdate": "sheets.upsert",
}
_NEW_COLUMNS = {"insertInNewColumn": "add", "ignoreIt": "ignore", "error": "error"}
_URL_PREFIX = "https://docs.google.com/spreadsheets/d/"
_SPREADSHEET = re.compile(
    r"https://(?:docs|drive)\.google\.com/.*?/d/([\w-]+).*|([\w-]+)", re.ASCII
)


def convert_sheets(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "sheet")
    node_type = parameters.get_choice("operation", "read", _TYPES)
    config = {"credential": declare_google_credential(context, "googleSheetsOAuth2Api")}
    config |= _read_location(context)
    is_read = node_type == "sheets.read"
    config |= _read_lookup(context) if is_read else _read_write_options(context, node_type)
    keys = (
        {"execute_once": True} if is_read and context.version <= 4.1 and not config["where"] else {}
    )
    return ConvertedNode(node_type, config | {"compat": "n8n"}, keys=keys)


def _read_location(context: NodeContext) -> dict[str, Any]:
    parameters = context.parameters
    _, document = parameters.get_locator("documentId")
    mode, sheet = parameters.get_locator("sheetName", "name")
    if not is_expression(document):
        match = _SPREADSHEET.fullmatch(str(document).removeprefix("=").strip())
        if not match:
            context.add_warning("It names no spreadsheet. Fill in `spreadsheet`.")
        document = (match[1] or match[2]) if match else FILL_IN
    if mode == "name" or sheet == "":
        return {
            "spreadsheet": document,
            "sheet": str(sheet) if isinstance(sheet, int) else sheet or None,
        }
    if match := re.fullmatch(r"=?(?:(?:.*[#?&])?gid=)?(\d+)(?:\D.*)?", str(sheet)):
        sheet = match[1]
    elif not is_expression(sheet) or mode == "url":
        if mode == "url" and is_expression(sheet):
            raise NotConvertible("`sheetName` is a computed URL")
        context.add_warning(f"The sheet's id {sheet!r} is not a number, so it is used as its name.")
        return {"spreadsheet": document, "sheet": sheet}
    if is_expression(document) and parameters.peek("documentId.mode") == "url":
        return {"spreadsheet": join_templates(document, "#gid=", sheet)}
    return {"spreadsheet": join_templates(_URL_PREFIX, document, "/edit#gid=", sheet)}


def _read_lookup(context: NodeContext) -> dict[str, Any]:
    parameters, version = context.parameters, context.version
    pairs = read_pairs(parameters.get_groups("filtersUI.values"), "lookupColumn", "lookupValue")
    if len(where := dict(pairs)) < len(pairs):
        raise NotConvertible("two filters have one column")
    modes = {"AND": "all", "OR": "any"}
    match = parameters.get_choice("combineFilters", "AND" if version >= 4.3 else "OR", modes)
    is_first = parameters.get_literal("options.returnFirstMatch", False)
    all_matches = parameters.get_literal("options.returnAllMatches")
    if version < 4.5:
        is_first = all_matches != "returnAllMatches"
    if len(where) > 1 and is_first and match == "any" and version < 4.6:
        raise NotConvertible("it takes the first match of each filter")
    location = parameters.get_group("options.dataLocationOnSheet.values")
    header_row = 1
    if (
        location.require(
            "rangeDefinition", "detectAutomatically", "detectAutomatically", "specifyRange"
        )
        == "specifyRange"
    ):
        header_row = _read_header_row(location)
    location.require("readRowsUntil", "lastRowInSheet")
    formatting = parameters.get_group("options.outputFormatting.values")
    formatting.require("date", "FORMATTED_STRING")
    renderings = {"UNFORMATTED_VALUE": False, "FORMATTED_VALUE": True}
    return {
        "header_row": header_row,
        "where": where,
        "match": match if len(where) > 1 else None,
        "first": bool(where and is_first),
        "formatted": formatting.get_choice("general", "UNFORMATTED_VALUE", renderings),
    }


def _read_header_row(location: Parameters) -> int:
    header_row = location.get_literal("headerRow", 1)
    if not isinstance(header_row, int):
        raise NotConvertible("`headerRow` is not a number")
    location.require("firstDataRow", header_row + 1)
    return header_row


def _read_write_options(context: NodeContext, node_type: str) -> dict[str, Any]:
    parameters = context.parameters
    if context.version < 4:
        raise NotConvertible("version 3 of Google Sheets maps columns in another way")
    parameters.ignore("columns.schema", "columns.matchingColumns", "options.useAppend")
    # These only validate the columns' types, which for a sheet are all text.
    parameters.ignore("columns.attemptToConvertTypes", "columns.convertFieldsToString")
    modes = {"defineBelow": False, "autoMapInputData": True}
    is_automatic = parameters.get_choice("columns.mappingMode", "defineBelow", modes)
    values = parameters.get("columns.value")
    new_columns = parameters.get_choice(
        "options.handlingExtraData", "insertInNewColumn", _NEW_COLUMNS
    )
    config: dict[str, Any] = {
        "header_row": _read_header_row(parameters.get_group("options.locationDefine.values"))
    }
    if node_type != "sheets.append":
        columns = parameters.peek("columns.matchingColumns")
        if not columns or not isinstance(columns, list):
            context.add_warning("It has no column to match on, and fails in n8n. Fill in `key`.")
            columns = [FILL_IN]
        config["key"] = columns[0]  # n8n ignores the others
    if not is_automatic and not (values and isinstance(values, dict)):
        context.add_warning("It has no values to write, and fails in n8n. Fill in `values`.")
        values = {FILL_IN: ""}
    default_format = "USER_ENTERED" if context.version >= 4.1 else "RAW"
    formats = {"USER_ENTERED": True, "RAW": False}
    # From 4.4, n8n fails an append or upsert if a mapped column is missing.
    is_checked = context.version >= 4.4 and node_type != "sheets.update"
    is_checked = is_checked or values == {FILL_IN: ""}
    return config | {
        "values": None if is_automatic else values,
        "new_columns": new_columns if is_automatic else "error" if is_checked else "ignore",
        "parse_text": parameters.get_choice("options.cellFormat", default_format, formats),
    }


MAPPING = NodeMapping(convert_sheets, 4.7, min_version=3)
