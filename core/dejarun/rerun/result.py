"""The result of a re-run. It is never stored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from dejarun.common.errors import Failure
from dejarun.common.items import Item, Json, encode_json
from dejarun.nodes.results import Effects
from dejarun.rerun.diff import Change, iter_changes

Verdict = Literal["same", "changed", "fixed", "broken", "still-failing", "new"]


@dataclass(frozen=True)
class Confirmation:
    """A request for the user's confirmation. Pass `token` as `confirm` to send `requests`."""

    token: str
    node: str
    step: str
    requests: list[Json]
    repeats: int
    """How many of `requests` were, or may have been, sent before."""
    expires: float
    question: str


@dataclass
class RerunResult:
    run: str | None
    step: str
    status: Literal["completed", "failed", "skipped", "needs-confirmation"]
    verdict: Verdict = "new"
    effects: Effects = Effects.PURE
    outputs: dict[str, list[Item]] = field(default_factory=dict)
    error: Failure | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    config: list[Json] | None = None
    """The resolved config for each item; one for all if it has no expression."""
    variables: dict[str, Json] = field(default_factory=dict)
    """The variables that the step assigned."""
    executed: bool = True
    """False if only the config was resolved."""
    recorded_error: Failure | None = None
    before: dict[str, Json] = field(default_factory=dict)
    """The recorded baseline: items by port, or `config`; and `variables`."""
    confirmation: Confirmation | None = None
    has_replayed_input: bool = False
    """Whether the run did not reach the step, so that its input is from a replay of the draft."""

    @property
    def after(self) -> dict[str, Json]:
        """The re-run's items by port and its variables, or its config if it was not executed.

        The format is that of the recorded baseline, `before`.
        """
        if not self.executed:
            return {"config": self.config}
        return {**self.outputs, **({"variables": self.variables} if self.variables else {})}

    @property
    def ok(self) -> bool:
        return self.status != "failed" and self.verdict not in ("broken", "still-failing")

    def changes(self) -> Iterator[Change]:
        """Yield the differences between the recorded values and the re-run's values.

        Each path starts with a port name, `config` or `variables`.
        """
        before, after = self.before, self.after
        for key in before | after if self.status != "failed" else ():
            empty: Json = {} if key == "variables" else []
            old, new = before.get(key) or empty, after.get(key) or empty
            # Comparing the encodings is much faster than a traversal, and most values are equal.
            if old is not new and encode_json(old) != encode_json(new):
                yield from iter_changes(old, new, (key,))
