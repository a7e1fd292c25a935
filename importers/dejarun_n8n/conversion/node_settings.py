"""Converts the settings that every n8n node has, such as `onError` and `retryOnFail`."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.model import N8nNode

_ERROR_POLICIES = {"continueRegularOutput": "continue", "continueErrorOutput": "route"}


def convert_node_settings(node: N8nNode) -> dict[str, Any]:
    """Return the keys of the dejarun node for the settings of `node`."""
    settings = node.settings
    keys: dict[str, Any] = {}
    if settings.get("executeOnce") is True:
        keys["execute_once"] = True
    if settings.get("alwaysOutputData") is True:
        keys["always_output"] = True
    if settings.get("retryOnFail") is True:
        tries = _get_clamped_setting(node, "maxTries", default=3, minimum=2, maximum=5)
        delay = _get_clamped_setting(
            node, "waitBetweenTries", default=1000, minimum=0, maximum=5000
        )
        keys["retry"] = {
            **({"tries": tries} if tries != 3 else {}),
            **({"delay": _format_duration(delay)} if delay != 1000 else {}),
            "backoff": 1,
        }
    if policy := _ERROR_POLICIES.get(str(settings.get("onError"))):
        keys["on_error"] = policy
    elif settings.get("continueOnFail") is True:
        keys["on_error"] = "continue"
    return keys


def _get_clamped_setting(node: N8nNode, key: str, default: int, minimum: int, maximum: int) -> int:
    value = node.settings.get(key)
    is_set = isinstance(value, int | float) and value
    return int(min(maximum, max(minimum, value if is_set and value else default)))


def _format_duration(milliseconds: int) -> str:
    return f"{milliseconds}ms" if milliseconds % 1000 else f"{milliseconds // 1000}s"
