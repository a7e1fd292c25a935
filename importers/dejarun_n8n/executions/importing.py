"""Imports executions into a project: the file of each workflow, and a run for each execution."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from dejarun import Project
from dejarun.common.errors import NotFound, UsageError
from dejarun.records.entries import RunInfo
from dejarun.workflow.model import Workflow
from dejarun_n8n.conversion.opaque import OPAQUE
from dejarun_n8n.executions.format import Execution, parse_executions
from dejarun_n8n.executions.node_runs import check_node_runs
from dejarun_n8n.executions.run_builder import build_run, derive_run_id
from dejarun_n8n.executions.sub_executions import link_execution
from dejarun_n8n.model import MAIN, InvalidN8nData, parse_workflow
from dejarun_n8n.workflow_files import ImportedWorkflow, WorkflowFileIndex, import_workflow


@dataclass(frozen=True)
class ImportedExecution:
    execution_id: str
    run: RunInfo
    workflow: ImportedWorkflow
    outcome: Literal["imported", "known"]
    """`known` if the history already had the run."""
    has_different_file: bool
    """Whether the workflow's existing file differs from the version that n8n executed."""


async def import_executions(
    project: Project,
    documents: Iterable[tuple[str, bytes]],
    output_file: Path | None = None,
    *,
    directory: Path | None = None,
    file_index: WorkflowFileIndex | None = None,
) -> list[ImportedExecution]:
    """Import the executions in `documents`, and return a result for each, in the same order.

    A document is a name for error messages, and a response of n8n's API: one execution, or a page
    of them, with data. A workflow that has no file yet gets one in `directory`, by default the
    project's, or at `output_file`, which applies to the first one that is no sub-workflow. If an
    execution is refused, UsageError is raised and nothing is imported. `file_index` replaces
    `directory`, so that consecutive calls read the project's files once.
    """
    executions = [e for name, data in documents for e in _parse_document(project, name, data)]
    ordered = sorted(executions, key=lambda e: (not _has_parent(e), -e.start_seconds))
    main = next((e for e in executions if not _has_parent(e)), None) or ordered[-1]
    file_index = file_index or WorkflowFileIndex(project, directory)
    results = {}
    # A sub-workflow comes before its caller, whose node can then call the sub-workflow's file.
    for execution in ordered:
        file = output_file if execution.workflow_id == main.workflow_id else None
        results[id(execution)] = await _import_execution(project, execution, file, file_index)
    return [results[id(execution)] for execution in executions]


def _has_parent(execution: Execution) -> bool:
    return bool(execution.data and execution.data.parent_execution)


def _parse_document(project: Project, name: str, data: bytes) -> Sequence[Execution]:
    if len(data) > (max_bytes := project.limits.import_bytes):
        raise UsageError(f"{name} is larger than {max_bytes:,} bytes (`limits.import_bytes`).")
    executions = parse_executions(data, name)
    for execution in executions:
        try:
            check_node_runs(execution, parse_workflow(execution.workflow_data))
        except InvalidN8nData as error:
            raise UsageError(f"{name} is damaged. {error.message} Nothing was imported.") from None
    return executions


async def _import_execution(
    project: Project, execution: Execution, output_file: Path | None, file_index: WorkflowFileIndex
) -> ImportedExecution:
    imported, existing = await _import_workflow(project, execution, output_file, file_index)
    history, run_id, conversion = (
        project.services.history,
        derive_run_id(execution),
        imported.conversion,
    )
    is_known = await _has_run(project, run_id)
    if not is_known:
        workflow = await project.load(imported.file, conversion.text)
        built = await build_run(project.services, execution, conversion, workflow)
        is_known = await history.imports.import_run(*built) != "imported"
    await link_execution(history, execution)
    return ImportedExecution(
        str(execution.id),
        await project.find_run(run_id),
        imported,
        "known" if is_known else "imported",
        existing is not None and existing.source.text != conversion.text,
    )


async def _has_run(project: Project, run_id: str) -> bool:
    try:
        await project.find_run(run_id)
    except NotFound:
        return False
    return True


async def _import_workflow(
    project: Project, execution: Execution, output_file: Path | None, file_index: WorkflowFileIndex
) -> tuple[ImportedWorkflow, Workflow | None]:
    """Convert the workflow of `execution`. Also return its file's content, if that existed."""
    data = dict(execution.workflow_data or {})
    data["id"] = data.get("id") or execution.workflow_id
    output_counts = {
        name: max((len((task.data or {}).get(MAIN) or ()) for task in tasks if task), default=0)
        for name, tasks in (execution.result.run_data or {}).items()
        if tasks
    }
    convert = partial(
        import_workflow,
        project,
        data,
        output_file,
        file_index=file_index,
        reuse_existing=True,
        version_time=execution.start_seconds,
        output_counts=output_counts,
    )
    opaque_reasons = _find_item_calls(data)
    imported = convert(opaque_reasons=opaque_reasons)
    if imported.conversion.credentials:
        project.services.apply_settings(project.settings.reread_file())
    if imported.is_file_new:
        return imported, None
    existing = await project.load(imported.file)
    # A replay of the file needs the recorded output of each node that is opaque there.
    file_reasons = {
        node.name: "it is opaque in the workflow's file"
        for node in existing.by_id.values()
        if node.type == OPAQUE and node.name and node.name not in imported.conversion.opaque_names
    }
    if file_reasons:
        imported = convert(opaque_reasons=opaque_reasons | file_reasons)
    return imported, existing


def _find_item_calls(data: dict[str, Any]) -> dict[str, str]:
    """Return the reason to stay opaque for each node that calls a workflow once for each item."""
    return {
        name: "the execution records its calls for all items as one step"
        for name, node in parse_workflow(data).nodes.items()
        if node.type.endswith(".executeWorkflow") and node.parameters.get("mode") == "each"
    }
