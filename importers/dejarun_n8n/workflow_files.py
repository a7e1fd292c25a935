"""Writes converted workflows into a project, and overwrites nothing."""

from __future__ import annotations

import os
import re
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import yaml

from dejarun import DejarunError, Problem, Project, UsageError, Workflow
from dejarun.common.durable_files import append_to_file
from dejarun.common.errors import Conflict
from dejarun.config.settings import Settings
from dejarun.workflow.source import Source
from dejarun_n8n.conversion import Conversion, convert_workflow
from dejarun_n8n.conversion.converter import derive_workflow_name
from dejarun_n8n.conversion.credentials import Declarations, format_declarations
from dejarun_n8n.conversion.identifiers import make_unique
from dejarun_n8n.handback.baselines import save_baseline
from dejarun_n8n.mappings.base import WorkflowReference
from dejarun_n8n.model import parse_workflow

_SUFFIX = ".flow.yaml"
_IDENTITY_LINE = re.compile(r"^(name|id):[ \t]+(\S.*)$", re.MULTILINE)


@dataclass(frozen=True)
class ImportedWorkflow:
    file: Path
    conversion: Conversion
    is_file_new: bool


class _WorkflowFile(NamedTuple):
    path: Path
    name: str
    n8n_id: str | None


def import_workflows(
    project: Project,
    workflows: Sequence[Any],
    output_file: Path | None = None,
    *,
    directory: Path | None = None,
    default_name: str | None = None,
    reuse_existing: bool = False,
    version_time: float | None = None,
    file_index: WorkflowFileIndex | None = None,
    **options: Any,
) -> list[ImportedWorkflow]:
    """Convert the n8n workflow objects `workflows`, write their files, and declare credentials.

    A file is named after its workflow, or else `default_name`, and is created in `directory`, by
    default the project's. A workflow that already has a file is an error, unless `reuse_existing`
    is set, which leaves that file as it is. `options` are passed to `convert_workflow`. If one
    workflow is refused, nothing is written. `version_time` is the Unix time at which n8n had these
    versions, by default now. Consecutive imports can share a `file_index`.
    """
    if output_file and len(workflows) > 1:
        raise UsageError(f"`-o` names one file, but there are {len(workflows)} workflows.")
    file_index = file_index or WorkflowFileIndex(project, directory)
    files = [
        file_index.plan_file(data, output_file, default_name, reuse_existing) for data in workflows
    ]
    file_index.planned_paths = {file.path for file in files}
    settings = project.settings.reread_file()
    declarations: Declarations = {}
    results = []
    for data, file in zip(workflows, files, strict=True):
        conversion = convert_workflow(
            data,
            file.name,
            existing_credentials=settings.credential_tables | declarations,
            resolve_workflow=partial(file_index.find_path, caller=file),
            **options,
        )
        if len(conversion.text.encode()) > (max_bytes := project.limits.file_bytes):
            raise UsageError(
                f"The workflow `{file.name}` would be larger than {max_bytes:,} bytes "
                "(`limits.file_bytes`). Nothing was imported."
            )
        declarations |= conversion.credentials
        results.append(ImportedWorkflow(file.path, conversion, not os.path.lexists(file.path)))
    _write_files(settings, results, declarations)
    for result in results:
        save_baseline(
            project, result.conversion, version_time or time.time(), is_file_new=result.is_file_new
        )
    return results


def import_workflow(
    project: Project, data: Any, output_file: Path | None = None, **options: Any
) -> ImportedWorkflow:
    """Import one workflow. `options` are those of `import_workflows`."""
    return import_workflows(project, [data], output_file, **options)[0]


def find_imported_name(project: Project, n8n_id: str) -> str | None:
    """Return the `name` in the file of the n8n workflow `n8n_id`, or None if it has no file."""
    return next((f.name for f in _iterate_workflow_files(project) if f.n8n_id == n8n_id), None)


async def list_problems(
    project: Project, imports: Sequence[ImportedWorkflow]
) -> list[list[Problem]]:
    """Return, for each import, the problems of `check` and those of its conversion.

    All files are checked in one call, because each call reads every workflow of the project.
    """
    if not imports:
        return []
    async with Project(project.root) as reopened:  # to read the new credential declarations
        workflows = {file: await reopened.load(file) for file in {each.file for each in imports}}
        problems_by_file: dict[str, list[Problem]] = {}
        for problem in await reopened.check(workflows.values()):
            problems_by_file.setdefault(problem.file, []).append(problem)
        results = []
        for imported in imports:
            workflow = workflows[imported.file]
            checked = (await reopened.services.loader.load_with_callees(workflow))[1]
            checked = list(dict.fromkeys(checked + problems_by_file.get(workflow.source.name, [])))
            results.append(_add_conversion_problems(imported, workflow, checked))
    return results


def _add_conversion_problems(
    imported: ImportedWorkflow, workflow: Workflow, checked: list[Problem]
) -> list[Problem]:
    source = Source(workflow.source.text, workflow.source.name)
    for problem in imported.conversion.problems:
        placement = imported.conversion.nodes.get(problem.node_name or "")
        node = workflow.by_id.get(placement.id) if placement else None
        source.report_problem(
            node.get_span() if node else workflow.source.get_key_span(("name",)),
            "opaque" if problem.kind == "opaque" else f"n8n-{problem.kind}",
            f"{problem.node_name}: {problem.message}" if problem.node_name else problem.message,
            node=node.id if node else None,
            severity="warning",
        )
    # The conversion's warning of an opaque node has the reason, so it replaces that of `check`.
    explained = {problem.node for problem in source.problems if problem.code == "opaque"}
    checked = [p for p in checked if not (p.node in explained and p.code == "not-executable")]
    return sorted(checked + source.problems, key=lambda p: (p.file, p.line, p.column))


class N8nImportJson(TypedDict):
    file: str
    """The workflow file."""
    run: str | None
    """The id of the run, if an execution was imported."""
    nodes: dict[str, str]
    """The id of each node, by its name in n8n."""
    opaque: list[str]
    """The names of the nodes that could not be converted."""
    problems: list[Problem]


def serialize_import(
    project: Project,
    imported: ImportedWorkflow,
    problems: Sequence[Problem],
    run: str | None = None,
) -> N8nImportJson:
    """Return the result of `dejarun import --json`. `run` is the id of an imported execution."""
    return {
        "file": project.services.loader.get_display_path(imported.file),
        "run": run,
        "nodes": {name: placement.id for name, placement in imported.conversion.nodes.items()},
        "opaque": imported.conversion.opaque_names,
        "problems": list(problems),
    }


class WorkflowFileIndex:
    """The project's workflow files, read once, and those that imports will add to `directory`."""

    def __init__(self, project: Project, directory: Path | None) -> None:
        self._directory = (directory or project.root).resolve()
        self._files_by_id: dict[str | None, list[_WorkflowFile]] = {}
        self._workflow_names: set[str] = set()
        self._reserved_names = {p.name.removesuffix(_SUFFIX) for p in self._directory.glob("*")}
        """The names of workflows, and those that a file in `directory` has."""
        self.planned_paths: set[Path] = set()
        """The files of the current import. An earlier import that was refused wrote none."""
        for file in _iterate_workflow_files(project):
            self._add_file(file)

    def _add_file(self, file: _WorkflowFile) -> None:
        self._workflow_names.add(file.name)
        self._reserved_names.add(file.name)
        if file.path.parent == self._directory:
            self._reserved_names.add(file.path.name.removesuffix(_SUFFIX))
        if file.n8n_id:
            self._files_by_id.setdefault(file.n8n_id, []).append(file)

    def plan_file(
        self, data: Any, output_file: Path | None, default_name: str | None, reuse_existing: bool
    ) -> _WorkflowFile:
        workflow = parse_workflow(data)
        path = output_file and output_file.parent.resolve() / output_file.name
        earlier = self._files_by_id.get(workflow.id, [])
        if existing := next((f for f in earlier if path in (None, f.path)), None):
            if reuse_existing:
                return existing
            path = existing.path
        if path and (existing or os.path.lexists(path)):
            raise Conflict(
                f"{os.path.relpath(path)} already exists, and an import overwrites nothing. "
                "Delete it, or name another file with `-o`."
            )
        taken = self._workflow_names if path else self._reserved_names
        name = make_unique(derive_workflow_name(workflow.name or default_name), taken, "-")
        file = _WorkflowFile(path or self._directory / f"{name}{_SUFFIX}", name, workflow.id)
        self._add_file(file)
        return file

    def find_path(self, reference: WorkflowReference, caller: _WorkflowFile) -> str | None:
        """Return the path of the file for `reference`, relative to `caller`."""
        for file in (caller, *self._files_by_id.get(str(reference.n8n_id), ())):
            is_available = file.path in self.planned_paths or file.path.exists()
            if file.n8n_id == str(reference.n8n_id) and is_available:
                return Path(os.path.relpath(file.path, caller.path.parent)).as_posix()
        return None


def _iterate_workflow_files(project: Project) -> Iterator[_WorkflowFile]:
    """Read only `name` and `id` of each file, which may be an invalid draft."""
    for path in project.list_workflow_files():
        keys = {"name": path.name.partition(".flow")[0]}
        with suppress(DejarunError):
            for key, text in _IDENTITY_LINE.findall(project.read_file(path)):
                with suppress(yaml.YAMLError, RecursionError):
                    keys[key] = str(yaml.load(text, yaml.BaseLoader))
        yield _WorkflowFile(path, keys["name"], keys.get("id"))


def _write_files(
    settings: Settings, results: list[ImportedWorkflow], declarations: Declarations
) -> None:
    addition = _format_settings_addition(settings, declarations)
    created: set[Path] = set()
    try:
        for result in results:
            if result.is_file_new and result.file not in created:
                result.file.parent.mkdir(parents=True, exist_ok=True)
                with result.file.open("xb") as file:
                    created.add(result.file)
                    file.write(result.conversion.text.encode())
        # Without `dejarun.toml` or `.git`, a file in a subdirectory would be in another project.
        is_unmarked = not settings.file.exists() and not (settings.root / ".git").exists()
        if addition or (is_unmarked and any(path.parent != settings.root for path in created)):
            append_to_file(settings.file, lambda _: addition.encode())
    except OSError as error:
        for path in created:
            path.unlink()
        raise UsageError(
            f"{error.filename or 'A file'} cannot be written: {error.strerror}. "
            "Nothing was imported."
        ) from None


def _format_settings_addition(settings: Settings, declarations: Declarations) -> str:
    if not declarations:
        return ""
    text = settings.file.read_text("utf-8-sig") if settings.file.exists() else ""
    separator = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    addition = (
        f"{separator}# Imported from n8n. Set each `env` variable, in the environment or in .env.\n"
        + format_declarations(declarations)
    )
    try:
        tomllib.loads(text + addition)
    except tomllib.TOMLDecodeError:
        raise UsageError(
            f"{settings.file}: credentials cannot be added. Write each existing one as a table, "
            "[credentials.NAME]. Nothing was imported."
        ) from None
    return addition
