"""The long-lived objects that the runs and re-runs of a project share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from dejarun.common.errors import UsageError
from dejarun.common.resources import Resources
from dejarun.config.settings import Limits, Settings
from dejarun.sandbox.pool import Sandbox

if TYPE_CHECKING:
    from dejarun.secrets import Secrets
    from dejarun.storage.store import History
    from dejarun.workflow.loader import ModuleResolver, WorkflowLoader
    from dejarun.workflow.source_files import SourceFiles


class Services:
    """Holds a project's settings, history, workflow loader, secrets and JavaScript sandbox.

    Each service is imported on first use, so that imports overlap the JavaScript worker's start.
    """

    def __init__(
        self,
        settings: Settings,
        create_module_resolver: Callable[[Sandbox], ModuleResolver],
        *,
        is_environment_explicit: bool = False,
        parent: Services | None = None,
    ) -> None:
        """Create the services for `settings`.

        With `parent`, they share its history and sandbox, and only the environment differs.
        """
        self.is_environment_explicit = is_environment_explicit
        """Whether the caller named the environment, which `DEJARUN_ENV` only gives a default."""
        self._parent = parent
        self._by_environment: dict[str | None, Services] = {}
        self._create_module_resolver = create_module_resolver
        self.settings = settings
        self.limits = settings.parse_section("limits", Limits)
        self.sandbox: Sandbox = parent.sandbox if parent else Sandbox(self.limits)
        self.resources = Resources()

    @cached_property
    def history(self) -> History:
        from dejarun.storage.store import History

        if self._parent:
            return self._parent.history
        if self.settings.has_postgres_history:
            from dejarun.engine.history_location import resolve_configured_history

            return History(resolve_configured_history(self.settings, self.secrets))
        return History(self.settings.history_file)

    @cached_property
    def loader(self) -> WorkflowLoader:
        self.sandbox.prestart_worker()
        from dejarun.workflow.loader import WorkflowLoader

        return WorkflowLoader(
            self.settings,
            self.limits,
            self.sandbox,
            self.secrets,
            self._create_module_resolver,
        )

    @cached_property
    def source_files(self) -> SourceFiles:
        from dejarun.workflow.source_files import SourceFiles

        return SourceFiles(self.loader, self.limits)

    @cached_property
    def secrets(self) -> Secrets:
        from dejarun.secrets import Secrets

        return Secrets(self.settings)

    def select_environment(self, name: str | None) -> Services:
        """Return the services with the variables and credentials of the environment `name`.

        Raises UsageError if dejarun.toml does not define it.
        """
        if name == self.settings.environment:
            return self
        if self._parent:
            return self._parent.select_environment(name)
        settings = self.settings.select_environment(name)
        if (services := self._by_environment.get(name)) is None:
            services = Services(settings, self._create_module_resolver, parent=self)
            self._by_environment[name] = services
        elif services.settings != settings:
            services.apply_settings(settings)
        return services

    def select_for_rerun(self, run_environment: str | None) -> Services:
        """Return the services with which to re-run a step of a run made in `run_environment`.

        Returns `self` if the caller named an environment, or if `run_environment` is not defined.
        """
        if self.is_environment_explicit:
            return self
        try:
            return self.select_environment(run_environment)
        except UsageError:
            return self

    def apply_settings(self, settings: Settings) -> None:
        """Use `settings` from now on. Invalid ones raise UsageError and change nothing."""
        limits = settings.parse_section("limits", Limits)
        self.secrets.load_credentials(settings)
        self.settings = settings
        self.limits = self.sandbox.limits = limits
        vars(self).pop("loader", None)  # its cached workflows were checked with the old settings
        vars(self).pop("source_files", None)

    async def close(self) -> None:
        self.sandbox.close()
        try:
            for services in (*self._by_environment.values(), self):
                await services.resources.close()
        finally:
            if "history" in vars(self):
                await self.history.close()
