"""The pre-deploy check: replays recent runs against the files, and reports located problems."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypedDict

from dejarun import reports
from dejarun.common.errors import Failure, NoRecord, Problem
from dejarun.common.text_formatting import format_count
from dejarun.records.entries import RunInfo, RunStatus
from dejarun.replay import ReplayedStep, Replayer, ReplayProgress, ReplayReport, ReplayResult
from dejarun.replay.draft import Revision
from dejarun.replay.report import ProgressReporter
from dejarun.replay.result import ReplayVerdict
from dejarun.reports.shapes import ProblemsJson
from dejarun.workflow.model import FEED, Node, Workflow
from dejarun.workflow.source import Source, Span

if TYPE_CHECKING:
    from dejarun.project import File, Project

Severity = Literal["error", "warning"]

_MAX_PROBLEMS_PER_NODE = 10
_STRICT_CODES = frozenset({"changed-wiring", "removed-node", "changed-writes"})
_FAILURE_VERBS = {"broken": "breaks", "still-failing": "still fails in"}


class CheckedFileJson(TypedDict):
    file: str
    verdicts: Mapping[ReplayVerdict, int]
    """The number of runs with each replay verdict."""
    writes: Mapping[str, int]
    """The number of `added`, `changed` and `removed` writes."""


class DraftCheckJson(ProblemsJson):
    checked: list[CheckedFileJson]
    notes: list[str]


@dataclass
class DraftCheck:
    problems: list[Problem] = field(default_factory=list)
    """Validation errors and regressions. They contain no data values."""
    replays: list[ReplayReport] = field(default_factory=list)
    """One report for each file that differs from one of its runs."""
    notes: list[str] = field(default_factory=list)
    is_invalid: bool = False
    """Whether a file has validation errors, and so was not checked against recorded runs."""

    @property
    def ok(self) -> bool:
        return not any(problem.severity == "error" for problem in self.problems)

    def to_json(self) -> DraftCheckJson:
        checked: list[CheckedFileJson] = [
            {"file": each.file, "verdicts": each.verdict_counts, "writes": each.write_counts}
            for each in self.replays
        ]
        return {
            **reports.serialize_problems(self.problems),
            "checked": checked,
            "notes": self.notes,
        }


async def check_against_runs(
    project: Project,
    files: Iterable[File] | None,
    runs: int,
    on_progress: Callable[[ReplayProgress], None] | None = None,
    *,
    strict: bool = False,
) -> DraftCheck:
    """Replay the last `runs` runs of `files` (by default all workflows) and of their callees.

    With `strict`, changed wiring, removed nodes and changed writes are errors.
    """
    roots = [
        await project.load(file)
        for file in (project.list_workflow_files() if files is None else files)
    ]
    if not roots:
        raise NoRecord(f"There is no workflow in {project.root} to check against recorded runs.")
    check = DraftCheck(await project.check(roots))
    check.is_invalid = not check.ok
    runs_by_workflow = await _select_runs(project, roots, runs, check)
    progress = ProgressReporter(sum(map(len, runs_by_workflow.values())), on_progress)
    collector = _ProblemCollector(strict)
    for workflow, infos in runs_by_workflow.items():
        replayer = Replayer(project.services, workflow, roots)
        report = ReplayReport(workflow.source.name)
        async for source in replayer.iter_sources(infos):
            draft = await replayer.load_draft(source.record)
            revisions = list((await draft.load_revisions(source.record)).values())
            if not all(revision.is_identical for revision in revisions):
                result = await replayer.replay_run(source)
                report.add_result(result, keep=False)
                collector.add_result(workflow, source.run, result, revisions)
            progress.finish_run()
        if report.verdict_counts:
            check.replays.append(report)
        elif infos:
            run_count = format_count(len(infos), "run")
            check.notes.append(f"{report.file}: no node differs from the last {run_count}.")
    check.problems += collector.list_problems()
    return check


async def _select_runs(
    project: Project, roots: list[Workflow], limit: int, check: DraftCheck
) -> dict[Workflow, list[RunInfo]]:
    """Select up to `limit` recent runs for each valid workflow among `roots` and their callees.

    No run is selected twice. A workflow that has no run adds an error to `check`.
    """
    loader = project.services.loader
    runs_by_workflow: dict[Workflow, list[RunInfo]] = {}
    selected_ids: set[str] = set()
    for root in roots:
        for workflow in (await loader.load_with_callees(root))[0].values():
            _, problems = await loader.load_with_callees(workflow)
            if any(problem.severity == "error" for problem in problems) or any(
                other.file == workflow.file for other in runs_by_workflow
            ):
                continue
            try:
                infos = await project.list_recent_runs(workflow, limit)
            except NoRecord as error:
                infos = []
                check.problems.append(
                    _build_problem(workflow, None, "error", "no-runs", error.message)
                )
            runs_by_workflow[workflow] = [info for info in infos if info.id not in selected_ids]
            selected_ids.update(info.id for info in infos)
    return runs_by_workflow


@dataclass
class _Finding:
    """One kind of difference at one node, and the runs that show it."""

    workflow: Workflow
    node: Node | None
    severity: Severity
    code: str
    text: str
    """The message, with `{runs}` for the number of runs."""
    span: Span | None
    command: str
    last_run: str = ""
    run_count: int = 0


class _ProblemCollector:
    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._findings: dict[object, _Finding] = {}
        self._revisions: dict[int, Revision] = {}
        self._checked_nodes: set[Node] = set()

    def add_result(
        self, workflow: Workflow, run: RunInfo, result: ReplayResult, revisions: list[Revision]
    ) -> None:
        self._revisions.update((id(revision), revision) for revision in revisions)
        edited_nodes = {node for revision in revisions for node in revision.changed_nodes}
        command = f"dejarun replay {workflow.source.name} --run {run.short_id}"

        def add_finding(
            step: ReplayedStep | None, code: str, text: str, failure: Failure | None = None
        ) -> None:
            owner, node = (step.frame.workflow, step.node) if step else (workflow, None)
            is_error = step and failure and _is_regression(result, step, edited_nodes)
            severity: Severity = "error" if is_error else "warning"
            span = _locate_failure(owner, failure) if failure else None
            finding = self._findings.setdefault(
                (owner.file, node and node.id, severity, code, text, span),
                _Finding(owner, node, severity, code, text, span, command),
            )
            finding.run_count += finding.last_run != run.id
            finding.last_run = run.id

        for step in result.steps.values():
            if not step.step.reason or step.failures or step.requests:
                self._checked_nodes.add(step.node)
            for failure in step.failures:
                text = f"{_FAILURE_VERBS[result.verdict]} {{runs}}: {failure.summary}"
                add_finding(step, result.verdict, f"`{step.node.id}` {text}", failure)
        for write in result.writes:
            # The writes that an unfinished run had not reached are no change of the draft.
            if write.change != "added" or run.status is RunStatus.COMPLETED:
                text = f"Writes of `{write.step.rpartition('/')[2]}` are {write.change} in {{runs}}"
                add_finding(result.steps.get(write.step), "changed-writes", text)
        for read in result.unsent_reads if run.status is RunStatus.COMPLETED else ():
            step = result.steps[read.step]
            text = "has no recorded response in {runs}, so what depends on it was not checked"
            add_finding(step, "unverified", f"`{step.node.id}` {text}")
        if result.verdict == "changed" and result.has_output_changed:
            first = next((step for step in result.steps.values() if step.is_changed), None)
            add_finding(first, "changed", "The output changes in {runs}")

    def list_problems(self) -> list[Problem]:
        problems = []
        counts: Counter[Node | None] = Counter()
        for finding in sorted(self._findings.values(), key=lambda each: each.severity):
            counts[finding.node] += 1
            if counts[finding.node] > _MAX_PROBLEMS_PER_NODE and finding.code not in _STRICT_CODES:
                continue
            text = finding.text.replace("{runs}", format_count(finding.run_count, "run"), 1)
            message = f"{text}. See one with: {finding.command}"
            problems.append(
                self._build_problem(
                    finding.workflow,
                    finding.node,
                    finding.code,
                    message,
                    finding.severity,
                    finding.span,
                )
            )
        for revision in self._revisions.values():
            problems += self._list_structure_problems(revision)
        return list(dict.fromkeys(problems))

    def _list_structure_problems(self, revision: Revision) -> Iterable[Problem]:
        draft = revision.draft
        for node in revision.removed_nodes:
            yield self._build_problem(draft, None, "removed-node", f"`{node.id}` was removed.")
        rewired = revision.rewired_nodes
        for node, recorded in rewired.items():
            message = (
                f"`{node.id}` is wired differently: {_describe_wiring(node)}, "
                f"and it was {_describe_wiring(recorded)}."
            )
            yield self._build_problem(draft, node, "changed-wiring", message)
        for node in revision.changed_nodes:
            if node not in self._checked_nodes:
                message = f"`{node.id}` has changed, and no item reached it, so it was not checked."
                yield self._build_problem(draft, node, "not-checked", message)

    def _build_problem(
        self,
        workflow: Workflow,
        node: Node | None,
        code: str,
        message: str,
        severity: Severity = "warning",
        span: Span | None = None,
    ) -> Problem:
        if self._strict and code in _STRICT_CODES:
            severity = "error"
        return _build_problem(workflow, node, severity, code, message, span)


def _is_regression(result: ReplayResult, step: ReplayedStep, edited_nodes: set[Node]) -> bool:
    """Return whether the failure of `step` in the replay counts as a regression of the draft.

    The exception is an unedited, unfinished step in a run that still has its recorded failure.
    """
    original = result.recorded_error
    if original is None or step.node in edited_nodes or (step.recorded and step.recorded.finished):
        return True
    return not any(
        (failure.step, failure.summary) == (original.step, original.summary)
        for failure in result.failures
    )


def _describe_wiring(node: Node) -> str:
    parts = {"from": node.inputs, "output": node.ends, "carry": node.carry}
    return (
        ", ".join(
            f"{key} "
            + " and ".join(
                f"`{id}`" if port in ("main", FEED) else f"`{id}.{port}`" for id, port in links
            )
            for key, links in parts.items()
            if links
        )
        or "without input"
    )


def _locate_failure(workflow: Workflow, failure: Failure) -> Span | None:
    if failure.file != workflow.source.name or not failure.line:
        return None
    start = workflow.source.line_starts[failure.line - 1] + (failure.column or 1) - 1
    return Span(start, start + 1)


def _build_problem(
    workflow: Workflow,
    node: Node | None,
    severity: Severity,
    code: str,
    message: str,
    span: Span | None = None,
) -> Problem:
    source_copy = Source(workflow.source.text, workflow.source.name)  # `workflow.source` is shared
    span = span or (node.get_span() if node else Span(0, 0))
    source_copy.report_problem(
        span, code, message, node=node.id if node else None, severity=severity
    )
    return source_copy.problems[0]
