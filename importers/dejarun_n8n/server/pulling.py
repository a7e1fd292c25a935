"""Selects executions on an n8n server, and imports them with their sub-executions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dejarun import NotFound, Project, UsageError, format_suggestion
from dejarun.http.downloads import ServerUnreachable
from dejarun_n8n.executions import ImportedExecution, import_executions
from dejarun_n8n.executions.format import Execution, parse_executions
from dejarun_n8n.server.client import FAILURE_STATUSES, ApiError, ExecutionSummary, N8nClient
from dejarun_n8n.workflow_files import WorkflowFileIndex

_MAX_SUB_EXECUTIONS = 100


@dataclass
class PullResult:
    executions: list[ImportedExecution] = field(default_factory=list)
    """The selected executions, newest first."""
    sub_executions: list[ImportedExecution] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The reason for each execution or sub-execution that was not imported."""


@dataclass(frozen=True)
class PulledExecution:
    execution: ImportedExecution
    sub_executions: list[ImportedExecution]
    skipped: list[str]
    parent_id: str | None
    """The id of the execution that called this one."""
    failed_node_start: float | None
    """The Unix time at which the node run that failed this execution started."""


async def pull_executions(
    project: Project,
    client: N8nClient,
    selector: str,
    *,
    workflow: str | None = None,
    count: int = 1,
    directory: Path | None = None,
) -> PullResult:
    """Import the execution with the id `selector`, or the `count` that it selects.

    `selector` is an id, `last` or `last-failed`. `workflow` is a workflow's file, or its name or id
    in n8n. Raises UsageError if no execution can be imported.
    """
    if selector in ("last", "last-failed"):
        ids = await _select_executions(project, client, selector, workflow, count)
    elif not (selector.isascii() and selector.isdecimal()):
        raise UsageError(f"`{selector}` is not last, last-failed or the id of an n8n execution.")
    elif workflow or count != 1:
        raise UsageError("`--workflow` and `--runs` apply only to last and last-failed.")
    else:
        ids = [selector]
    result, file_index = PullResult(), WorkflowFileIndex(project, directory)
    sub_executions: dict[str, ImportedExecution] = {}
    for execution_id in ids:
        if imported := sub_executions.pop(execution_id, None):
            result.executions.append(imported)
            continue
        try:
            data = await client.fetch_execution(execution_id)
            pulled = await import_with_sub_executions(project, client, data, file_index)
        except UsageError as error:
            if len(ids) == 1 or is_server_error(error):
                raise
            result.skipped.append(error.message)
        else:
            result.executions.append(pulled.execution)
            result.skipped += pulled.skipped
            sub_executions |= {each.execution_id: each for each in pulled.sub_executions}
    selected_ids = set(ids)
    result.sub_executions = [each for id, each in sub_executions.items() if id not in selected_ids]
    if not result.executions:
        raise UsageError("\n".join(result.skipped))
    return result


def is_server_error(error: UsageError) -> bool:
    """Return whether `error` would also occur for any other execution."""
    if isinstance(error, ApiError):
        return error.http_status in (401, 403, 429, 502, 503, 504)
    return isinstance(error, ServerUnreachable)


async def import_with_sub_executions(
    project: Project,
    client: N8nClient,
    data: bytes,
    file_index: WorkflowFileIndex | None = None,
) -> PulledExecution:
    """Import the execution `data` and its sub-executions.

    A sub-execution that cannot be fetched or imported is skipped.
    """
    name = str(client.url)
    parsed = parse_executions(data, name)
    documents, pending = [(name, data)], _list_sub_execution_ids(parsed)
    parent_id, failed_node_start = _get_parent_id(parsed[0]), _get_failed_node_start(parsed[0])
    del parsed  # the import parses `data` again, which would double the memory
    skipped: list[str] = []
    visited: set[str] = set()
    byte_count = len(data)
    while pending:
        if (execution_id := pending.pop(0)) in visited:
            continue
        if len(visited) == _MAX_SUB_EXECUTIONS or byte_count > project.limits.import_bytes:
            skipped.append(
                f"Only {len(visited)} sub-executions were fetched. Pull others by their id, such "
                f"as {execution_id}."
            )
            break
        visited.add(execution_id)
        try:
            sub_data = await client.fetch_execution(execution_id)
            pending += _list_sub_execution_ids(parse_executions(sub_data, name))
        except UsageError as error:
            if is_server_error(error):
                raise
            skipped.append(f"Sub-execution {execution_id}: {error.message}")
        else:
            documents.append((name, sub_data))
            byte_count += len(sub_data)
    try:
        imported = await import_executions(project, documents, file_index=file_index)
    except UsageError as error:
        if len(documents) == 1:
            raise
        imported = await import_executions(project, documents[:1], file_index=file_index)
        skipped.append(f"Sub-executions: {error.message}")
    return PulledExecution(imported[0], imported[1:], skipped, parent_id, failed_node_start)


def _get_parent_id(execution: Execution) -> str | None:
    parent = execution.data.parent_execution if execution.data else None
    return str(parent.execution_id) if parent and parent.execution_id else None


def _get_failed_node_start(execution: Execution) -> float | None:
    result = execution.result
    tasks = (result.run_data or {}).get(result.last_node_executed or "") or [None]
    return tasks[-1].start_time / 1000 if tasks[-1] and tasks[-1].error else None


def _list_sub_execution_ids(executions: Sequence[Execution]) -> list[str]:
    """Return the ids of the direct sub-executions, those of the latest node runs first."""
    tasks = [
        task
        for execution in executions
        for node_tasks in (execution.result.run_data or {}).values()
        for task in node_tasks or ()
        if task
    ]
    tasks.sort(key=lambda task: -task.start_time)

    def iterate_ids() -> Iterator[Any]:
        for task in tasks:
            yield (task.error or {}).get("executionId")
            # A node that calls once for each item names each sub-execution in its items.
            ports = (port for ports in (task.data or {}).values() for port in ports or ())
            items = (item for port in ports for item in port or () if item)
            for metadata in (task.metadata, *(item.metadata for item in items)):
                if metadata and metadata.sub_execution:
                    yield metadata.sub_execution.execution_id

    ids = dict.fromkeys(str(id) for id in iterate_ids() if str(id).isdecimal())
    return [id for id in ids if all(id != str(execution.id) for execution in executions)]


async def _select_executions(
    project: Project, client: N8nClient, selector: str, workflow: str | None, count: int
) -> list[str]:
    workflow_id = await _find_workflow_id(project, client, workflow) if workflow else None
    summaries: list[ExecutionSummary] = []
    for status in FAILURE_STATUSES if selector == "last-failed" else (None,):
        matches: list[ExecutionSummary] = []
        async for page in client.iterate_executions(status, workflow_id, max(count, 20)):
            matches += (s for s in page if status or (s.stopped_at and not s.wait_till))
            if len(matches) >= count:
                break
        summaries += matches
    if not summaries:
        kind = "failed" if selector == "last-failed" else "finished"
        scope = f" of `{workflow}`" if workflow else ""
        raise NotFound(
            f"{client.url} has no {kind} execution{scope}. n8n lists only those that a workflow's "
            "settings save, and deletes them after 14 days by default."
        )
    summaries.sort(key=lambda summary: -summary.stop_seconds)
    return [str(summary.id) for summary in summaries[:count]]


async def _find_workflow_id(project: Project, client: N8nClient, name: str) -> str:
    for file in project.list_workflow_files():
        if file.resolve() == Path(name).resolve() and (id := (await project.load(file)).id):
            return id
    try:
        workflows = await client.list_workflows()
    except ApiError as error:
        if error.http_status == 403:  # the key lacks workflow:list, but an id needs no look-up
            async for page in client.iterate_executions(None, name, 1):
                if page:
                    return name
        raise
    ids = [str(w.id) for w in workflows if name == str(w.id)] or [
        str(w.id) for w in workflows if name.casefold() == w.name.casefold()
    ]
    if len(ids) > 1:
        raise UsageError(f"Several workflows are named `{name}`. Use an id: {', '.join(ids)}.")
    if not ids:
        suggestion = format_suggestion(name, [workflow.name for workflow in workflows])
        raise NotFound(f"{client.url} has no workflow `{name}`{suggestion}")
    return ids[0]
