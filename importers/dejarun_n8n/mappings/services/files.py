"""The nodes that read and write files on disk, and convert between items and binary data."""

from __future__ import annotations

import codecs
import re
from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NodeMapping, NotConvertible
from dejarun_n8n.mappings.templates import EXPRESSION, format_field_access

_FILE_FIELDS = {
    "mimeType": "={{ $response.binary.mimeType }}",
    "fileType": "={{ $response.binary.mimeType.replace('application/', '').split('/')[0] }}",
    "fileName": "={{ $response.binary.fileName }}",
    "fileExtension": "={{ $response.binary.fileName.split('.').pop() }}",
}
_FILLED_CELLS = (
    "={{ $response.values.map(row => "
    "Object.fromEntries(Object.entries(row).filter(([, cell]) => cell !== ''))) }}"
)
_PRESENT_CELLS = (
    "={{ $response.values.map(row => "
    "Object.fromEntries(Object.entries(row).filter(([, cell]) => cell !== null))) }}"
)
_ALL_CELLS = (
    "={{ $response.values.map(row => "
    "Object.fromEntries(Object.entries(row).map(([name, cell]) => [name, cell ?? '']))) }}"
)


def convert_read_write_file(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    if parameters.require("operation", "read", "read", "write") == "write":
        return convert_write_file(context)
    path = parameters.get("fileSelector", "")
    if re.search(r"[*?{]", EXPRESSION.sub("", path)):
        raise NotConvertible("`fileSelector` is a pattern")
    parameters.require("options.dataPropertyName", "data")
    return ConvertedNode("file.read", {"path": path, "format": "binary", "output": _FILE_FIELDS})


def convert_write_file(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("options.append", False)
    config = {"path": parameters.get("fileName", ""), "format": "binary", "into": "fileName"}
    return ConvertedNode(
        "file.write", config | {"binary": parameters.get("dataPropertyName", "data")}
    )


def convert_read_binary_file(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    name = parameters.get("dataPropertyName", "data")
    config = {"path": parameters.get("filePath", ""), "format": "binary"}
    return ConvertedNode("file.read", config | {"into": None if name == "data" else name})


def convert_extract_from_file(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    formats = {
        "csv": "csv",
        "xlsx": "xlsx",
        "text": "text",
        "xml": "text",
        "fromJson": "json",
        "binaryToPropery": "base64",
    }
    format = parameters.get_choice("operation", "csv", formats)
    if format in ("csv", "xlsx"):
        return _convert_csv_reader(context) if format == "csv" else _convert_xlsx_reader(context)
    parameters.ignore("options.stripBOM")
    name = parameters.get_literal("destinationKey", "data")
    if "." in name or "[" in name:
        raise NotConvertible("`destinationKey` is a path")
    value = "JSON.parse($response.text || '{}')" if format == "json" else "$response.text"
    output: Any = {name: f"={{{{ {value} }}}}"}
    if parameters.require("options.keepSource", "", "", "json"):
        output = f"={{{{ ({{ ...$json, {name!r}: {value} }}) }}}}"
    config = {
        "binary": parameters.get("binaryPropertyName", "data"),
        "format": "base64" if format == "base64" else "text",
        "encoding": _read_encoding(context),
    }
    return ConvertedNode("file.read", config | {"output": output})


def _read_encoding(context: NodeContext) -> str | None:
    name = context.parameters.get_literal("options.encoding", "utf8")
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise NotConvertible(f"the encoding `{name}` is unknown") from None


def _convert_csv_reader(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("options.headerRow", True)
    parameters.ignore("options.enableBOM", "options.rawData", "options.readAsString")
    config = {
        "binary": parameters.get("binaryPropertyName", "data"),
        "format": "csv",
        "encoding": _read_encoding(context),
        "delimiter": parameters.get("options.delimiter", ","),
        "header_line": 1,
        "footer_rows": 0,
        "guard_formulas": False,
        "output": None if parameters.get_literal("options.includeEmptyCells") else _FILLED_CELLS,
    }
    return ConvertedNode("file.read", config)


def _convert_xlsx_reader(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("options.headerRow", True)
    parameters.ignore("options.rawData", "options.readAsString")  # they affect only text formats
    keeps_empty = parameters.get_literal("options.includeEmptyCells")
    config = {
        "binary": parameters.get("binaryPropertyName", "data"),
        "format": "xlsx",
        "sheet": parameters.get("options.sheetName") or None,
        "compat": "n8n",
        "output": _ALL_CELLS if keeps_empty else _PRESENT_CELLS,
    }
    return ConvertedNode("file.read", config)


def convert_to_file(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    formats = {
        "csv": "csv",
        "xlsx": "xlsx",
        "toJson": "json",
        "toText": "text",
        "toBinary": "base64",
    }
    format = parameters.get_choice("operation", "csv", formats)
    if format in ("csv", "xlsx"):
        return _convert_table_writer(context, format, "File")
    parameters.require("options.encoding", "utf8")
    parameters.require("options.addBOM", False)
    if format == "base64" and not parameters.get_literal("options.dataIsBase64", True):
        format = "text"
    config: dict[str, Any] = {"format": format}
    if format == "json":
        config["content"] = parameters.get_choice(
            "mode", "once", {"once": None, "each": "={{ $json }}"}
        )
        config["indent"] = parameters.get_literal("options.format", False)
    else:
        path = parameters.get_literal("sourceProperty", "")
        config |= {
            "content": format_field_access(path),
            "mime_type": parameters.get("options.mimeType"),
        }
    config["name"] = parameters.get("options.fileName")
    return ConvertedNode(
        "file.create", config | {"binary": parameters.get("binaryPropertyName", "data")}
    )


def _convert_table_writer(context: NodeContext, format: str, default_stem: str) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("options.headerRow", True)
    parameters.ignore("options.compression")
    sheet = parameters.get("options.sheetName") or "Sheet"
    config = {
        "format": format,
        "name": parameters.get("options.fileName", f"{default_stem}.{format}"),
        "binary": parameters.get("binaryPropertyName", "data"),
        "delimiter": parameters.get("options.delimiter") or None,
        "guard_formulas": False if format == "csv" else None,
        "sheet": sheet if format == "xlsx" else None,
    }
    return ConvertedNode("file.create", config)


def convert_spreadsheet_file(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    if parameters.require("operation", "fromFile", "fromFile", "toFile") == "toFile":
        format = parameters.require("fileFormat", "xls", "csv", "xlsx")
        return _convert_table_writer(context, format, "spreadsheet")
    readers = {"csv": _convert_csv_reader, "xlsx": _convert_xlsx_reader}
    return parameters.get_choice("fileFormat", "autodetect", readers)(context)


READ_WRITE_FILE = NodeMapping(convert_read_write_file, 1.1)
WRITE_BINARY_FILE = NodeMapping(convert_write_file, 1)
READ_BINARY_FILE = NodeMapping(convert_read_binary_file, 1)
EXTRACT_FROM_FILE = NodeMapping(convert_extract_from_file, 1.1)
CONVERT_TO_FILE = NodeMapping(convert_to_file, 1.1)
SPREADSHEET_FILE = NodeMapping(convert_spreadsheet_file, 2)
