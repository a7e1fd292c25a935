"""Block Kit's documented rules. Unknown block and element types are rejected."""

import json

# Not documented, but reported to Slack's SDK maintainers: about 13,200 characters of blocks.
MAX_BLOCKS_JSON = 13_000
MAX_VIEW_BYTES = 250_000


class Rejected(Exception):
    """The request breaks a rule of Slack's. `code` is the error that Slack answers with."""

    def __init__(self, code, reason=""):
        super().__init__(f"{code}: {reason}" if reason else code)
        self.code = code


def require_rule(condition, reason, code="invalid_blocks"):
    if not condition:
        raise Rejected(code, reason)


def check_string(value, limit, what, least=1):
    require_rule(isinstance(value, str), f"{what} must be a string")
    length = len(value.encode("utf-16-le", "surrogatepass")) // 2
    require_rule(
        least <= length <= limit, f"{what} has {length} characters, not {least} to {limit}"
    )


def check_text_object(value, limit, what, types=("plain_text",)):
    require_rule(isinstance(value, dict) and value.get("type") in types, f"{what} must be {types}")
    check_string(value.get("text"), limit, what)


def check_list(values, limit, what):
    require_rule(isinstance(values, list) and 1 <= len(values) <= limit, f"1 to {limit} {what}")
    return values


def check_unique(values, what):
    values = [value for value in values if value is not None]
    require_rule(len(values) == len(set(values)), f"repeated {what}")


def check_element(element):
    check_string(element.get("action_id", "auto"), 255, "action_id")
    if "placeholder" in element:
        check_text_object(element["placeholder"], 150, "placeholder")
    if confirm := element.get("confirm"):
        check_text_object(confirm.get("title"), 100, "confirm title")
        check_text_object(confirm.get("text"), 300, "confirm text", ("plain_text", "mrkdwn"))
        check_text_object(confirm.get("confirm"), 30, "confirm button")
        check_text_object(confirm.get("deny"), 30, "deny button")
    match element.get("type"):
        case "button":
            check_text_object(element.get("text"), 75, "button label")
            check_string(element.get("value", "none"), 2000, "button value")
            require_rule(element.get("style", "primary") in ("primary", "danger"), "button style")
        case "static_select" | "overflow" | "radio_buttons" | "checkboxes" as kind:
            limit = {"static_select": 100, "overflow": 5}.get(kind, 10)
            for option in check_list(element.get("options"), limit, "options"):
                check_text_object(option.get("text"), 75, "option label")
                check_string(option.get("value"), 75, "option value")
            check_unique((option["value"] for option in element["options"]), "option value")
        case "plain_text_input":
            require_rule(1 <= element.get("max_length", 3000) <= 3000, "max_length")
            check_string(element.get("initial_value", ""), 3000, "initial_value", least=0)
        case other:
            raise Rejected("invalid_blocks", f"unknown element {other}")


def check_rich_text(block):
    for part in check_list(block.get("elements"), 10_000, "rich text parts"):
        require_rule(
            part.get("type") in ("rich_text_section", "rich_text_preformatted"), "rich text"
        )
        for element in check_list(part.get("elements"), 10_000, "rich text elements"):
            key = {"text": "text", "user": "user_id", "link": "url", "broadcast": "range"}
            key["usergroup"] = "usergroup_id"
            require_rule(element.get("type") in key, f"unknown rich text element {element}")
            check_string(element.get(key[element["type"]]), 40_000, "rich text")
            styles = set(element.get("style", {}))
            require_rule(styles <= {"bold", "italic", "strike", "code"}, f"unknown style {styles}")


def check_block(block):
    either = ("plain_text", "mrkdwn")
    check_string(block.get("block_id", "auto"), 255, "block_id")
    match block.get("type"):
        case "section":
            require_rule("text" in block or "fields" in block, "an empty section")
            if "text" in block:
                check_text_object(block["text"], 3000, "section text", either)
            for field in check_list(block["fields"], 10, "fields") if "fields" in block else ():
                check_text_object(field, 2000, "field", either)
            if "accessory" in block:
                check_element(block["accessory"])
        case "header":
            check_text_object(block.get("text"), 150, "header")
        case "context":
            for element in check_list(block.get("elements"), 10, "context elements"):
                check_text_object(element, 3000, "context", either)
        case "markdown":
            check_string(block.get("text"), 12_000, "markdown")
        case "actions":
            for element in check_list(block.get("elements"), 25, "actions"):
                check_element(element)
            check_unique((element.get("action_id") for element in block["elements"]), "action_id")
        case "input":
            check_text_object(block.get("label"), 2000, "label")
            if "hint" in block:
                check_text_object(block["hint"], 2000, "hint")
            check_element(block["element"])
        case "rich_text":
            check_rich_text(block)
        case "divider":
            pass
        case other:
            raise Rejected("invalid_blocks", f"unknown block {other}")


def check_blocks(blocks, limit):
    require_rule(isinstance(blocks, list) and len(blocks) <= limit, f"at most {limit} blocks")
    for block in blocks:
        check_block(block)
    check_unique((block.get("block_id") for block in blocks), "block_id")


def check_message(body):
    blocks = body.get("blocks") or []
    require_rule(body.get("text") or blocks, "neither text nor blocks", "no_text")
    require_rule(len(body.get("text", "")) <= 40_000, "text is cut at 40,000", "msg_too_long")
    check_blocks(blocks, 50)
    size = len(json.dumps(blocks, ensure_ascii=False))
    require_rule(size <= MAX_BLOCKS_JSON, f"{size} characters of blocks", "msg_blocks_too_long")


def check_home_view(view):
    require_rule(view.get("type") == "home", "not a Home tab")
    check_blocks(view.get("blocks"), 100)
    require_rule(len(json.dumps(view)) <= MAX_VIEW_BYTES, "over 250 kB", "view_too_large")


def check_view(view):
    require_rule(view.get("type") == "modal", "not a modal")
    check_text_object(view.get("title"), 24, "title")
    for name in ("submit", "close"):
        if name in view:
            check_text_object(view[name], 24, name)
    check_string(view.get("private_metadata", ""), 3000, "private_metadata", least=0)
    check_string(view.get("callback_id", ""), 255, "callback_id", least=0)
    check_blocks(view.get("blocks"), 100)
    has_input = any(block["type"] == "input" for block in view["blocks"])
    require_rule("submit" in view or not has_input, "a modal with an input needs a submit button")
    require_rule(len(json.dumps(view)) <= MAX_VIEW_BYTES, "over 250 kB", "view_too_large")
