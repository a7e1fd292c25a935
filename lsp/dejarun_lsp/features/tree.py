"""The tree of runs and steps. Each item's id encodes its location, so no state is kept."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from dejarun import DejarunError, Project, RecordedRun, RunInfo, RunStatus, Step
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.formatting import describe_wait, summarize_run, summarize_step
from dejarun_lsp.projects import Projects

_RUN_PAGE_SIZE = 50
_PAGE_SIZE = 100
# A run with one of these statuses stays listed, however many newer runs have completed.
_OPEN_STATUSES = (RunStatus.FAILED, RunStatus.PAUSED, RunStatus.RUNNING)


class TreeArguments(msgspec.Struct, rename="camel"):
    parent: str | None = None
    workflow: str | None = None
    status: RunStatus | None = None
    page_count: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1


async def list_tree_children(projects: Projects, arguments: TreeArguments) -> list[Json]:
    if arguments.parent is None:
        return await _list_run_items(projects, arguments)
    return await _list_step_items(projects, arguments.parent)


async def list_workflow_names(projects: Projects) -> list[str]:
    """Return the sorted workflow names by which the tree of runs can be filtered."""
    names = set()
    for project in projects:
        names |= {run.workflow for run in await project.runs(limit=_RUN_PAGE_SIZE)}
        for file in project.list_workflow_files():
            with suppress(DejarunError):  # reported when the file is opened
                names.add((await project.load(file)).name)
    return sorted(names)


async def _list_run_items(projects: Projects, arguments: TreeArguments) -> list[Json]:
    """List waiting runs, then the others newest first, then an item that loads the next page."""
    limit = _RUN_PAGE_SIZE * arguments.page_count
    runs: dict[tuple[Project, str], RunInfo] = {}
    has_more = False
    for project in projects:
        for status in [arguments.status] if arguments.status else [None, *_OPEN_STATUSES]:
            page = await project.runs(arguments.workflow, status=status, limit=limit + 1)
            has_more |= len(page) > limit
            runs |= {(project, run.id): run for run in page[:limit]}
    ordered = sorted(runs.items(), key=lambda pair: (not pair[1].waiting, -pair[1].started))
    items = [_build_run_item(project, run) for (project, _), run in ordered]
    if has_more:
        command = {"title": "Show older runs", "command": "dejarun.runs.showMore"}
        item = _build_tree_item(["more"], "Show older runs…", "", "more")
        items.append(item | {"expandable": False, "command": command})
    return items


def _build_run_item(project: Project, run: RunInfo) -> Json:
    id, label = [str(project.root), run.id, ""], f"{run.workflow} {run.short_id}"
    item = _build_tree_item(id, label, summarize_run(run), run.status)
    item["description"] = describe_wait(run) or item["description"]
    lines = [
        label,
        summarize_run(run),
        describe_wait(run),
        run.error.message if run.error else None,
    ]
    arguments = [{"uri": (project.root / run.file).resolve().as_uri(), "run": run.id}]
    return item | {
        "tooltip": "\n".join(filter(None, lines)),
        "context": f"run.{'imported' if run.origin == 'imported' else run.status}",
        "command": {"title": "Open", "command": "dejarun.openRun", "arguments": arguments},
    }


async def _list_step_items(projects: Projects, parent: str) -> list[Json]:
    root, run, address, *page = json.loads(parent)
    project = projects.get_project(Path(root))
    record = await project.record(run)
    children = record.step_table.list_children(address)
    first, last = page or (0, len(children))
    size = 1
    while (last - first) / size > _PAGE_SIZE:
        size *= _PAGE_SIZE
    if size == 1:
        return [_build_step_item(project, record, step) for step in children[first:last]]
    failed_indexes = record.step_table.list_failed_child_indexes(address)
    groups = []
    for start in range(first, last, size):
        stop = min(start + size, last)
        status = "failed" if any(start <= index < stop for index in failed_indexes) else "completed"
        label = f"{_get_step_label(children[start])} … {_get_step_label(children[stop - 1])}"
        groups.append(_build_tree_item([root, run, address, start, stop], label, "", status))
    return groups


def _get_step_label(step: Step) -> str:
    return step.address.rpartition("/")[2]


def _build_step_item(project: Project, record: RecordedRun, step: Step) -> Json:
    id = [str(project.root), record.id, step.address]
    item = _build_tree_item(id, _get_step_label(step), summarize_step(step), step.status)
    is_iteration = _get_step_label(step).isdecimal()
    item["expandable"] = is_iteration or step.type in ("loop", "call")
    if not is_iteration:
        uri = record.get_snapshot_file(record.get_snapshot(step)).as_uri()
        arguments = [{"uri": uri, "run": record.id, "step": step.address}]
        item["command"] = {"title": "Show", "command": "dejarun.goToStep", "arguments": arguments}
    return item


def _build_tree_item(
    id: list[str | int] | list[str], label: str, summary: str, status: str
) -> Json:
    description = summary.partition(" ")[2]  # the item's icon replaces the status symbol
    return {
        "id": json.dumps(id),
        "label": label,
        "description": description,
        "status": status,
        "expandable": True,
    }
