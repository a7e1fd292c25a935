"""Alternatives to the Node and n8n globals that the sandbox does not provide."""

from __future__ import annotations

import re

_TIMERS = "Pause with a `wait` node, and try again with the node's `retry`"
_SECRETS = "Use `$vars` for a setting, and a credential for a secret"
_REQUESTS = "Send requests from an `http` node, or with `fetch` in a module"
_ONLY_IN_MODULES = "It exists only in a module (`type: ./nodes/x.js`)"
_BYTES = "Use `Buffer` for bytes, and an `http` node to upload files"

_ALTERNATIVES = {
    "Intl": "Use `toLocaleString` on the number or the date, or `DateTime`",
    "require": "`crypto`, `Buffer`, `URL` and `DateTime` are globals; bundle any other library",
    "process": _SECRETS,
    "$env": _SECRETS,
    "$secrets": _SECRETS,
    **dict.fromkeys(["setTimeout", "setInterval", "setImmediate", "clearTimeout"], _TIMERS),
    **dict.fromkeys(["AbortController", "AbortSignal"], "Give the node a `timeout`"),
    **dict.fromkeys(["fetch", "Request", "XMLHttpRequest", "helpers", "$http"], _REQUESTS),
    **dict.fromkeys(["storage", "credentials"], _ONLY_IN_MODULES),
    **dict.fromkeys(["Blob", "File", "FormData", "ReadableStream"], _BYTES),
    "performance": "The clock stands still during a step; `dejarun show` has each step's time",
    "$node": "Use `$('name').item`",
    "$items": "Use `$('name').all()`",
    "$item": "Use `$('name').all()[index]`",
    "$prevNode": "Name the node: `$('name')`",
    "$execution": "Use `$run`",
    "$runIndex": "Use `$loop.index`",
    "$jmespath": "Use `map`, `filter` and `find`",
    "$getWorkflowStaticData": "Use `$state` and the `state` node",
    "$fromAI": "Take the value from `$json`",
}
_NOT_DEFINED = re.compile(r"'?([\w$]+)'? is not defined")


def describe_unsupported(name: str) -> str | None:
    """Return a message with an alternative to the unsupported global `name`, or None."""
    alternative = _ALTERNATIVES.get(name)
    return alternative and f"`{name}` is not supported here. {alternative}."


def add_unsupported_global_hint(message: str) -> str:
    """Return a ReferenceError's `message`, with advice if it names a known unsupported global."""
    match = _NOT_DEFINED.fullmatch(message)
    return (match and describe_unsupported(match[1])) or message
