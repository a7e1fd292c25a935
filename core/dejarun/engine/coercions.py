"""Turns the sandbox's records of invalid coercions and lost digits into errors and warnings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from dejarun.common.errors import NodeError
from dejarun.expressions.instrumentation import InstrumentedCode, Span
from dejarun.sandbox.script_error import ScriptError

if TYPE_CHECKING:
    from dejarun.engine.script_host import ScriptHost
    from dejarun.engine.state import StepState
    from dejarun.expressions.compiler import Expression

_PARTICIPLES = {
    "text": "converted to text",
    "arithmetic": "used in arithmetic",
    "order": "compared by order",
}
_ADVICE = {
    "undefined": " Give it a default with `??`.",
    "NaN": " Test it with `Number.isNaN`, or give it a default with `||`.",
    "an object": " Read one of its fields, or use `JSON.stringify`.",
    "an invalid date": " Check the date's format, or test it with `isValid` or `isNaN`.",
}
_MAX_EXCERPT_LENGTH = 120
_UNINSTRUMENTED_WARNING = (
    "This JavaScript could not be analysed, so its operators are not checked for undefined or NaN."
)


class Coercion(NamedTuple):
    """An invalid type coercion or a loss of digits, as reported by `sandbox/js/coercions.js`."""

    column: int
    """The index of the expression in the request."""
    row: int
    operation: str
    """`text`, `arithmetic`, `order`, `result` (the operation returned NaN) or `digits`."""
    value: str | None
    """A description such as `undefined`. It never contains data."""
    site: int | None
    operand: int
    """The index into the spans of `site`."""
    position: Sequence[int] | None
    """For a record without a `site`: the line and column of the call in the instrumented code."""

    def get_span(self, code: InstrumentedCode) -> Span | None:
        """Return the span of the operand or call in `code.source`."""
        if self.site is not None and self.site < len(code.sites):
            return code.sites[self.site][self.operand]
        if self.position is None:
            return None
        offset = code.get_source_offset(*self.position)
        enclosing = [span for span in code.calls if span.start <= offset < span.end]
        return min(enclosing, key=lambda span: span.end - span.start, default=None)

    def format_message(self, code: InstrumentedCode, location: str) -> str:
        """Return the coercion's message. `location` is text such as `in item 2`, or empty."""
        span = self.get_span(code)
        excerpt = _format_excerpt(code.source[span.start : span.end]) if span else "A value"
        location = location and f" {location}"
        if self.operation == "digits":
            return (
                f"{excerpt if span else 'A number'}{location} is beyond 2^53, where JavaScript's "
                "numbers lose digits. Use BigInt or text to keep them."
            )
        if self.operation == "result":
            return f"{excerpt} gave NaN{location}."
        participle, advice = _PARTICIPLES[self.operation], _ADVICE.get(self.value or "", "")
        if self.site is None:
            return f"{excerpt} converts {self.value} to text{location}.{advice}"
        return f"{excerpt} is {self.value}{location}, and is {participle}.{advice}"


def is_coercion_fatal(step: StepState) -> bool:
    """Whether an invalid coercion in an expression fails its item. Otherwise it is a warning."""
    return not step.frame.workflow.lenient


def create_coercion_error(
    host: ScriptHost, expression: Expression, code: InstrumentedCode, coercion: Coercion
) -> NodeError:
    span = coercion.get_span(code) or Span(0, len(code.source))
    error = host.explain_missing_path(expression, coercion.row, span, coercion.value or "")
    error = error or NodeError.for_item(
        host.indexes[coercion.row],
        partial(coercion.format_message, code),
        kind="coercion",
        summary=f"a value is {coercion.value}",
        offset=expression.code.offset + span.start,
        retryable=False,
    )
    error.field = expression.path
    return error


class CoercionWarnings:
    """Adds coercion warnings to a step, at most one per source line and kind of invalid value."""

    def __init__(
        self, step: StepState, code: InstrumentedCode, format_location: Callable[[int], str]
    ) -> None:
        """Set up the warnings for `code`, and warn at once if it could not be instrumented.

        `format_location` converts an offset in `code.source` to a label such as `Line 3`.
        """
        self._step = step
        self._code = code
        self._format_location = format_location
        self._reported: set[tuple[str, str | None]] = set()
        if not code.is_instrumented:
            step.warn(f"{format_location(0)}: {_UNINSTRUMENTED_WARNING}")

    @classmethod
    def create_for_expression(
        cls, step: StepState, expression: Expression, code: InstrumentedCode
    ) -> CoercionWarnings:
        def format_location(offset: int) -> str:
            return f"Line {step.get_line_number(expression.path, expression.code.offset + offset)}"

        return cls(step, code, format_location)

    def add(self, coercion: Coercion, item_index: int | None) -> None:
        span = coercion.get_span(self._code)
        if span is None and any(value == coercion.value for _, value in self._reported):
            return  # the check of the returned value repeats an earlier record
        location = self._format_location(span.start if span else 0)
        if (location, coercion.value) not in self._reported:
            self._reported.add((location, coercion.value))
            item_location = "" if item_index is None else f"in item {item_index}"
            self._step.warn(f"{location}: {coercion.format_message(self._code, item_location)}")


def map_to_source(script_error: ScriptError, code: InstrumentedCode) -> ScriptError:
    """Return `script_error` with its column in `code.source` instead of `code.text`."""
    if script_error.line is None or script_error.column is None:
        return script_error
    offset = code.get_source_offset(script_error.line, script_error.column)
    return script_error._replace(column=offset - code.source.rfind("\n", 0, offset))


def _format_excerpt(source: str) -> str:
    text = " ".join(source.split())
    if len(text) > _MAX_EXCERPT_LENGTH:
        text = f"{text[: _MAX_EXCERPT_LENGTH // 2]} … {text[-_MAX_EXCERPT_LENGTH // 2 :]}"
    return f"`{text}`"
