"""Marks code that validates requests and never sends them, so it needs no credential value."""

from contextvars import ContextVar

is_dry_run: ContextVar[bool] = ContextVar("is_dry_run", default=False)
