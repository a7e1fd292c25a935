"""Collects the warnings of one attempt's steps, in bounded memory."""

from __future__ import annotations

from dejarun.common import addresses
from dejarun.records.entries import Step

_MAX_WARNINGS = 100


class WarningCollector:
    """Collects the distinct warnings of one attempt's steps, up to _MAX_WARNINGS.

    A warning that repeats across a node's iterations is kept once, with its first address.
    """

    def __init__(self, attempt: int) -> None:
        self._attempt = attempt
        self._lines: dict[tuple[str, str], str] = {}
        self._omitted_count = 0

    def add_step(self, step: Step) -> None:
        if step.messages is None or step.attempt != self._attempt:
            return
        for message in step.messages.list_warnings():
            key = addresses.strip_iterations(step.address), message
            if key in self._lines or len(self._lines) < _MAX_WARNINGS:
                self._lines.setdefault(key, f"{step.address}: {message}")
            else:
                self._omitted_count += 1

    def format_lines(self) -> list[str]:
        lines = list(self._lines.values())
        if self._omitted_count:
            lines.append(
                f"… and {self._omitted_count:,} more; `show RUN STEP` lists a step's warnings"
            )
        return lines
