"""Inserting a `value` credential where the workflow file has `{{ $credential }}`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from html import escape
from urllib.parse import quote, quote_plus

from dejarun import encode_json
from dejarun.common.items import is_json_text
from dejarun.http.messages import create_request_error
from dejarun.nodes import CREDENTIAL_MARKER, Json, StepContext, count_credential_placeholders
from dejarun.secrets.credential_types import ValueCredential
from dejarun.secrets.dry_run import is_dry_run
from dejarun_nodes.http.config import HttpConfig

_ATTRIBUTES_BY_KEY = {key: key for key in ("url", "query", "headers", "form", "body")} | {
    "json": "json_"
}
_COMPLETE_ORIGIN = re.compile(r"\s*\w+://[^/?#\\\s]+[/?#]")


def insert_credential(config: HttpConfig, step: StepContext) -> HttpConfig:
    """Return `config` with each `$credential` placeholder replaced by the credential's value.

    The result contains the secret, so it must not be recorded.
    """
    secrets, raw_config = step.services.secrets, step.definition.config
    if "placeholder_keys" not in step.cache:
        step.cache["placeholder_keys"] = [
            key for key in _ATTRIBUTES_BY_KEY if count_credential_placeholders(raw_config.get(key))
        ]
    keys = step.cache["placeholder_keys"]
    credential = secrets.get_credential(config.credential) if config.credential else None
    if not isinstance(credential, ValueCredential):
        if keys:
            message = '`{{ $credential }}` needs a `credential` with `type = "value"`.'
            raise create_request_error(message, keys[0])
        return config
    if not keys:
        raise create_request_error(
            f"The credential `{credential.name}` is sent only where the URL, a header or the body "
            "has `{{ $credential }}`, and none does.",
            "credential",
        )
    if is_dry_run.get():
        value = _create_dummy_value(credential, config)
        secrets.register_secret(credential.name, value)  # masks to the same text as the real value
    else:
        value = secrets.read_credential_value(credential)
    updates = {}
    for key in keys:
        attribute = _ATTRIBUTES_BY_KEY[key]
        insert_value = partial(_insert_value, config, key, value)
        updates[attribute] = _replace_markers(
            raw_config[key], getattr(config, attribute), key, insert_value
        )
    return config.model_copy(update=updates)


def _create_dummy_value(credential: ValueCredential, config: HttpConfig) -> str:
    """Return a dummy credential value that passes validation, for a request that is not sent."""
    value = f"dry-run-value-of-{credential.name}"
    if not (config.url.startswith(CREDENTIAL_MARKER) and credential.hosts):
        return value
    host = credential.hosts[0].replace("*", "host").rstrip("/")
    return f"{host}/{value}" if "://" in host else f"https://{host}/{value}"


def _replace_markers(
    raw: Json, resolved: Json, key: str, insert_value: Callable[[str], str]
) -> Json:
    """Return `resolved` with its credential markers replaced by `insert_value`.

    `raw` and `resolved` are the config field `key` before and after evaluation. Only strings with
    a credential placeholder in `raw` change. Raises NodeError if item data added a marker to one.
    """
    if isinstance(raw, dict):
        return {k: _replace_markers(raw.get(k), v, key, insert_value) for k, v in resolved.items()}
    if isinstance(raw, list):
        pairs = zip(raw, resolved, strict=True)
        return [_replace_markers(*pair, key, insert_value) for pair in pairs]
    if not (isinstance(raw, str) and (expected_count := count_credential_placeholders(raw))):
        return resolved
    # Interpolation cannot remove literal text, so with equal counts every marker is the file's.
    if resolved.count(CREDENTIAL_MARKER) != expected_count:
        message = f"Data in `{key}` contains `{CREDENTIAL_MARKER}`, so nothing was sent."
        raise create_request_error(message, key)
    return insert_value(resolved)


def _insert_value(config: HttpConfig, key: str, value: str, text: str) -> str:
    """Replace the markers in `text`, a string under `key`, with `value` escaped for its format."""
    if key == "url":
        return _insert_into_url(value, text)
    content_type = next(
        (str(v).lower() for k, v in config.headers.items() if k.lower() == "content-type"), ""
    )
    is_document = key == "body" or (key == "json" and isinstance(config.json_, str))
    if is_document and text.lstrip().startswith(("{", "[")) and is_json_text(text, lines=True):
        value = encode_json(value).decode()[1:-1]
    elif key == "body" and "x-www-form-urlencoded" in content_type:
        value = quote_plus(value)
    elif key == "body" and "xml" in content_type:
        value = escape(value)
    return text.replace(CREDENTIAL_MARKER, value)


def _insert_into_url(value: str, text: str) -> str:
    url, *suffixes = text.split(CREDENTIAL_MARKER)
    for suffix in suffixes:
        if not url and suffix[:1] in "/?":
            url = value  # the whole URL is the secret, as for a chat service's incoming webhook
        elif _COMPLETE_ORIGIN.match(url):
            url += quote(value, safe="" if "?" in url else "/:@")
        else:
            message = "`{{ $credential }}` must be after the URL's host, or be the URL itself."
            raise create_request_error(message, "url")
        url += suffix
    return url
