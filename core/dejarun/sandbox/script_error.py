"""An error thrown inside the sandbox."""

from __future__ import annotations

from typing import NamedTuple


class ScriptError(NamedTuple):
    name: str
    message: str
    line: int | None
    column: int | None
    host_error: int | None
    """The index of the host exception that caused this error, if any."""
    invalid_value: str | None = None
    """`undefined`, `nan` or `invalid-date`, if the result was rejected for such a value."""
    is_nested: bool = False
    """Whether the rejected value is inside the result, and not the result itself."""

    @property
    def text(self) -> str:
        if self.name == "ReferenceError":
            from dejarun.sandbox.unsupported import add_unsupported_global_hint

            return f"{self.name}: {add_unsupported_global_hint(self.message)}"
        return f"{self.name}: {self.message}" if self.name else self.message

    def get_offset(self, code: str) -> int | None:
        if self.line is None:
            return None
        lines = code.split("\n")
        return sum(len(line) + 1 for line in lines[: self.line - 1]) + (self.column or 1) - 1
