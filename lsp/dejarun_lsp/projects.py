"""Open the projects of the editor's files and poll their histories for changes."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from dejarun import DejarunError, Event, Project, Settings

# Neovim has no file watching on Linux, and reading the event cursor takes microseconds.
_POLL_SECONDS = 0.25
_SETTINGS_FILES = ("dejarun.toml", ".env")

ChangeCallback = Callable[[Project, list[Event]], None]


class Projects:
    def __init__(self, on_change: ChangeCallback) -> None:
        """Create a registry that calls `on_change` with run-level events, or [] for other
        changes."""
        self._on_change = on_change
        self._by_root: dict[Path, Project] = {}
        self._by_path: dict[Path, Project] = {}
        self._environments: dict[Path, str | None] = {}
        """The environment that the user selected, by project root."""
        self._replaced: list[Project] = []
        self._watchers: set[asyncio.Task[None]] = set()

    def __iter__(self) -> Iterator[Project]:
        return iter(list(self._by_root.values()))

    def get_project(self, path: Path) -> Project:
        if path not in self._by_path:
            settings = Settings.from_path(path)
            name = self._environments.get(settings.root)
            new_project = Project(path, environment=name if name in settings.environments else None)
            project = self._by_path[path] = self._by_root.setdefault(new_project.root, new_project)
            if project is new_project:
                self._watchers.add(
                    asyncio.create_task(self._poll_project(project, _get_settings_mtimes(project)))
                )
        return self._by_path[path]

    def select_environment(self, project: Project, name: str | None) -> None:
        """Reopen `project` with the environment `name`, or with the default for None."""
        self._environments[project.root] = name
        self._replace_project(project)

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)
        closing, self._by_root, self._replaced = [*self, *self._replaced], {}, []
        await asyncio.gather(*(project.close() for project in closing))

    async def _poll_project(self, project: Project, settings_mtimes: list[int]) -> None:
        last_cursor: int | None = None
        history_inode = None
        while project not in self._replaced and _get_settings_mtimes(project) == settings_mtimes:
            # A history that cannot be read is reported on each of its documents.
            with suppress(DejarunError):
                cursor = await project.cursor()
                if last_cursor is not None:
                    events = [event async for event in project.events(last_cursor, steps=False)]
                    if events or cursor > last_cursor:
                        self._on_change(project, events)
                    cursor = max([cursor, last_cursor, *(event.cursor for event in events)])
                last_cursor = cursor
            history_inode = history_inode or _get_inode(project.settings.history_file)
            await asyncio.sleep(_POLL_SECONDS)
            if history_inode and history_inode != _get_inode(project.settings.history_file):
                break  # it was deleted, and our connection still sees the old file
        self._replace_project(project)

    def _replace_project(self, project: Project) -> None:
        if self._by_root.get(project.root) is not project:
            return
        # Keep it open: a run that was started from the editor may still be executing.
        self._replaced.append(self._by_root.pop(project.root))
        self._by_path = {
            path: other for path, other in self._by_path.items() if other is not project
        }
        self._on_change(project, [])


def _get_settings_mtimes(project: Project) -> list[int]:
    files = (project.root / name for name in _SETTINGS_FILES)
    return [_get_mtime(file) for file in files]


def _get_mtime(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0


def _get_inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except OSError:
        return None
