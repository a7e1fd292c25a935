"""The state that the JSON and CSV parsers share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from dejarun.config.settings import Limits
from dejarun.formats.options import FormatError, ReadOptions


@dataclass(frozen=True)
class ParserContext:
    """The name, options, limits and error reporting for reading one file."""

    name: str
    options: ReadOptions
    limits: Limits
    warn: Callable[[str], None]
    option_form: str = "{}: {}"
    """The format string that shows an option's name and value in a message."""
    row_errors: dict[int, FormatError] | None = None
    """If given, collects the errors of malformed rows by line, and the other rows are read."""

    def format_option(self, name: str, value: object) -> str:
        return f"`{self.option_form.format(name, value)}`"

    def create_error(self, line: int | None, cause: str) -> FormatError:
        return FormatError(f"{self.name}:{line}: {cause}" if line else f"{self.name}: {cause}")

    def reject_row(self, line: int, error: FormatError) -> None:
        """Record `error` for the row at `line`, or raise it if `row_errors` is None."""
        if self.row_errors is None:
            raise error from None
        if len(self.row_errors) == self.limits.items:
            raise self.create_item_limit_error()
        self.row_errors.setdefault(line, error)

    def create_item_limit_error(self) -> FormatError:
        return self.create_error(
            None, f"it has more than {self.limits.items:,} items (`limits.items`)."
        )
