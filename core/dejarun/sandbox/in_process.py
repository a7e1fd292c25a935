"""In-process evaluation of bounded expressions, such as `$json.name.trim() || 'none'`.

A round trip to a worker costs five times more than evaluating one. `expressions/bounded.py`
selects them: their time is linear in their memory, so the memory limit replaces a timeout.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dejarun.common.items import Json, decode_json, encode_json

if TYPE_CHECKING:
    from dejarun.sandbox.runtime import Runtime

_MAX_REQUEST_BYTES = 2**14
_MAX_MEMORY_BYTES = 2**23
# Loading a runtime costs about this many round trips to a worker, so a short job skips it.
_CALLS_BEFORE_LOADING = 200
_HOST_CALL_FAILURE = '[[[0,"no host"],null],[],0]'


class InProcessRuntime:
    def __init__(self) -> None:
        self._runtime: Runtime | None = None
        self._calls = 0
        self._needs_host = False

    def run_request(self, request: list[Any]) -> Json:
        """Evaluate the bounded `request` and return the response, or None if it needs a worker."""
        if self._runtime is None:
            self._calls += 1
            if self._calls < _CALLS_BEFORE_LOADING:
                return None
            from dejarun.sandbox.runtime import Runtime

            self._runtime = Runtime(_MAX_MEMORY_BYTES, self._refuse_host_call)
        try:
            message = encode_json((request, (), 0))
        except TypeError:  # only a worker caches values
            return None
        if len(message) > _MAX_REQUEST_BYTES:
            return None
        self._needs_host = False
        try:
            response = self._runtime.handle_request(message)
            return None if self._needs_host else decode_json(response)
        except MemoryError:
            self._runtime, self._calls = None, 0
        except ValueError:  # a lone surrogate, which the worker's path replaces
            pass
        return None

    def _refuse_host_call(self, _message: str) -> str:
        self._needs_host = True
        return _HOST_CALL_FAILURE
