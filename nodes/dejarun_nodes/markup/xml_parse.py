from __future__ import annotations

from dejarun.formats import FormatError, ReadContext, ReadOptions
from dejarun.nodes import Config, Item, ItemNode, NodeError, StepContext
from dejarun_nodes.markup.xml_tree import TreeOptions, convert_element, parse_xml

_UTF_8 = ReadOptions(encoding="utf-8")


class XmlParseConfig(Config):
    xml: str
    """The XML text."""
    merge_attributes: bool = True
    """Give attributes as fields beside the children. False puts them in the field `$`."""
    always_lists: bool = False
    """Give every child as a list, even where there is only one."""
    trim: bool = False
    """Remove the whitespace around text."""


class XmlParse(ItemNode[XmlParseConfig]):
    """Parses XML text, and gives `{ROOT: value}`. It loads no external entity.

    An element with only text is a string, and any other an object with its text in `_`. That is
    the convention of xml2js and n8n; [`file.read` and `http`](files.md#xml) have their own.
    """

    config = XmlParseConfig
    example = "xml: ={{ $json.text }}"

    def execute(self, config: XmlParseConfig, item: Item, step: StepContext) -> Item:
        context = ReadContext("`xml`", _UTF_8, step.services.limits, step.warn)
        try:
            root = parse_xml(config.xml.encode(), context)
        except FormatError as error:
            raise NodeError(error.message, kind="format", field=("xml",), retryable=False) from None
        options = TreeOptions(config.merge_attributes, config.always_lists, config.trim)
        return Item({root.name: convert_element(root, options)})
