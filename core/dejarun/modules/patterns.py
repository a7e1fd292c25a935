"""Makes jsonschema match patterns as ECMA-262, as JSON Schema requires, not with Python's `re`."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import quickjs
from jsonschema import FormatChecker, ValidationError
from jsonschema.validators import extend

from dejarun.common.items import Json

MATCH_TIMEOUT_SECONDS = 1
"""In CPU time. Matching blocks the calling thread, so this is far below `limits.script_seconds`."""
_ESCAPED_PUNCTUATION = re.compile(r"\\([ -/:-@\[-`{-~])")
_MATCH_FUNCTION = """(() => {
  const cache = new Map();
  return (json) => {
    const [pattern, text] = JSON.parse(json);
    if (cache.size > 1024) cache.clear();
    if (!cache.has(pattern)) cache.set(pattern, new RegExp(pattern, "u"));
    return cache.get(pattern).test(text);
  };
})()"""
_thread_state = threading.local()

FORMAT_CHECKER = FormatChecker(formats=())
"""For `check_schema`: rejects a pattern that is not valid ECMA-262."""


class PatternError(ValueError):
    """A pattern is not valid, or did not finish within `MATCH_TIMEOUT_SECONDS`."""


@FORMAT_CHECKER.checks("regex", raises=PatternError)
def _is_valid_pattern(pattern: object) -> bool:
    if isinstance(pattern, str):
        _is_match(pattern, "")
    return True


def _is_match(pattern: str, text: str) -> bool:
    if not hasattr(_thread_state, "match"):  # a QuickJS context belongs to one thread
        context = quickjs.Context()
        _thread_state.match = context.eval(_MATCH_FUNCTION)
        context.set_time_limit(MATCH_TIMEOUT_SECONDS)
    # The `u` flag rejects redundant escapes such as `\-` and `\@`, which are unambiguous.
    source = _ESCAPED_PUNCTUATION.sub(lambda match: rf"\x{ord(match[1]):02x}", pattern)
    try:
        return bool(_thread_state.match(json.dumps([source, text])))
    except quickjs.JSException as error:
        cause = str(error).partition("\n")[0].partition(": ")[2]
        if cause == "interrupted":
            cause = f"matching ran past its time limit of {MATCH_TIMEOUT_SECONDS} s"
        raise PatternError(f"`{pattern}`: {cause}") from None


def _check_pattern(validator: Any, pattern: str, value: Json, _: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _is_match(pattern, value):
        yield ValidationError(f"does not match {pattern!r}")


def _check_pattern_properties(
    validator: Any, subschemas: Json, value: Json, _: Json
) -> Iterator[ValidationError]:
    for pattern, subschema in subschemas.items():
        for key in value if isinstance(value, dict) else ():
            if _is_match(pattern, key):
                yield from validator.descend(value[key], subschema, path=key, schema_path=pattern)


@cache
def extend_dialect(dialect: Any) -> Any:
    """Extend the validator class `dialect` with ECMA-262 semantics for its pattern keywords."""

    def check_additional_properties(
        validator: Any, rule: Json, value: Json, schema: Json
    ) -> Iterator[ValidationError]:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            matched = {key: True for key in value if any(_is_match(p, key) for p in patterns)}
            schema = {"properties": schema.get("properties", {}) | matched}
        yield from dialect.VALIDATORS["additionalProperties"](validator, rule, value, schema)

    keywords = {
        "pattern": _check_pattern,
        "patternProperties": _check_pattern_properties,
        "additionalProperties": check_additional_properties,
    }
    return extend(dialect, keywords)  # type: ignore[no-untyped-call]
