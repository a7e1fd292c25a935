from __future__ import annotations

import math
import re
from datetime import UTC, datetime
from functools import partial
from html import escape
from typing import Annotated, Literal

from pydantic import Field

from dejarun.nodes import Config, FieldOption, Item, Json, TriggerNode
from dejarun.nodes.event_sources import WebhookPages, WebhookSource
from dejarun_nodes.triggers.webhook import WebhookPath

_STYLE = (
    "body{font:16px system-ui;max-width:32em;margin:2em auto;padding:0 1em}p{white-space:pre-line}"
    "label,button{display:block;margin-top:1em}label>*{display:block;width:100%;font:inherit}"
)


class FormField(Config):
    label: str | None = None
    """The text above the control. Default: the field's name."""
    type: Literal["text", "textarea", "email", "password", "number", "date", "select", "file"] = (
        "text"
    )
    """The kind of control."""
    required: bool = False
    """Refuse a submission without a value."""
    placeholder: str = ""
    """The text in an empty control."""
    options: list[str] = []
    """For `select`: the values to choose from."""
    multiple: bool = False
    """For `select` and `file`: give a list."""
    accept: str = ""
    """For `file`: the extensions that the browser offers, such as `.pdf, .png`."""


class FormConfig(Config):
    path: WebhookPath
    """What follows `/webhook/` in the form's URL."""
    title: Annotated[str, FieldOption.STATIC] = ""
    """The page's heading."""
    description: Annotated[str, FieldOption.STATIC] = ""
    """Plain text under the heading."""
    fields: Annotated[dict[str, FormField], FieldOption.STATIC] = Field(default={})
    """For each field of the item: `label`, `type`, `required`, `placeholder`, `options`,
    `multiple` and `accept`."""
    button: Annotated[str, FieldOption.STATIC] = "Submit"
    """The text of the button."""
    confirmation: Annotated[str, FieldOption.STATIC] = "Your answers were received."
    """The text shown after a submission, unless the workflow has a `respond`."""
    credential: Annotated[str | None, FieldOption.STATIC, FieldOption.CREDENTIAL] = None
    """A `basic` credential that visitors must enter."""


class Form(TriggerNode[FormConfig]):
    """Shows a form at `/webhook/PATH` under `dejarun serve`, and starts a run for each submission.

    Its item has the `fields`, `submittedAt`, and `formMode: production`. A file is binary data
    named after its field, with `_0`, `_1` and so on if `multiple`.
    """

    config = FormConfig
    example = "path: contact\ntitle: Contact us\nfields:\n  email: {type: email, required: true}"

    def get_event_source(self, config: FormConfig) -> WebhookSource:
        controls = "".join(
            _render_control(i, *entry) for i, entry in enumerate(config.fields.items())
        )
        form = (
            f'<p>{escape(config.description)}</p><form method="post" enctype="multipart/form-data">'
            f"{controls}<button>{escape(config.button)}</button></form>"
        )
        confirmation = f"<p>{escape(config.confirmation)}</p>"
        return WebhookSource(
            "POST",
            config.path,
            config.credential,
            convert_item=partial(_convert_submission, config),
            pages=WebhookPages(_render_page(config, form), _render_page(config, confirmation)),
        )


def _render_page(config: FormConfig, body: str) -> str:
    title = escape(config.title)
    return (
        '<!doctype html><meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{body}"
    )


def _render_control(index: int, name: str, field: FormField) -> str:
    attributes = (
        f'name="field-{index}"' + " required" * field.required + " multiple" * field.multiple
    )
    placeholder = f'placeholder="{escape(field.placeholder)}"'
    if field.type == "select":
        options = field.options if field.multiple else ["", *field.options]
        entries = "".join(f'<option value="{escape(o)}">{escape(o)}</option>' for o in options)
        control = f"<select {attributes}>{entries}</select>"
    elif field.type == "textarea":
        control = f'<textarea {attributes} {placeholder} rows="5"></textarea>'
    else:
        limits = {"number": ' step="any"', "file": f' accept="{escape(field.accept)}"'}
        control = (
            f'<input type="{field.type}" {attributes} {placeholder}{limits.get(field.type, "")}>'
        )
    return f"<label>{escape(field.label or name)}{control}</label>"


def _convert_submission(config: FormConfig, request: Item) -> Item:
    """Return the run's input for a webhook's `request`. Raise ValueError if it is not valid."""
    body = request.json["body"] if isinstance(request.json["body"], dict) else {}
    values: dict[str, Json] = {}
    binary: dict[str, Json] = {}
    for index, (name, field) in enumerate(config.fields.items()):
        if field.type == "file":
            keys = [k for k in request.binary or () if re.fullmatch(rf"field-{index}(\D.*)?", k)]
            files = [file for key in keys if (file := (request.binary or {})[key]).file_name]
            entries = [
                {"filename": file.file_name, "mimetype": file.mime_type, "size": len(file.data)}
                for file in files
            ]
            value = (entries if field.multiple else entries[0]) if entries else None
            base = re.sub(r"\W", "_", name, flags=re.ASCII)
            binary |= {f"{base}_{i}" if field.multiple else base: f for i, f in enumerate(files)}
        else:
            value = _convert_value(name, field, body.get(f"field-{index}"))
        if field.required and value in (None, "", []):
            raise ValueError(f"The field `{name}` is required.")
        values[name] = value
    values["submittedAt"] = (
        datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )
    values["formMode"] = "production"
    if request.json["query"]:
        values["formQueryParameters"] = request.json["query"]
    return Item(values, binary or None)


def _convert_value(name: str, field: FormField, value: Json) -> Json:
    if field.type == "select":
        chosen = value if isinstance(value, list) else [value] if value else []
        if any(entry not in field.options for entry in chosen):
            raise ValueError(f"The field `{name}` has a value that is not one of its options.")
        return chosen if field.multiple else chosen[0] if chosen else ""
    if value is None or (field.type == "number" and value == ""):
        return None
    if field.type != "number":
        return str(value).strip() if field.type in ("text", "email") else str(value)
    try:
        if math.isfinite(number := float(value)):
            return int(number) if number.is_integer() else number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"The field `{name}` is not a number.")
