"""Finds and runs pins, and updates their expected results."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from dejarun import reports
from dejarun.common.errors import Failure, InvalidWorkflow, NotFound, UsageError
from dejarun.common.suggestions import format_suggestion
from dejarun.pins.format import (
    NO_FAILURE,
    SUFFIX,
    ExpectedResult,
    ExpectedRun,
    Pin,
    RunPin,
    mask_pin_part,
    parse_pin,
    replace_expected,
)
from dejarun.pins.replay import execute_pin
from dejarun.pins.run_replay import iter_run_changes, replay_run_pin
from dejarun.reports.shapes import ChangeJson, FailureJson
from dejarun.rerun.diff import Change
from dejarun.rerun.result import RerunResult
from dejarun.rerun.target import check_node
from dejarun.workflow.loader import SUFFIXES
from dejarun.workflow.model import Workflow
from dejarun.workflow.source import Source
from dejarun.workflow.yaml_reader import read_yaml

if TYPE_CHECKING:
    from dejarun.project import Project

_NewExpected = ExpectedResult | ExpectedRun | None
"""The value that `--update` stores; None if the pin is current or its workflow fails."""

_RENAME_HINT = "If it was renamed, change `{}` in the pin; else delete the pin."
_UPDATE_NOTE = "If the change is meant, `dejarun test --update` accepts it."
_REPIN_NOTE = (
    "The pin holds only what the node read when it was made. If the node reads more now, pin the "
    "step again."
)


class PinResultJson(TypedDict):
    file: str
    status: Literal["passed", "failed", "updated", "unreadable"]
    workflow: str | None
    node: str | None
    message: str | None
    error: FailureJson | None
    changes: list[ChangeJson]
    """Up to 200 differences from the expected result."""
    notes: list[str]
    seconds: float
    more_changes: bool


@dataclass
class PinResult:
    file: str
    status: Literal["passed", "failed", "updated", "unreadable"] = "passed"
    workflow: str | None = None
    node: str | None = None
    message: str | None = None
    """The reason why the pin did not pass."""
    error: Failure | None = None
    changes: list[Change] = field(default_factory=list)
    """Differences from the expected to the actual result; at most `MAX_CHANGES + 1`."""
    notes: list[str] = field(default_factory=list)
    seconds: float = 0

    @property
    def ok(self) -> bool:
        return self.status in ("passed", "updated")

    def to_json(self) -> PinResultJson:
        reported_changes = self.changes[: reports.MAX_CHANGES]
        return {
            "file": self.file,
            "status": self.status,
            "workflow": self.workflow,
            "node": self.node,
            "message": self.message,
            "error": reports.serialize_failure(self.error),
            "changes": reports.serialize_changes(reported_changes),
            "notes": self.notes,
            "seconds": self.seconds,
            "more_changes": len(self.changes) > len(reported_changes),
        }


def find_pins(project: Project, paths: Iterable[Path] = ()) -> list[Path]:
    """Return the pin files for `paths` (pins, workflows or directories); by default, all pins."""
    loader = project.services.loader
    pin_files: list[Path] = []
    for path in [(project.root / path).resolve() for path in paths] or [project.root]:
        if path.is_dir():
            pin_files += loader.list_files((SUFFIX,), path)
        elif not path.exists():
            raise NotFound(f"There is no file or directory {loader.get_display_path(path)}.")
        elif path.name.endswith(SUFFIXES):
            pin_files += [
                pin
                for pin in loader.list_files((SUFFIX,))
                if _may_belong_to_workflow(project, pin, path)
            ]
        else:
            pin_files.append(path)
    return list(dict.fromkeys(pin_files))


async def run_pin(project: Project, file: Path, *, update: bool = False) -> PinResult:
    """Run the pin in `file` as a test. With `update`, save a differing result as the expected one,
    unless the node or workflow failed."""
    start_time = time.perf_counter()
    result = PinResult(project.services.loader.get_display_path(file))
    try:
        source = read_pin_source(project, file)
        pin = parse_pin(source)
    except UsageError as error:
        result.status, result.message = "unreadable", error.message
        return result
    result.workflow = pin.workflow
    try:
        if isinstance(pin, Pin):
            result.node = pin.node
            workflow = await _load_pin_workflow(project, file, pin)
            new_expected = await _run_step_pin(project, workflow, pin, result)
        else:
            workflow = await _load_workflow_file(project, file, pin.workflow)
            new_expected = await _run_whole_run_pin(project, workflow, pin, result)
    except UsageError as error:
        result.status, result.message = "failed", error.message
        return result
    if update and new_expected:
        _write_atomically(file, replace_expected(source, new_expected))
        result.status, result.message, result.notes = "updated", None, result.notes[:-1]
    result.seconds = time.perf_counter() - start_time
    return result


async def _run_step_pin(
    project: Project, workflow: Workflow, pin: Pin, result: PinResult
) -> _NewExpected:
    rerun_result = await execute_pin(project.services, workflow, pin)
    actual = mask_pin_part(project.services, ExpectedResult.from_result(rerun_result))
    _compare_with_expected(result, pin, rerun_result, actual)
    is_outdated = result.changes or pin.expect == NO_FAILURE
    return actual if is_outdated and not rerun_result.error else None


async def _run_whole_run_pin(
    project: Project, workflow: Workflow, pin: RunPin, result: PinResult
) -> _NewExpected:
    services = project.services.select_for_rerun(pin.environment)
    replay_result, actual = await replay_run_pin(services, workflow, pin)
    if failures := replay_result.failures:
        result.status, result.error, result.message = "failed", failures[0], failures[0].message
        return None
    result.changes = list(islice(iter_run_changes(pin.expect, actual), reports.MAX_CHANGES + 1))
    if not result.changes:
        return None
    result.status, result.message = "failed", "The writes or results are not the expected ones."
    if actual.unverified_count > pin.expect.unverified_count:
        result.notes.append(
            f"`{replay_result.unverified[0]}` has no recorded response now, so the steps that "
            "depend on it are not tested. Pin a new run to test them."
        )
    result.notes.append(_UPDATE_NOTE)
    return actual


def _compare_with_expected(
    result: PinResult, pin: Pin, rerun_result: RerunResult, actual: ExpectedResult
) -> None:
    result.notes = list(rerun_result.warnings)
    if rerun_result.error:
        result.status, result.error, result.message = (
            "failed",
            rerun_result.error,
            rerun_result.error.message,
        )
        if (
            pin.trimmed and rerun_result.error.kind == "missing-path"
        ) or rerun_result.error.kind == "not-pinned":
            result.notes.append(_REPIN_NOTE)
    elif not isinstance(pin.expect, ExpectedResult):
        result.notes.append("It no longer fails. `dejarun test --update` records its result.")
    else:
        rerun_result.before = pin.expect.to_baseline()
        rerun_result.outputs, rerun_result.config, rerun_result.variables = (
            actual.outputs or {},
            actual.config,
            actual.variables,
        )
        result.changes = list(islice(rerun_result.changes(), reports.MAX_CHANGES + 1))
        if result.changes:
            subject = "result" if rerun_result.executed else "resolved config"
            result.status, result.message = "failed", f"The {subject} is not the expected one."
            result.notes.append(_UPDATE_NOTE)


def read_pin_source(project: Project, file: Path) -> Source:
    loader = project.services.loader
    return read_yaml(loader.read_file(file), loader.get_display_path(file), project.services.limits)


def _may_belong_to_workflow(project: Project, pin: Path, workflow: Path) -> bool:
    try:
        return (
            pin.parent / parse_pin(read_pin_source(project, pin)).workflow
        ).resolve() == workflow
    except UsageError:
        return pin.parent == workflow.parent  # so that an unreadable pin is reported


async def _load_workflow_file(project: Project, pin_file: Path, relative_path: str) -> Workflow:
    path = pin_file.parent / relative_path
    if not path.is_file():
        raise NotFound(f"The workflow {relative_path} is gone. {_RENAME_HINT.format('workflow')}")
    return await project.load(path)


async def _load_pin_workflow(project: Project, file: Path, pin: Pin) -> Workflow:
    workflow = await _load_workflow_file(project, file, pin.workflow)
    if pin.node not in workflow.by_id:
        if not workflow.source.complete:
            raise InvalidWorkflow(workflow.errors)
        suggestion = format_suggestion(pin.node, workflow.by_id)
        raise NotFound(
            f"The node `{pin.node}` is gone from {pin.workflow}{suggestion} "
            f"{_RENAME_HINT.format('node')}"
        )
    check_node(workflow, workflow.by_id[pin.node])
    return workflow


def _write_atomically(file: Path, text: str) -> None:
    """Replace `file` with `text` by an atomic rename, so that a full disk cannot truncate it."""
    temporary_file = file.with_name(f".{file.name}.new")
    try:
        temporary_file.write_text(text, encoding="utf-8", newline="")
        temporary_file.replace(file)
    except OSError as error:
        temporary_file.unlink(missing_ok=True)
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
