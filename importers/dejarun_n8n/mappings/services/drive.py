"""Google Drive, version 3: `drive.download`, `drive.upload`, and requests to its API."""

from __future__ import annotations

import re
from collections.abc import Callable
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
from dejarun_n8n.mappings.templates import (
    convert_to_javascript,
    join_templates,
    remove_empty,
)

_FILES_URL = "https://www.googleapis.com/drive/v3/files"
_FOLDER_TYPE = "application/vnd.google-apps.folder"
_ALL_DRIVES = {"supportsAllDrives": True}
_ID_IN_URL = r"/(?:d|folders)/([\w-]+)"
_EXPORT_KINDS = {
    "docsToFormat": "document",
    "slidesToFormat": "presentation",
    "sheetsToFormat": "spreadsheet",
    "drawingsToFormat": "drawing",
}


def convert_drive(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    resource = parameters.get_literal("resource", "file")
    default = {"folder": "create", "fileFolder": "search"}.get(resource, "upload")
    operation = parameters.get_literal("operation", default)
    if (resource, operation) not in _OPERATIONS:
        raise NotConvertible(f"the operation `{operation}` of `{resource}` has no equivalent")
    node = _OPERATIONS[resource, operation](parameters)
    if FILL_IN in str(node.config):
        context.add_warning(f"It names no file. Replace `{FILL_IN}`.")
    node.config["credential"] = declare_google_credential(context, "googleDriveOAuth2Api")
    return node


def _read_id(parameters: Parameters, path: str, default: str = FILL_IN) -> Any:
    mode, value = parameters.get_locator(path)
    if is_expression(value):
        if mode != "url":
            return value
        pattern = _ID_IN_URL.replace("/", "\\/")
        return f"={{{{ ({convert_to_javascript(value)}).match(/{pattern}/)[1] }}}}"
    text = str(value).removeprefix("=").strip()
    if match := re.search(_ID_IN_URL, text):
        return match[1]
    return (
        text if re.fullmatch(r"[\w-]+|My Drive", text, re.ASCII) else FILL_IN if text else default
    )


def _read_parent(parameters: Parameters) -> Any:
    drive, folder = (
        _read_id(parameters, "driveId", "My Drive"),
        _read_id(parameters, "folderId", "root"),
    )
    return drive if folder == "root" and drive != "My Drive" else folder


def _build_request(method: str, url: Any, body: Any, **query: Any) -> ConvertedNode:
    config = {"method": method, "url": url, "query": remove_empty(query) | _ALL_DRIVES}
    return ConvertedNode("http", config | {"json": body})


def _convert_download(parameters: Parameters) -> ConvertedNode:
    conversion = parameters.get_group("options.googleFileConversion.conversion")
    config = {
        "file": _read_id(parameters, "fileId"),
        "name": parameters.get("options.fileName"),
        "binary": parameters.get("options.binaryPropertyName") or "data",
        "export": remove_empty({kind: conversion.get(key) for key, kind in _EXPORT_KINDS.items()}),
    }
    return ConvertedNode("drive.download", config)


def _convert_upload(parameters: Parameters) -> ConvertedNode:
    parameters.require("options.simplifyOutput", False)
    config = {
        "parent": _read_parent(parameters),
        "name": parameters.get("name") or None,
        "binary": parameters.get("inputDataFieldName", "data"),
    }
    return ConvertedNode("drive.upload", config)


def _convert_folder_creation(parameters: Parameters) -> ConvertedNode:
    name = parameters.get("name") or "Untitled"
    body = {"name": name, "mimeType": _FOLDER_TYPE, "parents": [_read_parent(parameters)]}
    is_simple = parameters.get_literal("options.simplifyOutput", True)
    return _build_request("POST", _FILES_URL, body, fields=None if is_simple else "*")


def _convert_copy(parameters: Parameters) -> ConvertedNode:
    original_name = parameters.peek("fileId.cachedResultName")
    if not (name := parameters.get("name") or (original_name and f"Copy of {original_name}")):
        raise NotConvertible("it looks the file's name up in a separate request")
    parameters.ignore("driveId", "folderId")
    body = {
        "name": name,
        "parents": [] if parameters.get_literal("sameFolder", True) else [_read_parent(parameters)],
        "copyRequiresWriterPermission": parameters.get(
            "options.copyRequiresWriterPermission", False
        ),
    } | remove_empty({"description": parameters.get("options.description")})
    url = join_templates(f"{_FILES_URL}/", _read_id(parameters, "fileId"), "/copy")
    return _build_request("POST", url, body)


def _convert_sharing(parameters: Parameters) -> ConvertedNode:
    path = "folderNoRootId" if parameters.peek("resource") == "folder" else "fileId"
    url = join_templates(f"{_FILES_URL}/", _read_id(parameters, path), "/permissions")
    body = remove_empty(parameters.get("permissionsUi.permissionsValues", {}))
    return _build_request("POST", url, body, **parameters.get("options", {}))


def _convert_deletion(parameters: Parameters) -> ConvertedNode:
    file_id = _read_id(parameters, "fileId")
    url = join_templates(f"{_FILES_URL}/", file_id)
    is_permanent = parameters.get_literal("options.deletePermanently", False)
    node = (
        _build_request("DELETE", url, None)
        if is_permanent
        else _build_request("PATCH", url, {"trashed": True})
    )
    node.config["output"] = {"id": file_id, "success": True}
    return node


def _convert_search(parameters: Parameters) -> ConvertedNode:
    text, filters = parameters.get("queryString", ""), parameters.get_group("filter")
    if parameters.require("searchMethod", "name", "name", "query") == "name":
        text = join_templates("name contains '", _escape_quotes(text), "'")
    terms = [text] if text else []
    if (folder := _read_id(filters, "folderId", "root")) != "root":
        terms.append(join_templates("'", _escape_quotes(folder), "' in parents"))
    operators = {"all": None, "files": "!=", "folders": "="}
    if operator := filters.get_choice("whatToSearch", "all", operators):
        terms.append(f"mimeType {operator} '{_FOLDER_TYPE}'")
    if not filters.get_literal("includeTrashed", False) and filters.list_keys():
        terms.append("trashed = false")
    drive = _read_id(filters, "driveId", "")
    if drive not in ("", "My Drive"):
        raise NotConvertible("it searches one shared drive")
    fields = parameters.get_literal("options.fields") or ["id", "name"]
    is_own_drive = drive or (folder == "root" and filters.peek("folderId"))
    query = {
        "q": join_templates(*[part for term in terms for part in (" and ", term)][1:]),
        "fields": f"nextPageToken, files({'*' if '*' in fields else ', '.join(fields)})",
        **({} if is_own_drive else {"corpora": "allDrives", "includeItemsFromAllDrives": True}),
    }
    node, limit = _build_request("GET", _FILES_URL, None, **query), parameters.get("limit", 50)
    if parameters.get_literal("returnAll", False):
        node.config["pages"] = {
            "query": {"pageToken": "={{ $response.body.nextPageToken ?? null }}"}
        }
    else:
        node.config["query"]["pageSize"] = limit
    node.config["output"] = "={{ $response.body.files }}"
    return node


def _escape_quotes(value: Any) -> str:
    """Return the config value for `value` inside a string literal of Drive's query language."""
    if is_expression(value):
        return f"={{{{ String({convert_to_javascript(value)}).replace(/['\\\\]/g, '\\\\$&') }}}}"
    return re.sub(r"['\\]", r"\\\g<0>", str(value))


_OPERATIONS: dict[tuple[str, str], Callable[[Parameters], ConvertedNode]] = {
    ("file", "download"): _convert_download,
    ("file", "upload"): _convert_upload,
    ("file", "copy"): _convert_copy,
    ("file", "share"): _convert_sharing,
    ("file", "deleteFile"): _convert_deletion,
    ("folder", "create"): _convert_folder_creation,
    ("folder", "share"): _convert_sharing,
    ("fileFolder", "search"): _convert_search,
}

MAPPING = NodeMapping(convert_drive, 3, min_version=3)
