"""Sends a model request, counts its tokens, and accepts only a complete, valid answer."""

from __future__ import annotations

import re
from base64 import b64encode
from functools import lru_cache

import msgspec

from dejarun import http
from dejarun.common.items import decode_json, encode_json
from dejarun.modules.schemas import Schema
from dejarun.nodes import Item, Json, NodeError, StepContext, load_binary
from dejarun_nodes.llm.config import WIRE_FORMATS
from dejarun_nodes.llm.messages import ModelRequest, ModelResponse, ParsedResponse

_DEFAULT_TIMEOUT_SECONDS = 600
_RETRYABLE_CLIENT_STATUSES = (408, 409, 429)
_MAX_QUOTED_LENGTH = 200
_CODE_FENCE = re.compile(r"\s*```(?:json)?\s*\n(.*)```\s*", re.DOTALL)


async def send_model_request(request: ModelRequest, step: StepContext) -> ModelResponse:
    """Send `request` once. Call it in a billed read, so that the response is recorded.

    Raises NodeError for an error status, a refusal, or a truncated, empty or invalid answer.
    """
    schema = compile_schema(request["schema"]) if "schema" in request else None
    parsed = await _fetch_response(request, step)
    step.add_usage(parsed.input_tokens, parsed.output_tokens)
    _check_outcome(parsed)
    usage = {"input_tokens": parsed.input_tokens, "output_tokens": parsed.output_tokens}
    response = ModelResponse(message=parsed.message, usage=usage)
    if "tool_calls" not in parsed.message:
        if schema:
            response["value"] = _parse_value(parsed, schema)
    elif "tools" not in request:
        message = "The model called a tool, and the request has none."
        raise _create_answer_error(parsed, message, "bad-reply", "an unexpected tool call", "model")
    return response


def compile_schema(declared: Json) -> Schema:
    """Return the validator of `declared`. Raises NodeError if it is not a JSON Schema."""
    try:
        return _compile_encoded_schema(encode_json(declared))
    except ValueError as error:
        message = f"`schema` is not a JSON Schema: {error}."
        raise NodeError(message, kind="bad-config", field=("schema",), retryable=False) from None


@lru_cache(maxsize=64)
def _compile_encoded_schema(encoded: bytes) -> Schema:
    return Schema(decode_json(encoded))


async def _fetch_response(request: ModelRequest, step: StepContext) -> ParsedResponse:
    wire_format, secrets = WIRE_FORMATS[request["provider"]], step.services.secrets
    body = wire_format.build_body(request, await _load_images(request, step))
    if "temperature" in request:
        body["temperature"] = request["temperature"]
    for key, value in request.get("options", {}).items():
        is_mergeable = isinstance(value, dict) and isinstance(body.get(key), dict)
        body[key] = body[key] | value if is_mergeable else value
    http_request = http.Request(
        "POST",
        request["url"],
        {"Content-Type": "application/json", **wire_format.HEADERS},
        encode_json(body),
        request.get("credential"),
        redirects=0,
        seconds=step.definition.timeout or _DEFAULT_TIMEOUT_SECONDS,
    )
    try:
        response = await http.send_request(step.services, http_request, writes=False)
        if response.status >= 300:
            error = http.create_status_error(secrets, http_request, response)
            error.retryable = (
                response.status >= 500 or response.status in _RETRYABLE_CLIENT_STATUSES
            )
            raise error
    except NodeError as error:
        error.field = ("base_url",) if error.field == ("url",) else error.field
        raise
    try:
        parsed: ParsedResponse = wire_format.parse_body(
            secrets.mask_json(decode_json(response.body))
        )
    except (ValueError, RecursionError, msgspec.DecodeError) as cause:
        status_error = http.create_status_error(secrets, http_request, response)
        raise NodeError(
            f"The response is not in the `{request['provider']}` format ({cause}). "
            f"{status_error.message}",
            kind="bad-reply",
            summary="the response is not in the provider's format",
            field=("base_url",),
            details=status_error.details,
        ) from None
    return parsed


async def _load_images(request: ModelRequest, step: StepContext) -> dict[str, str]:
    images = {}
    for message in request["messages"]:
        for entry in message.get("images", ()):
            attachment = await load_binary(step, Item({}, {"image": entry}), "image")
            images[entry["id"]] = b64encode(attachment.data).decode()
    return images


def _check_outcome(parsed: ParsedResponse) -> None:
    text = parsed.message["content"]
    if parsed.outcome == "refused":
        reason = f": {text[:_MAX_QUOTED_LENGTH]}" if text else f" (`{parsed.stop_reason}`)."
        message = f"The model refused the request{reason}"
        raise _create_answer_error(parsed, message, "refusal", "the model refused", "prompt")
    if parsed.outcome == "truncated":
        message = (
            f"The answer was truncated after {parsed.output_tokens:,} tokens "
            f"(`{parsed.stop_reason}`). Raise `max_tokens`, or shorten the prompt."
        )
        summary = "the answer was truncated"
        raise _create_answer_error(parsed, message, "truncated", summary, "max_tokens")
    if parsed.outcome == "incomplete":
        message = f"The model did not finish its answer (stop reason `{parsed.stop_reason}`)."
        raise _create_answer_error(parsed, message, "bad-reply", "an incomplete answer", "model")
    if not text.strip() and "tool_calls" not in parsed.message:
        message = "The model's answer is empty."
        raise _create_answer_error(parsed, message, "bad-reply", "an empty answer", "model")


def _parse_value(parsed: ParsedResponse, schema: Schema) -> Json:
    text = parsed.message["content"]
    try:
        value = decode_json(fenced[1] if (fenced := _CODE_FENCE.fullmatch(text)) else text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        message = f"The answer is not JSON, which `schema` requires: {text[:_MAX_QUOTED_LENGTH]}"
    else:
        if not (issues := schema.list_issues(value)):
            return value
        message = f"The answer does not match `schema`. {issues[0].message}"
    summary = "the answer does not match the schema"
    raise _create_answer_error(parsed, message, "invalid-answer", summary, "schema")


def _create_answer_error(
    parsed: ParsedResponse, message: str, kind: str, summary: str, key: str
) -> NodeError:
    return NodeError(
        message,
        kind=kind,
        summary=summary,
        field=(key,),
        details={"answer": parsed.message["content"], "stop_reason": parsed.stop_reason},
        retryable=kind not in ("refusal", "truncated"),
    )
