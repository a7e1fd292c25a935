"""Summarizes many re-runs in bounded memory, grouping equivalent changes."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from dejarun import reports
from dejarun.analysis.field_names import format_field_name, to_field_path
from dejarun.common.errors import Failure
from dejarun.common.items import Json, KeyPath
from dejarun.common.text_formatting import format_count
from dejarun.reports.shapes import FailureJson, RerunsJson
from dejarun.rerun.diff import Change
from dejarun.rerun.result import RerunResult, Verdict

Category = Verdict | Literal["skipped"]
"""`skipped` replaces `same` for a step that did not execute, because it verifies nothing."""

_DISPLAY_ORDER: tuple[Category, ...] = (
    "fixed",
    "same",
    "changed",
    "new",
    "broken",
    "still-failing",
    "skipped",
)
_SEVERITY_ORDER: tuple[Verdict, ...] = ("broken", "still-failing", "fixed", "changed", "new")
_MAX_GROUPS = 100
"""The limit per verdict. If keys are data, every step could otherwise create its own group."""
_MAX_STEPS_PER_GROUP = 20


class StepRef(NamedTuple):
    run: str
    step: str


@dataclass
class ResultGroup:
    """Steps that changed at the same path, or that fail or failed in the same way."""

    verdict: Verdict
    kind: Literal["added", "removed", "changed", "failure", "other"]
    title: str
    """What the steps have in common. It contains field names and no data values."""
    path: str | None = None
    change: Change | None = None
    """The change in the `example` step."""
    error: Failure | None = None
    """The failure of the `example` step; for `fixed`, its recorded failure."""
    count: int = 0
    steps: list[StepRef] = field(default_factory=list)
    """The first `_MAX_STEPS_PER_GROUP` steps of the group."""

    @property
    def example(self) -> StepRef:
        return self.steps[0]

    @property
    def is_failure(self) -> bool:
        return self.kind == "failure" and self.verdict != "fixed"


class StepRefJson(TypedDict):
    run: str
    step: str


class GroupExampleJson(StepRefJson):
    before: Json
    after: Json
    error: FailureJson | None
    command: str
    """The command that re-runs this step alone."""


class ResultGroupJson(TypedDict):
    verdict: Verdict
    kind: Literal["added", "removed", "changed", "failure", "other"]
    title: str
    """What the steps have in common. It contains no data values."""
    path: str | None
    """The field that changed."""
    count: int
    example: GroupExampleJson
    steps: list[StepRefJson]
    """The first steps of the group."""


class RerunSummaryJson(TypedDict):
    file: str
    node: str
    ok: bool
    """Whether no step fails."""
    line: str
    """The summary as one line of text."""
    runs: int
    steps: int
    counts: dict[Category, int]
    """The number of steps with each verdict, or `skipped`."""
    groups: list[ResultGroupJson]
    notes: list[str]


class BulkRerunJson(RerunsJson):
    summary: RerunSummaryJson


@dataclass
class RerunSummary:
    """The verdicts of re-running a draft of one node on its recorded steps."""

    file: str
    """Relative to the project."""
    node: str
    runs: int = 0
    """How many runs had a step to re-run."""
    counts: Counter[Category] = field(default_factory=Counter)
    failing: int = 0
    config_only: int = 0
    skipped: int = 0
    rewired: bool = False
    results: list[RerunResult] = field(default_factory=list)
    """The individual results; empty unless `rerun_many` was called with `keep`."""
    _groups: dict[Verdict, dict[object, ResultGroup]] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def ok(self) -> bool:
        return not self.failing

    @property
    def line(self) -> str:
        """The number of steps with each verdict, as in `3 fixed, 996 same, 1 broken`."""
        counts = self.counts
        return ", ".join(
            f"{counts[v]:,} {v.replace('-', ' ')}" for v in _DISPLAY_ORDER if counts[v]
        )

    @property
    def groups(self) -> list[ResultGroup]:
        """The groups, ordered by severity of verdict and then by descending size."""
        return [
            group
            for verdict in _SEVERITY_ORDER
            for group in sorted(self._groups.get(verdict, {}).values(), key=lambda g: -g.count)
        ]

    @property
    def notes(self) -> list[str]:
        """Caveats about what the verdicts do not verify."""
        notes = []
        if self.config_only:
            notes.append(
                f"For {format_count(self.config_only, 'step')}"
                f" only the resolved config was compared: "
                "nothing was read or sent."
            )
        if self.skipped:
            notes.append(f"The node was skipped in {format_count(self.skipped, 'step')}.")
        if self.rewired:
            notes.append("The draft wires this node differently; its input is the recorded one.")
        return notes

    def format_command(self, step_ref: StepRef, file: str | None = None) -> str:
        """Format the command that re-runs `step_ref`. `file` overrides the workflow path."""
        return shlex.join(
            ["dejarun", "rerun", file or self.file, step_ref.step, "--run", step_ref.run[:8]]
        )

    def add_result(self, result: RerunResult) -> None:
        is_skipped = result.status == "skipped"
        self.counts["skipped" if is_skipped and result.verdict == "same" else result.verdict] += 1
        self.failing += not result.ok
        self.skipped += is_skipped
        self.config_only += not result.executed
        if result.verdict != "same":
            self._add_to_groups(result)

    def to_summary_json(self) -> RerunSummaryJson:
        return {
            "file": self.file,
            "node": self.node,
            "ok": self.ok,
            "line": self.line,
            "runs": self.runs,
            "steps": self.total,
            "counts": {verdict: self.counts[verdict] for verdict in _DISPLAY_ORDER},
            "groups": [self._serialize_group(group) for group in self.groups],
            "notes": self.notes,
        }

    def to_json(self) -> BulkRerunJson:
        """Return the object that `rerun --json` prints, with a `summary` key."""
        return {**reports.serialize_reruns(*self.results), "summary": self.to_summary_json()}

    def _add_to_groups(self, result: RerunResult) -> None:
        verdict = result.verdict
        result_groups: dict[object, ResultGroup] = {}
        if not result.ok or verdict == "fixed":
            error = result.error or result.recorded_error
            title = error.summary if error and error.summary else "a failure"
            result_groups[title, error and error.line] = ResultGroup(
                verdict, "failure", title, error=error
            )
        elif verdict == "new":
            result_groups["new"] = ResultGroup(
                verdict, "other", "no recorded result to compare with"
            )
        else:
            for change in result.changes():
                key = change.kind, tuple(map(to_field_path, change.path))
                if key not in result_groups and len(result_groups) < _MAX_GROUPS:
                    path, title = _describe_change(change.kind, key[1])
                    result_groups[key] = ResultGroup(verdict, change.kind, title, path, change)
        groups = self._groups.setdefault(verdict, {})
        if len(groups) >= _MAX_GROUPS and not result_groups.keys() <= groups.keys():
            result_groups = {key: group for key, group in result_groups.items() if key in groups}
            result_groups["other"] = ResultGroup(
                verdict, "other" if result.ok else "failure", "in other ways"
            )
        for name, first in result_groups.items():
            group = groups.setdefault(name, first)
            group.count += 1
            if group.count <= _MAX_STEPS_PER_GROUP:
                group.steps.append(StepRef(result.run or "", result.step))

    def _serialize_group(self, group: ResultGroup) -> ResultGroupJson:
        change = group.change
        return {
            "verdict": group.verdict,
            "kind": group.kind,
            "title": group.title,
            "path": group.path,
            "count": group.count,
            "example": {
                "run": group.example.run,
                "step": group.example.step,
                "before": change and change.before,
                "after": change and change.after,
                "error": reports.serialize_failure(group.error),
                "command": self.format_command(group.example),
            },
            "steps": [{"run": run, "step": step} for run, step in group.steps],
        }


def _describe_change(kind: str, path: KeyPath) -> tuple[str, str]:
    """Return the display path, without item and list indexes, and the group title of a change."""
    section, rest = str(path[0]), path[1:]
    if section != "variables":
        rest = rest[1:]
    if not rest:
        return section, f"items {kind} in `{section}`"
    text = {"config": "config.", "variables": "$vars."}.get(section, "") + format_field_name(rest)
    port = "" if section in ("main", "config", "variables") else f" in `{section}`"
    return text, f"`{text}` {kind}{port}"
