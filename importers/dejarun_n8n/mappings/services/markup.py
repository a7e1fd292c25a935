"""HTML, Markdown, XML and RSS."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
)
from dejarun_n8n.mappings.templates import format_field_access, read_names, remove_empty

_NONSTANDARD_SELECTOR = re.compile(
    r":(?:i?contains|eq|gt|lt|nth|first|last|even|odd|parent|header|button|input|text|selected"
    r"|checkbox|radio|file|password|submit|reset|image)(?![\w-])|!=|^\s*[>+~]"
)
"""The jQuery extensions that n8n accepts."""


def convert_html(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    operations = ("generateHtmlTemplate", "extractHtmlContent")
    if parameters.require("operation", operations[0], *operations) == "extractHtmlContent":
        return convert_extraction(context)
    if (html := parameters.get("html")) is None:
        raise NotConvertible("it has n8n's sample page")
    # This parameter's expressions are evaluated even without a leading `=`.
    template = f"={html}" if "{{" in html and not html.startswith("=") else html
    return ConvertedNode(
        "set", {"fields": {"html": template}, "keep": False, "print_missing": "{{" in html}
    )


def convert_extraction(context: NodeContext) -> ConvertedNode:
    """Convert HTML Extract, or the same operation of HTML."""
    parameters, is_legacy = context.parameters, context.node.type.endswith("htmlExtract")
    fields = {
        str(group.get_literal("key", "")): _read_extraction(group, context.version, is_legacy)
        for group in parameters.get_groups("extractionValues.values")
    }
    if not fields:
        raise NotConvertible("it has no values to extract")
    name = parameters.get_literal("dataPropertyName", "data")
    config: dict[str, Any] = {"binary": name}
    if parameters.require("sourceData", "json", "json", "binary") == "json":
        config = {"html": format_field_access(name, is_dotted=is_legacy or context.version > 1)}
    if parameters.get_literal("options.trimValues", is_legacy):
        config["whitespace"] = "trim"
    if parameters.get_literal("options.cleanUpText", False):
        config["whitespace"] = "collapse"
    return ConvertedNode("html.extract", config | {"fields": fields, "compat": "n8n"})


def _read_extraction(group: Parameters, version: float, is_legacy: bool) -> dict[str, Any]:
    selector, skipped = group.get("cssSelector", ""), read_names(group, "skipSelectors")
    if not selector.strip("= ") or _NONSTANDARD_SELECTOR.search(selector):
        raise NotConvertible("a `cssSelector` is empty, or is not standard CSS")
    kind = group.require("returnValue", "text", "text", "html", "attribute")
    rule: dict[str, Any] = {"selector": selector}
    if (attribute := group.get("attribute", "")) == "" and kind == "attribute":
        raise NotConvertible("an `attribute` is empty")
    if kind != "text":
        rule[kind] = attribute if kind == "attribute" else True
    elif is_legacy:
        rule["optional"] = True
    elif version > 1.1:
        rule |= remove_empty({"formatted": True, "skip": skipped})
    return rule | ({"all": True} if group.get_literal("returnArray", False) else {})


def convert_markdown(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("html", "markdown")
    modes = {"htmlToMarkdown": ("from_html", "html"), "markdownToHtml": ("to_html", "markdown")}
    key, path = parameters.get_choice("mode", "htmlToMarkdown", modes)
    group = parameters.get_group("options")
    names = [name for name in group.list_keys() if not isinstance(group.peek(name), dict | list)]
    options = {name: group.get(name) for name in names}
    if key == "from_html":
        options |= {name: read_names(group, name) for name in ("ignore", "blockElements")}
        options = {name: value for name, value in options.items() if value}
    config = {key: parameters.get(path, ""), "into": parameters.get("destinationKey", "data")}
    return ConvertedNode("markdown", config | {"options": options})


def convert_xml(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("mode", "xmlToJson")
    field = parameters.get_literal("dataPropertyName", "data")
    config = {
        "xml": format_field_access(field, is_dotted=False),
        "merge_attributes": parameters.get_literal("options.mergeAttrs", True),
        "always_lists": parameters.get_literal("options.explicitArray", False),
        "trim": parameters.get_literal("options.trim", False),
    }
    return ConvertedNode("xml.parse", config)


def convert_rss(context: NodeContext) -> ConvertedNode:
    context.parameters.require("options.ignoreSSL", False)
    config = {"url": context.parameters.get("url", ""), "response": "feed", "compat": "n8n"}
    return ConvertedNode(
        "http", config, keys={"execute_once": True} if context.version < 1.1 else {}
    )


HTML = NodeMapping(convert_html, 1.2)
HTML_EXTRACT = NodeMapping(convert_extraction, 1)
MARKDOWN = NodeMapping(convert_markdown, 1)
XML = NodeMapping(
    convert_xml,
    1,
    defaults={
        "options.attrkey": "$",
        "options.charkey": "_",
        "options.explicitRoot": True,
        "options.ignoreAttrs": False,
        "options.normalize": False,
        "options.normalizeTags": False,
    },
)
RSS = NodeMapping(convert_rss, 1.2)
