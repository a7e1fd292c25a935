"""Code, Function, Function Item and AI Transform."""

from __future__ import annotations

import re

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
)

_EXTERNAL_ACCESS = re.compile(
    r"\bhelpers\.(?:httpRequest|request)\w*"
    r"|\bthis\.getCredentials\b"
    r"""|(?<![\w$.])require\(\s*["'](?!(?:node:)?crypto["'])[\w@:/.-]+["']\s*\)"""
)
_LINE_COMMENT = re.compile(r"^[ \t]*//.*", re.MULTILINE)


def convert_code(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("language", "javaScript")
    parameters.ignore("pythonCode", "instructions", "codeGeneratedForPrompt")
    modes = {"runOnceForAllItems": "all", "runOnceForEachItem": "each"}
    mode = parameters.get_choice("mode", "runOnceForAllItems", modes)
    return ConvertedNode("code", {"mode": mode, "source": _read_source(context, "jsCode")})


def convert_function(context: NodeContext) -> ConvertedNode:
    return ConvertedNode("code", {"source": _read_source(context, "functionCode")})


def convert_function_item(context: NodeContext) -> ConvertedNode:
    """In Function Item, `item` is the item's fields, and the code returns the new fields."""
    body = _read_source(context, "functionCode")
    if re.search(r"\b[gs]etBinaryData", body):
        raise NotConvertible("its code accesses binary data through Function Item's functions")
    source = (
        f"const transform = async (item) => {{\n{body}\n}};\n"
        "return { ...$input.item, json: await transform($json) };\n"
    )
    return ConvertedNode("code", {"mode": "each", "source": source})


def _read_source(context: NodeContext, path: str) -> str:
    source: str = context.parameters.get(path, "")
    if not source.strip() or source.startswith("="):
        raise NotConvertible(f"`{path}` is empty or an expression")
    if match := _EXTERNAL_ACCESS.search(_LINE_COMMENT.sub("", source)):
        raise NotConvertible(f"its code uses `{match[0]}`, which the sandbox does not have")
    return source


MAPPINGS: MappingTable = {
    "code": NodeMapping(convert_code, max_version=2),
    "aiTransform": NodeMapping(convert_code, max_version=1),
    "function": NodeMapping(convert_function, max_version=1),
    "functionItem": NodeMapping(convert_function_item, max_version=1),
}
