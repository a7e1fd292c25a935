"""The workflows that a server serves: the last valid version of each file of the project."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dejarun.common.errors import NotFound, UsageError
from dejarun.common.suggestions import format_suggestion
from dejarun.config.settings import SETTINGS_FILE
from dejarun.retention.pruning import read_retention
from dejarun.serving.settings import ServerSettings
from dejarun.serving.suspension import may_change_credential
from dejarun.workflow.loader import WorkflowLoader, resolve_callee_file
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.reachability import expand_calls, list_reachable_nodes

if TYPE_CHECKING:
    from dejarun.project import Project

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.5
_DEBOUNCE_SECONDS = 0.1
_FileVersions = dict[Path, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class DeployedWorkflow:
    """A valid workflow with all its callees, loaded together so that later edits cannot break
    it."""

    workflows: Mapping[Path, Workflow]

    @property
    def main(self) -> Workflow:
        return next(iter(self.workflows.values()))

    @property
    def triggers(self) -> list[Node]:
        return [node for node in self.main.nodes if node.is_trigger and not node.disabled]

    def iter_reachable_nodes(self, trigger: Node) -> Iterator[Node]:
        """Yield every node that a run from `trigger` may execute, including nodes of callees."""
        nodes = list_reachable_nodes(self.main, trigger)
        return (node for _, node in expand_calls(self.workflows, self.main, nodes))


Claims = Callable[[DeployedWorkflow], Iterable[str]]
"""Describes the resources that a workflow needs exclusively. Raises UsageError to reject it."""


class Catalog:
    def __init__(self, project: Project, claims: Claims) -> None:
        self.deployed: dict[Path, DeployedWorkflow] = {}
        self.errors: dict[str, str] = {}
        """The load error of each rejected file, by path relative to the project."""
        self._services = project.services
        self._settings_error: str | None = None
        self._rejected: dict[Path, Workflow | None] = {}
        """The latest version of each rejected file, or None if it cannot be read."""
        self._claims = claims
        self._claims_by_file: dict[Path, list[str]] = {}
        self._dependency_files: set[Path] = set()
        self._file_versions: _FileVersions = {}

    @property
    def _loader(self) -> WorkflowLoader:
        return self._services.loader

    def is_suspended(self, deployed: DeployedWorkflow, trigger: Node) -> bool:
        """Return whether `trigger` is disabled because its file has a newer, invalid version that
        may change the trigger's credential."""
        file = deployed.main.file
        return file in self._rejected and may_change_credential(
            deployed.main, trigger, self._rejected[file]
        )

    def get_workflow(self, name: str) -> DeployedWorkflow:
        by_name = {deployed.main.name: deployed for deployed in self.deployed.values()}
        if name not in by_name:
            raise NotFound(f"There is no workflow `{name}`{format_suggestion(name, by_name)}")
        return by_name[name]

    async def load_workflows(self) -> None:
        await self._reload_files(*self._scan_files())

    async def reload_on_change(self) -> None:
        """Poll until files have changed, then reload them once."""
        interval = _POLL_INTERVAL_SECONDS
        while True:
            await asyncio.sleep(interval)
            start_time = time.monotonic()
            scan = await asyncio.to_thread(self._scan_files)
            interval = min(max(_POLL_INTERVAL_SECONDS, 20 * (time.monotonic() - start_time)), 10)
            if scan[1] != self._file_versions:
                # Debounce: an editor or `git pull` may still be writing.
                await asyncio.sleep(_DEBOUNCE_SECONDS)
                if scan == await asyncio.to_thread(self._scan_files):
                    return await self._reload_files(*scan)

    def _scan_files(self) -> tuple[list[Path], _FileVersions]:
        files = list(dict.fromkeys(file.resolve() for file in self._loader.list_files()))
        watched = (*files, *self._dependency_files, self._services.settings.file)
        return files, {file: _get_file_version(file) for file in watched}

    def _reload_settings(self) -> bool:
        """Apply dejarun.toml if it is valid, and return whether the settings changed."""
        try:
            settings = self._services.settings.reread_file()
            if is_changed := settings != self._services.settings:
                settings.parse_section("server", ServerSettings)
                read_retention(settings)
                self._services.apply_settings(settings)
                log.info("%s is loaded", SETTINGS_FILE)
        except UsageError as error:
            self._settings_error = error.message
            log.error("%s has faults (its last good version applies):\n%s", SETTINGS_FILE, error)
            return False
        self._settings_error = None
        return is_changed

    async def _reload_files(self, files: list[Path], versions: _FileVersions) -> None:
        changed_files = {
            file for file, version in versions.items() if self._file_versions.get(file) != version
        }
        self._file_versions = versions
        if self._services.settings.file in changed_files and self._reload_settings():
            changed_files.update(files)
        deployed = {file: deployment for file, deployment in self.deployed.items() if file in files}
        for file in self.deployed.keys() - deployed.keys():
            log.info("%s is gone, and no longer served", self._loader.get_display_path(file))
        errors: dict[Path, str] = {}
        candidates: dict[Path, tuple[DeployedWorkflow, list[str]]] = {}
        latest: dict[Path, Workflow] = {}
        for file in files:
            known, has_error = (
                deployed.get(file),
                self._loader.get_display_path(file) in self.errors,
            )
            if (
                known
                and not has_error
                and changed_files.isdisjoint(_iter_dependency_files(known.workflows.values()))
            ):
                continue
            try:
                latest[file] = await self._loader.load_workflow(file)
                candidates[file] = await self._prepare_deployment(latest[file])
            except UsageError as error:
                errors[file] = error.message
        errors |= self._deploy_candidates(candidates, deployed)
        self._report_errors(errors, deployed)
        self.deployed = deployed
        self._rejected = {file: latest.get(file) for file in errors}

    async def _prepare_deployment(self, workflow: Workflow) -> tuple[DeployedWorkflow, list[str]]:
        self._dependency_files.update(
            _iter_dependency_files((await self._loader.load_with_callees(workflow))[0].values())
        )
        deployed = DeployedWorkflow(await self._loader.load_runnable(workflow))
        return deployed, [f"the name `{workflow.name}`", *self._claims(deployed)]

    def _deploy_candidates(
        self,
        candidates: dict[Path, tuple[DeployedWorkflow, list[str]]],
        deployed: dict[Path, DeployedWorkflow],
    ) -> dict[Path, str]:
        """Add to `deployed` each candidate whose workflow name and webhook routes no other file
        uses. Return an error message for each refused file."""
        refused: dict[Path, str] = {}
        # Rejecting one file restores its earlier claims, which may conflict with another file.
        while True:
            requested = {file: self._claims_by_file[file] for file in deployed}
            requested |= {
                file: claims for file, (_, claims) in candidates.items() if file not in refused
            }
            owners = {
                c: file
                for file in deployed
                for c in self._claims_by_file[file]
                if c in requested[file]
            }
            conflicts = (
                (file, claim)
                for file, claims in requested.items()
                for claim in claims
                if owners.setdefault(claim, file) != file
            )
            if (conflict := next(conflicts, None)) is None:
                break
            display_path, (file, claim) = self._loader.get_display_path, conflict
            refused[file] = (
                f"{display_path(file)}: {display_path(owners[claim])} already has {claim}."
            )
        for file in candidates.keys() - refused.keys():
            deployed[file] = candidates[file][0]
            if self._claims_by_file:
                log.info("%s is loaded", self._loader.get_display_path(file))
        self._claims_by_file = requested
        return refused

    def _report_errors(
        self, errors: dict[Path, str], deployed: dict[Path, DeployedWorkflow]
    ) -> None:
        for file, message in errors.items():
            if self.errors.get(name := self._loader.get_display_path(file)) != message:
                consequence = (
                    "its last good version stays loaded" if file in deployed else "not served"
                )
                log.error("%s has faults (%s):\n%s", name, consequence, message)
        self.errors = {
            self._loader.get_display_path(file): message for file, message in errors.items()
        }
        if self._settings_error:
            self.errors[SETTINGS_FILE] = self._settings_error


def _iter_dependency_files(workflows: Iterable[Workflow]) -> Iterator[Path]:
    """Yield the workflow, callee and module files of `workflows`, whether or not they exist."""
    for workflow in workflows:
        yield workflow.file
        for node in workflow.by_id.values():
            if node.callee:
                yield resolve_callee_file(workflow, node.callee)
            elif node.node_type is None or node.node_type.source is not None:
                yield workflow.file.parent / node.type


def _get_file_version(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
