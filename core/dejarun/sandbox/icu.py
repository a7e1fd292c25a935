"""Calls to ICU's C API, in the libraries that icu4py links.

icu4py binds only `MessageFormat`, which has no time zones, field positions, lists or week data.
"""

from __future__ import annotations

import ctypes
import weakref
from functools import cache
from typing import Any

from icu4py import icu_version_info, messageformat

# Symbol lookup in the extension module also searches the libraries that it links.
_LIBRARY = ctypes.CDLL(messageformat.__file__)
_BUFFER_LENGTH = 1024
NUL_TERMINATED = -1


@cache
def get_function(name: str, result_type: Any = ctypes.c_int32) -> Any:
    """Return the ICU C function `name`, whose symbol ends with ICU's major version."""
    function = _LIBRARY[f"{name}_{icu_version_info[0]}"]
    function.restype = result_type
    return function


def encode_text(text: str) -> Any:
    """Returns `text` as a NUL-terminated `UChar` array."""
    return ctypes.create_string_buffer(f"{text}\0".encode("utf-16-le"))


def call(name: str, *arguments: Any, result_type: Any = ctypes.c_int32) -> Any:
    """Call the ICU function `name`, whose last parameter is a `UErrorCode`.

    A `str` is passed as `UChar *`, `bytes` as `char *` and a `float` as `double`.
    """
    status = ctypes.c_int32()
    converted = [_convert_argument(argument) for argument in arguments]
    result = get_function(name, result_type)(*converted, ctypes.byref(status))
    if status.value > 0:
        error_name = get_function("u_errorName", ctypes.c_char_p)(status).decode()
        raise RuntimeError(f"{name} failed with {error_name}")
    return result


def _convert_argument(argument: Any) -> Any:
    if isinstance(argument, str):
        return encode_text(argument)
    return ctypes.c_double(argument) if isinstance(argument, float) else argument


def call_for_text(name: str, *arguments: Any, trailing: tuple[Any, ...] = ()) -> str:
    """Call the ICU function `name`, and return the text that it writes to an output buffer.

    The function receives `arguments`, the buffer, the buffer's length, and `trailing`.
    """
    buffer = (ctypes.c_uint16 * _BUFFER_LENGTH)()
    length: int = call(name, *arguments, buffer, _BUFFER_LENGTH, *trailing)
    return ctypes.string_at(buffer, 2 * length).decode("utf-16-le")


class Handle:
    """Owns the ICU object that `open_function` returns, and closes it on garbage collection."""

    def __init__(self, open_function: str, *arguments: Any, close_function: str = "") -> None:
        address = call(open_function, *arguments, result_type=ctypes.c_void_p)
        self._as_parameter_ = ctypes.c_void_p(address)
        close = get_function(close_function or f"{open_function.partition('_')[0]}_close", None)
        weakref.finalize(self, close, self._as_parameter_)
