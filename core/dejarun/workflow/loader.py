"""Loading, validation and caching of a project's workflow files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from cachetools import FIFOCache

from dejarun.common.errors import InvalidWorkflow, Problem, UsageError
from dejarun.common.items import Json
from dejarun.common.text_files import read_text
from dejarun.config.settings import Limits, Settings
from dejarun.nodes.base import NodeType
from dejarun.sandbox.pool import Sandbox
from dejarun.secrets import Secrets
from dejarun.workflow.credential_check import (
    check_credentials,
    list_secret_variables,
    require_shared_credentials,
)
from dejarun.workflow.data_flow import check_called_shell_scripts, check_shell_scripts
from dejarun.workflow.executability import check_executability, require_executable
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.parse import get_default_name, parse_workflow
from dejarun.workflow.plain_scalars import AMBIGUITY_CODES, downgrade_ambiguities
from dejarun.workflow.settings_check import check_setting_references, list_settings_secrets
from dejarun.workflow.source import Source, Span
from dejarun.workflow.syntax import SyntaxChecker
from dejarun.workflow.yaml_reader import read_yaml

SUFFIXES = (".flow.yaml", ".flow.yml")
_EXCLUDED_DIRECTORIES = ("node_modules", "site-packages", "__pycache__")
_CACHE_SIZE = 16
_UNCACHED_CODES = ("unknown-type", *AMBIGUITY_CODES)
"""The problem codes that disable caching, because they depend on more than the file's text."""


class ModuleResolver(Protocol):
    """Turns the JavaScript modules of a workflow into node types."""

    def create_node_type(self, name: str, source: str) -> NodeType[Any]: ...

    async def check_workflow(self, workflow: Workflow) -> None:
        """Read the exports of each module in `workflow`, and report their problems."""


class WorkflowLoader:
    def __init__(
        self,
        settings: Settings,
        limits: Limits,
        sandbox: Sandbox,
        secrets: Secrets,
        create_module_resolver: Callable[[Sandbox], ModuleResolver],
    ) -> None:
        self._create_module_resolver = create_module_resolver
        self.root = settings.root
        self._settings = settings
        self._secrets = secrets
        self._limits = limits
        self._sandbox = sandbox
        self._syntax = SyntaxChecker(sandbox)
        self._loaded: FIFOCache[tuple[Path, str], Workflow] = FIFOCache(_CACHE_SIZE)

    def list_files(
        self, suffixes: tuple[str, ...] = SUFFIXES, top: Path | None = None
    ) -> list[Path]:
        """List the files with `suffixes` in the project or under `top`, except nested projects."""
        files, top = [], top or self.root
        for directory, subdirectories, names in os.walk(top):
            if "dejarun.toml" in names and Path(directory) != top:
                subdirectories.clear()
                continue
            subdirectories[:] = [
                f for f in subdirectories if f[0] != "." and f not in _EXCLUDED_DIRECTORIES
            ]
            files += [Path(directory, name) for name in names if name.endswith(suffixes)]
        return sorted(files)

    def get_display_path(self, file: Path) -> str:
        """Return the path of `file` for messages and records: project-relative if it is inside."""
        return (file.relative_to(self.root) if file.is_relative_to(self.root) else file).as_posix()

    def read_file(self, file: Path) -> str:
        return read_text(file, self._limits.file_bytes)

    async def load_workflow(
        self,
        file: Path,
        text: str | None = None,
        modules: Mapping[str, str] | None = None,
        project_variables: dict[str, Json] | None = None,
    ) -> Workflow:
        """Parse and validate `file`, or `text` as its draft. Errors are in the result's `problems`.

        `modules` and `project_variables` replace those on disk, to load a recorded workflow.
        """
        workflow = await self._parse_and_check(file, text, modules)
        if project_variables is None:
            return workflow
        return workflow.replace_project_variables(project_variables)

    def apply_project_variables(self, workflow: Workflow) -> Workflow:
        """Return `workflow` with the dejarun.toml variables of the selected environment."""
        return workflow.replace_project_variables(self.resolve_project_variables(workflow))

    def resolve_project_variables(self, workflow: Workflow) -> dict[str, Json]:
        """Return the masked variables of dejarun.toml that apply to `workflow`.

        The workflow's own variables override `[variables]`, and the environment's override both.
        """
        shared, declared = self._settings.shared_variables, workflow.declared_variables
        values = {name: value for name, value in shared.items() if name not in declared}
        masked: dict[str, Json] = self._secrets.mask_json(
            values | self._settings.environment_variables
        )
        return masked

    def resolve_failure_handler(self, workflow: Workflow) -> Path | None:
        """Return the `on_failure` file of `workflow`, or else that of the project.

        Return None if there is none, or if it is the file of `workflow` itself.
        """
        if workflow.on_failure:
            file = resolve_callee_file(workflow, workflow.on_failure)
        elif workflow.on_failure is None and self._settings.on_failure:
            file = (self.root / self._settings.on_failure.replace("\0", "")).resolve()
        else:
            return None
        return None if file == workflow.file else file

    async def _parse_and_check(
        self, file: Path, text: str | None, modules: Mapping[str, str] | None
    ) -> Workflow:

        def read_module(path: str) -> str:
            if modules and path in modules:
                return modules[path]
            return self.read_file(self._resolve_module_file(file, path))

        def load_module(path: str) -> NodeType[Any]:
            return self._modules.create_node_type(path, read_module(path))

        def is_unchanged(path: str, cached_text: str) -> bool:
            try:
                return read_module(path) == cached_text
            except UsageError:
                return False

        text = self.read_file(file) if text is None else text
        if len(text) > self._limits.file_bytes:
            max_bytes = self._limits.file_bytes
            raise UsageError(f"{file}: larger than {max_bytes:,} bytes (`limits.file_bytes`).")
        cached = self._loaded.get((file, text))
        if cached and all(
            is_unchanged(path, cached_text) for path, cached_text in cached.modules.items()
        ):
            return cached
        versions = (loaded for loaded in reversed([*self._loaded.values()]) if loaded.file == file)
        previous = next((loaded for loaded in versions if loaded.source.complete), None)
        name = self.get_display_path(file)
        workflow = parse_workflow(text, file, name, self._limits, load_module, previous)
        workflow.project_variables = self.resolve_project_variables(workflow)
        vars(workflow).pop("variable_names", None)
        await self._syntax.check_workflow(workflow)
        if workflow.modules:
            await self._modules.check_workflow(workflow)
        check_shell_scripts(workflow)
        check_executability(workflow)
        check_credentials(workflow, self._secrets, self._environment_credentials)
        if modules is None:
            check_setting_references(workflow, self._settings)
        else:
            downgrade_ambiguities(workflow.source)
        if not any(problem.code in _UNCACHED_CODES for problem in workflow.source.problems):
            self._loaded[file, text] = workflow
        return workflow

    @cached_property
    def _environment_credentials(self) -> set[str]:
        """The names of the credentials that only `[environments.NAME]` tables declare.

        Empty once an environment is selected. Until then, validation accepts these names.
        """
        environments = {} if self._settings.environment else self._settings.environments
        names = {name for table in environments.values() for name in table.credentials}
        return names - self._secrets.credentials.keys()

    def _check_failure_handler(self, workflow: Workflow) -> list[Problem]:
        source = Source(workflow.source.text, workflow.source.name)
        if (file := self.resolve_failure_handler(workflow)) and not file.is_file():
            key = "`on_failure`" if workflow.on_failure else "`on_failure` in dejarun.toml"
            message = f"{key} names {self.get_display_path(file)}, which does not exist."
            span = workflow.source.get_span(("on_failure",)) if workflow.on_failure else Span(0, 1)
            source.report_problem(span, "bad-handler", message)
        return source.problems

    @cached_property
    def _modules(self) -> ModuleResolver:
        return self._create_module_resolver(self._sandbox)

    def _resolve_module_file(self, workflow: Path, relative_path: str) -> Path:
        module = (workflow.parent / relative_path.replace("\0", "")).resolve()
        if not (module.is_relative_to(self.root) or module.is_relative_to(workflow.parent)):
            raise UsageError(f"The module `{relative_path}` is outside the project.")
        if not module.is_file():
            raise UsageError(f"There is no module `{relative_path}`; its path starts at this file.")
        return module

    async def load_with_callees(
        self, workflow: Workflow
    ) -> tuple[dict[Path, Workflow], list[Problem]]:
        """Load the transitive callees of `workflow`. Return all workflows by file, and problems."""
        workflows = {workflow.file: workflow}
        problems = self._check_failure_handler(workflow)
        callees: dict[Node, Path] = {}
        pending = [workflow]
        while pending:
            caller = pending.pop()
            # The loaded workflow is shared, and whether a callee exists can change without it.
            source_copy = Source(caller.source.text, caller.source.name)
            for node in caller.by_id.values():
                if not node.callee:
                    continue
                callees[node] = file = resolve_callee_file(caller, node.callee)
                if file not in workflows:
                    try:
                        workflows[file] = await self.load_workflow(file)
                        pending.append(workflows[file])
                    except UsageError as error:
                        span = node.get_span((node.key_roles.called_workflow,))
                        source_copy.report_problem(span, "bad-call", error.message, node=node.id)
            problems += caller.problems + source_copy.problems
        return workflows, problems + check_called_shell_scripts(workflows, callees)

    async def load_runnable(self, workflow: Workflow) -> dict[Path, Workflow]:
        """Return `workflow` and all that it calls, by file. Raises InvalidWorkflow on errors."""
        workflows, problems = await self.load_with_callees(workflow)
        if errors := [problem for problem in problems if problem.severity == "error"]:
            raise InvalidWorkflow(errors)
        require_executable(workflows.values())
        for loaded in workflows.values():
            if self._environment_credentials:
                require_shared_credentials(loaded, self._environment_credentials)
            self._secrets.watch_variables(list_secret_variables(loaded))
            self._secrets.watch_variables(list_settings_secrets(loaded, self._settings))
        return workflows

    def locate_file(self, recorded_file: Path, name: str) -> Path:
        """Return the current file of the workflow `name`, which was at `recorded_file`."""
        if self._read_name(recorded_file) == name:
            return recorded_file
        files = self._index_files_by_name().get(name, [])
        if len(files) > 1 and not recorded_file.is_file():
            raise UsageError(
                f"{self.get_display_path(recorded_file)} no"
                f" longer exists, and several workflows are "
                f"named `{name}`: {', '.join(map(self.get_display_path, files))}."
                f" Give each its own `name`."
            )
        return files[0].resolve() if len(files) == 1 else recorded_file

    def _read_name(self, file: Path) -> str | None:
        """Return the workflow name of `file`, or None if `file` cannot be read."""
        try:
            text = self.read_file(file)
            cached = self._loaded.get((file, text))
            source = cached.source if cached else read_yaml(text, "", self._limits)
        except UsageError:
            return None
        name = source.data.get("name") if isinstance(source.data, dict) else None
        return str(source.get_scalar_text(("name",)) or name or get_default_name(file))

    def _index_files_by_name(self) -> dict[str, list[Path]]:
        files_by_name: dict[str, list[Path]] = {}
        for file in self.list_files():
            if (name := self._read_name(file)) is not None:
                files_by_name.setdefault(name, []).append(file)
        return files_by_name

    def find_name_conflicts(self, workflows: Iterable[Workflow]) -> list[Problem]:
        """Report each of `workflows` whose name another file has, since runs are found by name."""
        files_by_name = self._index_files_by_name()
        problems = []
        for workflow in workflows:
            source_copy = Source(workflow.source.text, workflow.source.name)
            for other in files_by_name.get(workflow.name, ()):
                if other.resolve() != workflow.file:
                    message = f"{self.get_display_path(other)} is also named `{workflow.name}`."
                    source_copy.report_problem(
                        workflow.source.get_span(("name",)), "repeated-name", message
                    )
            problems += source_copy.problems
        return problems


def resolve_callee_file(caller: Workflow, relative_path: str) -> Path:
    return (caller.file.parent / relative_path.replace("\0", "")).resolve()
