"""Messages and modals, as Slack displays them."""

import html
import json
import re
from dataclasses import dataclass, field


def iter_objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from iter_objects(inner)


@dataclass(eq=False)
class PostedMessage:
    channel: str
    ts: str
    body: dict
    only_for: str | None = None
    thread: str | None = None
    earlier: list = field(default_factory=list)

    def replace(self, body):
        self.earlier.append(self.body)
        self.body = body

    @property
    def blocks(self):
        return self.body.get("blocks") or []

    @property
    def text(self):
        """The visible text, without button labels."""
        if not self.blocks:
            return html.unescape(self.body.get("text", ""))
        return "\n".join(self._extract_text(b) for b in self.blocks if b["type"] != "actions")

    @property
    def code_blocks(self):
        return [
            self._extract_text(p)
            for p in iter_objects(self.blocks)
            if p.get("type") == "rich_text_preformatted"
        ]

    @property
    def everything(self):
        """All that Slack was ever sent for this message, visible or not."""
        return json.dumps([*self.earlier, self.body], ensure_ascii=False)

    @property
    def controls(self):
        """(block, element) by the label of each button and the placeholder of each menu."""
        return {
            (element.get("text") or element["placeholder"])["text"]: (block, element)
            for block in self.blocks
            if block["type"] == "actions"
            for element in block["elements"]
        }

    def options(self, menu):
        return [option["text"]["text"] for option in self.controls[menu][1]["options"]]

    @property
    def fields(self):
        inputs = (block for block in self.blocks if block["type"] == "input")
        return {block["block_id"]: block["element"].get("initial_value", "") for block in inputs}

    @property
    def live_markup(self):
        """What Slack would act on: broadcasts, links, and any markup in text that it parses."""
        parsed = [self.body.get("text", "")]
        parsed += [
            p["text"] for p in iter_objects(self.blocks) if p.get("type") in ("mrkdwn", "markdown")
        ]
        found = [markup for text in parsed for markup in re.findall(r"<[^<>]*>", text)]
        return found + [
            p for p in iter_objects(self.blocks) if "url" in p or p.get("type") == "broadcast"
        ]

    @staticmethod
    def _extract_text(block):
        return "".join(
            f"@{part['user_id']}" if part.get("type") == "user" else part["text"]
            for part in iter_objects(block)
            if part.get("type") == "user" or isinstance(part.get("text"), str)
        )
