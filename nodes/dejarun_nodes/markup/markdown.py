from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dejarun.nodes import Config, Item, ItemNode, KeyPath, NodeError, RawConfig, StepContext
from dejarun_nodes.values.paths import resolve_path, set_path_value


class MarkdownConfig(Config):
    to_html: str | None = None
    """Markdown to render as HTML. HTML inside it is passed through, so it must be trusted."""
    from_html: str | None = None
    """HTML to convert to Markdown."""
    into: str = "data"
    """The field for the result. `a.b` reaches into an object."""
    options: dict[str, Any] = {}
    """Options of the library: showdown 2.1 for `to_html`, such as `tables: true`, and
    node-html-markdown 1.2 for `from_html`."""


class Markdown(ItemNode[MarkdownConfig]):
    """Converts Markdown to HTML, or HTML to Markdown, and adds the result to the item."""

    config = MarkdownConfig
    example = "from_html: ={{ $json.text }}\ninto: article"

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if ("to_html" in config) == ("from_html" in config):
            yield (), "A `markdown` takes either `to_html` or `from_html`."

    async def execute(self, config: MarkdownConfig, item: Item, step: StepContext) -> Item:
        key = "to_html" if "to_html" in config.model_fields_set else "from_html"
        function = "renderMarkdown" if key == "to_html" else "convertHtmlToMarkdown"
        try:
            text = await step.call_sandbox_function(function, getattr(config, key), config.options)
        except ValueError as error:
            message = f"`{key}` cannot be converted: {error}."
            summary = "the text cannot be converted"
            raise NodeError(
                message, kind="bad-value", summary=summary, field=(key,), retryable=False
            ) from None
        json = set_path_value(item.json, resolve_path(item.json, config.into), text)
        return Item(json, None if step.definition.is_n8n else item.binary)
