from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from dejarun.common.rate_limit import parse_rate_interval
from dejarun.formats import Encoding
from dejarun.formats.bodies import get_buffer_bytes
from dejarun.nodes import UNDEFINED, Config, FieldOption, Json, convert_to_text
from dejarun_nodes.output import OutputTemplate

Rate = Annotated[float, BeforeValidator(parse_rate_interval), WithJsonSchema({"type": "string"})]

T = TypeVar("T")
_PLACEHOLDER = FieldOption.CREDENTIAL_PLACEHOLDER


def _convert_buffer(value: object) -> object:
    if (data := get_buffer_bytes(value)) is not None:
        return data
    if not isinstance(value, str):
        raise ValueError("write text or a `Buffer`, or use `json`")
    return value


def _remove_undefined(value: Json) -> Json:
    """Return `value` as `JSON.stringify` would: without its undefined fields."""
    if isinstance(value, dict):
        return {key: _remove_undefined(v) for key, v in value.items() if v is not UNDEFINED}
    if isinstance(value, list):
        return list(map(_remove_undefined, value))
    return None if value is UNDEFINED else value


_Defined: TypeAlias = Annotated[T, BeforeValidator(_remove_undefined), FieldOption.KEEP_UNDEFINED]
Body = Annotated[str | bytes, PlainValidator(_convert_buffer), WithJsonSchema({"type": "string"})]


class Pages(Config):
    next: str | None = None
    """`link` follows the `Link` header. Or an expression that gives the next URL, or null."""
    query: Annotated[dict[str, Any], FieldOption.TEXT] = {}
    """Parameters to set for the next page. Without `while`, a null value or an empty page ends
    paging."""
    json_: dict[str, Any] = Field(default={}, alias="json")
    """Likewise, fields to set in the JSON body."""
    while_: Any = Field(default=None, alias="while")
    """Whether there is a next page."""
    max: int = Field(default=1000, ge=1)
    """The step fails if there are more pages than this."""


class HttpConfig(Config):
    url: Annotated[str, FieldOption.URL, _PLACEHOLDER]
    """Where to send the request. Each `{{ }}` is percent-encoded, except one at the start."""
    method: str = "GET"
    """GET, HEAD and OPTIONS read; all others write."""
    query: Annotated[
        _Defined[dict[str, Any]], FieldOption.TEXT, FieldOption.URL_PARAMETERS, _PLACEHOLDER
    ] = {}
    """Parameters to add to the URL. A list repeats its name, and null leaves it out."""
    headers: Annotated[dict[str, Any], FieldOption.TEXT, _PLACEHOLDER] = {}
    """Request headers. Null leaves one out."""
    credential: Annotated[str | None, FieldOption.CREDENTIAL] = None
    """The name of a credential in `dejarun.toml`. One of type `value` is sent where the URL, a
    header or the body has `{{ $credential }}`."""
    json_: Annotated[_Defined[Any], FieldOption.JSON_TEXT, _PLACEHOLDER] = Field(
        default=None, alias="json"
    )
    """A value to send as JSON. The text of a JSON object or array is sent as it is."""
    form: Annotated[
        _Defined[dict[str, Any] | None], FieldOption.TEXT, FieldOption.URL_PARAMETERS, _PLACEHOLDER
    ] = None
    """Fields to send as a form: URL-encoded, or multipart if there is `files`. Nested values
    get bracket keys."""
    files: dict[str, str] | None = None
    """Files of a multipart form: for each field, the name of the item's binary data."""
    body: Annotated[Body | None, FieldOption.JSON_TEXT, _PLACEHOLDER] = None
    """Text or a `Buffer` to send. Give its type in `headers`."""
    binary: str | None = None
    """The name of the item's binary data, to send as the whole body."""
    accept: list[int] | Literal["any"] = []
    """The statuses that count as success, or `any`. Default: 200 to 299."""
    response: Literal["auto", "json", "jsonl", "csv", "xml", "feed", "text", "binary", "none"] = (
        "auto"
    )
    """How to read the reply. `auto` goes by its `Content-Type`, and `none` keeps the item.
    `xml` and `feed` (RSS, Atom) are parsed as [files](files.md#xml) are."""
    lists: list[str] = []
    """For `xml`: the elements that are always a list, even where there is only one."""
    encoding: Encoding | None = None
    """The reply's encoding. Default: as a browser determines it."""
    into: str | None = None
    """Keep the item, and put `{status, headers, body}` in this field."""
    output: OutputTemplate = None
    """The [output items](http.md#responses), built from `$response` (`status`, `headers`,
    `body`)."""
    field: str | None = None
    """The field that gets a text reply, or the name of a file's binary data. Default: `text` for
    text, and `data` for a file."""
    compat: Literal["n8n"] | None = None
    """Encode the request and build the items [as n8n does](coming-from-n8n.md#services)."""
    full_response: bool = False
    """With `compat: n8n`: add `headers`, `statusCode` and `statusMessage`, and put JSON in
    `body`."""
    redirects: int = Field(default=10, ge=0, le=100)
    """How many redirects to follow."""
    pages: Annotated[Pages | None, FieldOption.DEFERRED] = None
    """Fetch further pages. Its expressions see `$response` (`status`, `headers`, `body`) and
    `$page`, the number of pages so far."""
    concurrency: int = Field(default=1, ge=1, le=1000)
    """How many items are sent at once. The output keeps their order."""
    rate: Rate | None = None
    """The most requests to send, evenly spaced, such as `5/s` or `100/m`."""

    @model_validator(mode="before")
    @classmethod
    def _encode_object_body(cls, config: Json) -> Json:
        """With `compat: n8n`, a `body` that is an object or a list is sent as JSON."""
        body = config.get("body") if isinstance(config, dict) and config.get("compat") else None
        if isinstance(body, dict | list) and get_buffer_bytes(body) is None:
            return {**config, "body": convert_to_text(body)}
        return config

    def is_status_accepted(self, status: int) -> bool:
        return self.accept == "any" or status in (self.accept or range(200, 300))
