"""One QuickJS context with the scripts of `js/` loaded.

It has few imports, because a command's cold start waits for a worker to load it.
"""

from __future__ import annotations

import os

import quickjs

TYPE_CHECKING = False

if TYPE_CHECKING:
    from collections.abc import Callable

_SCRIPTS = os.path.join(os.path.dirname(__file__), "js")  # noqa: PTH118, PTH120
_RUNTIME_SCRIPTS = (
    "values.js",
    "views.js",
    "scope.js",
    "coercions.js",
    "operators.js",
    "lockdown.js",
    "requests.js",
)
_HOST_NAMES = "callParent, callNative, readScript, findLongInteger, storeLongText"
# QuickJS gives all code one file name, so this line offset identifies the runtime's frames.
_OWN_LINES_START = 200_000
_STACK_BYTES = 2 * 2**20
_DIGITS = bytes(48 if 48 <= byte <= 57 else 46 if byte == 46 else 32 for byte in range(256))
_LONG_INTEGER = b" " + b"0" * 16


def _read_script(name: str) -> str:
    with open(f"{_SCRIPTS}/{name}", encoding="utf-8") as file:  # noqa: PTH123
        return file.read()


def _call_host_function(name: str, arguments: str) -> str:
    from dejarun.sandbox import host_functions

    return host_functions.call_host_function(name, arguments)


def _has_long_integer(json: bytes) -> bool:
    """Whether `json` has a run of 16 or more digits that is not the fraction of a number."""
    digits = json.translate(_DIGITS)
    return _LONG_INTEGER in digits or digits.startswith(_LONG_INTEGER[1:])


def decode_message(message: bytes) -> str:
    """Decode `message`, prefixed with a space if it has an integer of 16 or more digits.

    The space makes the JavaScript side use its slower parser, which preserves all digits.
    """
    return (" " if _has_long_integer(message) else "") + message.decode()


class _LongTexts:
    """The long strings of one response, which JavaScript replaces by a placeholder."""

    def __init__(self, max_length: int) -> None:
        self._max_length = max_length
        self._length = 0
        self._placeholder = os.urandom(16).hex()
        self._texts: list[str] = []

    def store_text(self, text: str, utf16_length: int) -> str | None:
        """Return the placeholder, or None if JavaScript must serialize `text` itself.

        That is the case if the binding cut `text` at a NUL character, and past `max_length`
        characters in total, so that the memory limit still bounds a response.
        """
        self._length += utf16_length
        if self._length > self._max_length:
            return None
        if len(text) != utf16_length and len(text.encode("utf-16-le")) != 2 * utf16_length:
            return None
        self._texts.append(text)
        return self._placeholder

    def encode_response(self, response: str) -> list[bytes]:
        """Return the parts of `response` in UTF-8, with the stored strings put back."""
        self._length = 0
        if not self._texts:
            return [response.encode()]
        from msgspec.json import encode

        parts = response.encode().split(f'"{self._placeholder}"'.encode())
        encoded = [parts.pop()]
        while self._texts:
            encoded += encode(self._texts.pop()), parts.pop()
        return encoded[::-1]


class Runtime:
    def __init__(self, memory_bytes: int, call_parent: Callable[[str], str]) -> None:
        context = self._context = quickjs.Context()
        context.set_max_stack_size(_STACK_BYTES)
        context.add_callable("callParent", call_parent)
        context.add_callable("callNative", _call_host_function)
        context.add_callable("readScript", _read_script)
        context.add_callable("findLongInteger", lambda text: _has_long_integer(text.encode()))
        self._long_texts = _LongTexts(memory_bytes // 2)
        context.add_callable("storeLongText", self._long_texts.store_text)
        self._handle: Callable[[str | None], str] = context.eval(
            "\n" * _OWN_LINES_START
            + f"(({_HOST_NAMES}, OWN_LINES_START) => {{ 'use strict';"
            + "".join(map(_read_script, _RUNTIME_SCRIPTS))
            + f"return handle; }})({_HOST_NAMES}, {_OWN_LINES_START})"
        )
        context.set_memory_limit(memory_bytes)

    def handle_request(self, request: bytes) -> bytes:
        """Evaluate `request` and return the response. After a MemoryError the runtime is
        unusable."""
        return b"".join(self.compute_response_parts(request))

    def compute_response_parts(self, request: bytes) -> list[bytes]:
        """Like `handle_request`, without the copy that joins a large response."""
        try:
            response = self._handle(decode_message(request))
            while self._context.execute_pending_job():
                pass
            return self._long_texts.encode_response(response or self._handle(None))
        except quickjs.JSException:
            # The runtime catches what users' code throws, unless no memory is left to do so.
            raise MemoryError from None
