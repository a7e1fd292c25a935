"""Calls the functions of `sandbox/js/libraries/node-functions.js` for a node type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.common.items import Json
from dejarun.engine.script_host import ScriptHost

if TYPE_CHECKING:
    from dejarun.engine.state import StepState

_TIMEOUT_KEY = "sandbox_function_timeout"


async def call_sandbox_function(step: StepState, name: str, arguments: Sequence[Json]) -> Json:
    # Under `on_error` or `retry`, each further call would otherwise wait for the whole timeout.
    if message := step.cache.get(_TIMEOUT_KEY):
        raise NodeError(message, kind="time-limit", retryable=False)
    try:
        error, value = await ScriptHost(step, (), {}).send_request("call", (), name, arguments)
    except NodeError as failure:
        if failure.kind == "time-limit":
            step.cache[_TIMEOUT_KEY] = failure.message
        raise
    if error:
        raise ValueError(error[1])
    return value
