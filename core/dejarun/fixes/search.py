"""Searches for a workflow edit that makes a failed step succeed, and verifies it by replays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from dejarun.common import addresses
from dejarun.common.errors import Conflict, Failure, InvalidWorkflow, UsageError
from dejarun.editing.config_patches import build_patch
from dejarun.fixes.candidates import Rewrite, SchemaDrift
from dejarun.fixes.rewriting import apply_rewrites, iter_field_accesses
from dejarun.fixes.samples import find_schema_drifts
from dejarun.fixes.spelling import list_spelling_fixes
from dejarun.project import Project
from dejarun.replay import HistorySource, ReplayResult
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.swallowed_errors import list_swallowed_errors
from dejarun.workflow.model import Node, Workflow

_RECENT_RUN_COUNT = 20
_MAX_CANDIDATES = 16
_MAX_FAILURES_FIXED = 10
_MAX_SWALLOWED_ERRORS = 5


@dataclass(frozen=True)
class VerifiedFix:
    file: Path
    name: str
    """The file's path relative to the project directory."""
    original_text: str
    text: str
    patch: str
    apply_with: str
    descriptions: list[str]
    verdicts: Counter[str]
    """The number of replayed runs, failed and completed, with each verdict."""
    remaining_failures: list[Failure] = field(default_factory=list)
    """The failures that a replay of the failed run still has with the fix."""

    @property
    def summary(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self.verdicts.items())

    def write_file(self) -> None:
        """Write `text` to the file. Raises Conflict if the file has changed since the search."""
        try:
            data = self.file.read_bytes()
            original = self.original_text.encode()
            if not data.endswith(original):  # a byte-order mark may precede the text
                raise Conflict(f"{self.name} has changed since the fix was verified.")
            self.file.write_bytes(data.removesuffix(original) + self.text.encode())
        except OSError as error:
            raise UsageError(f"Cannot write {self.name}: {error.strerror}.") from None


class FixJson(TypedDict):
    patch: str | None
    """A unified diff of the workflow file. Null if no fix was verified."""
    verdicts: dict[str, int]
    """The number of runs with each replay verdict."""
    reason: NotRequired[str]
    """Why there is no fix."""


@dataclass(frozen=True)
class FixSearch:
    fix: VerifiedFix | None
    reason: str = ""
    """Why there is no fix. It can name fields, and contains no value."""

    def to_json(self) -> FixJson:
        if self.fix is None:
            return {"patch": None, "verdicts": {}, "reason": self.reason}
        return {"patch": self.fix.patch, "verdicts": dict(self.fix.verdicts)}


class _Trial(NamedTuple):
    """One version of the workflow, with the result of replaying each run against it. The first
    result is that of the failed run."""

    workflow: Workflow
    results: list[ReplayResult]
    descriptions: list[str]


async def find_verified_fix(
    project: Project, run: str | RecordedRun, *, draft: Workflow | None = None
) -> FixSearch:
    """Find an edit of `draft`, by default the saved file, that fixes the failure of `run`.

    Failures that a fix uncovers in the same file are fixed too, as far as possible.
    """
    record = await project.load_record(await project.find_run(run)) if isinstance(run, str) else run
    if (error := record.info.error) is None:
        raise UsageError(f"Run {record.info.short_id} has not failed, so there is nothing to fix.")
    if draft is None:
        step = record.find_step_at(error.step)
        snapshot = record.get_snapshot(step)
        is_main = snapshot.name == record.info.workflow
        file = record.locate_draft_file() if is_main else record.get_snapshot_file(snapshot)
        draft = await project.load(file)
    verifier = _Verifier(project, await _load_sources(project, record, error))
    original = trial = await verifier.run_trial(draft, [])
    reason = f"The replay of run {record.info.short_id} has no failure with {draft.source.name}."
    for _ in range(_MAX_FAILURES_FIXED):
        if not (failures := trial.results[0].failures):
            break
        outcome = await verifier.fix_failure(trial, failures[0])
        if isinstance(outcome, str):
            reason = outcome
            break
        trial = outcome
    if trial is original:
        return FixSearch(None, reason)
    source, text = draft.source, trial.workflow.source.text
    patch, command = build_patch(project, source, text)
    verdicts = Counter[str](result.verdict for result in trial.results)
    remaining = trial.results[0].failures
    return FixSearch(
        VerifiedFix(
            draft.file,
            source.name,
            source.text,
            text,
            patch,
            command,
            trial.descriptions,
            verdicts,
            remaining,
        )
    )


async def _load_sources(
    project: Project, record: RecordedRun, error: Failure
) -> list[HistorySource]:
    """Load the runs that verify a fix: `record`, the recent runs that failed at the same node, and
    the recent completed runs."""
    run, node = record.info, addresses.strip_iterations(error.step)
    failed = await project.runs(run.workflow, status="failed", limit=_RECENT_RUN_COUNT)
    runs = [
        info
        for info in failed
        if info.id != run.id and info.error and addresses.strip_iterations(info.error.step) == node
    ]
    # Runs from before the failure have the old schema, even if many have completed since.
    for before in (run.id, None):
        runs += await project.runs(
            run.workflow, status="completed", limit=_RECENT_RUN_COUNT, before=before
        )
    others = {info.id: info for info in runs}.values()
    records = [record, *[await project.load_record(info) for info in others]]
    return [HistorySource(project.services.history, record) for record in records]


class _Verifier:
    def __init__(self, project: Project, sources: list[HistorySource]) -> None:
        self._project = project
        self._sources = sources

    async def run_trial(self, workflow: Workflow, descriptions: list[str]) -> _Trial:
        replayer = await self._project.create_replayer(workflow)
        results = [await replayer.replay_run(source) for source in self._sources]
        return _Trial(workflow, results, descriptions)

    async def fix_failure(self, base: _Trial, failure: Failure) -> _Trial | str:
        """Try candidate edits of `base` that may fix `failure`, and return the trial of the one
        that passes the replays. If none or several pass, return a message that says why.

        The nodes that swallowed an error for the failed item are tried first, from upstream.
        """
        if base.workflow.is_n8n and (step := base.results[0].steps.get(failure.step)):
            errors = list_swallowed_errors(step.run_context.step_index, step.step, failure.item)
            for error in reversed(errors[:_MAX_SWALLOWED_ERRORS]):
                if isinstance(outcome := await self._fix_cause(base, failure, error), _Trial):
                    return outcome
        return await self._fix_cause(base, failure, failure)

    async def _fix_cause(self, base: _Trial, failure: Failure, cause: Failure) -> _Trial | str:
        """Try edits of the node of `cause`, which is `failure` or a swallowed error before it."""
        step = base.results[0].steps.get(cause.step)
        if step is None or step.node.source is not base.workflow.source:
            return f"`{cause.step}` is not a step of {base.workflow.source.name}."
        node = step.node
        drifts = await find_schema_drifts(step, cause.item, base.results)
        candidates = _list_candidates(node, drifts) or await list_spelling_fixes(step, cause.item)
        if not candidates:
            return (
                f"No edit follows from comparing the data that `{node.id}` reads with the data on "
                "which it succeeded."
            )
        accepted = [
            trial
            for rewrites in candidates
            if (trial := await self._try_rewrites(base, node, rewrites))
            and _is_resolved(failure, cause, base.results[0], trial.results[0])
            and all(map(_has_no_regression, self._sources, base.results, trial.results))
        ]
        if len(accepted) > 1:
            options = "; or ".join(trial.descriptions[-1] for trial in accepted)
            return f"Several edits pass the replays, so choose one by hand. {options}."
        if not accepted:
            return (
                f"No candidate edit of `{node.id}` both passes the failed step "
                "and changes no good run."
            )
        return accepted[0]

    async def _try_rewrites(
        self, base: _Trial, node: Node, rewrites: Sequence[Rewrite]
    ) -> _Trial | None:
        if (text := apply_rewrites(node, rewrites, self._project.limits)) is None:
            return None
        description = f"`{node.id}`: {', '.join(rewrite.description for rewrite in rewrites)}"
        workflow = await self._project.load(base.workflow, text)
        try:
            return await self.run_trial(workflow, [*base.descriptions, description])
        except InvalidWorkflow:
            return None


def _list_candidates(node: Node, drifts: list[SchemaDrift]) -> list[tuple[Rewrite, ...]]:
    """List combinations with one rewrite for each changed field that `node` reads."""
    options = {
        path: rewrites
        for drift in drifts
        for path in drift.list_changed_paths()
        if any(iter_field_accesses(node, path)) and (rewrites := drift.list_rewrites(path))
    }
    # The rewrite of a renamed object covers the fields inside it.
    outermost = [
        rewrites
        for path, rewrites in options.items()
        if not any(path[:length] in options for length in range(len(path)))
    ]
    combinations = islice(product(*outermost), _MAX_CANDIDATES) if outermost else ()
    return [rewrites for rewrites in combinations if _has_distinct_targets(rewrites)]


def _has_distinct_targets(rewrites: Sequence[Rewrite]) -> bool:
    targets = [rewrite.new_path for rewrite in rewrites if rewrite.new_path]
    return len(targets) == len(set(targets))


def _is_resolved(
    failure: Failure, cause: Failure, before: ReplayResult, after: ReplayResult
) -> bool:
    """Return whether the item of `failure` succeeds in the replay `after`.

    An item whose recorded request was rejected and is now different is unverified, so it does not
    count as resolved, unless the edit removed the swallowed error `cause`.
    """
    step = after.steps.get(failure.step)
    if step is None or any(other.item in (failure.item, None) for other in step.failures):
        return False
    if cause is not failure:
        cause_step = after.steps.get(cause.step)
        return cause_step is not None and not any(
            other.item == cause.item and other.line == cause.line
            for other in (*cause_step.failures, *cause_step.swallowed_errors)
        )
    was_sent = any(request.item == failure.item for request in before.steps[failure.step].requests)
    return not (was_sent and step.is_unverified)


def _has_no_regression(source: HistorySource, before: ReplayResult, after: ReplayResult) -> bool:
    """Return whether an edit causes no regression in one run, given its replays before and after.

    A successful run must be unchanged, and a failed run must keep the writes that it has made.
    That excludes the failed step of an imported run, whose writes have no recorded outcome.
    """
    if before.recorded_error is None and before.failures:
        return _is_no_further_from_record(before, after)
    if before.recorded_error is None:
        outcomes = [
            (r.to_json(), r.has_output_changed, len(r.unsent_reads)) for r in (before, after)
        ]
        return outcomes[0] == outcomes[1]
    earlier_changes = [write.to_json() for write in before.writes]
    exempt_step = before.recorded_error.step if source.record.is_external else None
    return all(
        write.change != "changed" or write.step == exempt_step or write.to_json() in earlier_changes
        for write in after.writes
    )


def _is_no_further_from_record(before: ReplayResult, after: ReplayResult) -> bool:
    """Compare the replays of a completed run that the unedited draft already breaks.

    The edit may uncover a failure in a step that no item had passed, but no other difference.
    """
    failed_items = {(failure.step, failure.item) for failure in before.failures}
    for failure in after.failures:
        step = before.steps.get(failure.step)
        is_uncovered = step is None or (step.is_unverified and not step.step.item_count)
        if not is_uncovered and (failure.step, failure.item) not in failed_items:
            return False
    earlier_changes = [write.to_json() for write in before.writes]
    return (
        all(write.to_json() in earlier_changes for write in after.writes)
        and after.has_output_changed <= before.has_output_changed
        and len(after.unsent_reads) <= len(before.unsent_reads)
    )
