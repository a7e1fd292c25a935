"""Copying the history to a file while it is in use."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dejarun.project import Project


async def back_up_history(project: Project, destination: str | os.PathLike[str]) -> int:
    """Write a consistent, owner-only copy of the history, and return its size in bytes.

    `destination` is replaced atomically, and only if it is empty or an earlier backup.
    """
    return await project.services.history.write_backup(Path(destination))
