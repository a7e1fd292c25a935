"""Moving a SQLite history to PostgreSQL."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dejarun.common.errors import UsageError
from dejarun.config.settings import is_database_url

if TYPE_CHECKING:
    from dejarun.project import Project


async def copy_history(
    project: Project, source: str | os.PathLike[str], target: str
) -> tuple[str, int]:
    """Copy the SQLite history `source` to `target`, a PostgreSQL URL or a credential's name.

    Return the target's URL without its password, and the number of runs. `source` is read-only
    afterwards. Raises Conflict if `source` is in use or `target` is not empty. This blocks the
    event loop, so that KeyboardInterrupt aborts the copy.
    """
    from dejarun.engine import history_location
    from dejarun.storage.store import copy_to_postgres

    settings, secrets = project.settings, project.secrets
    if is_database_url(os.fspath(source)):
        raise UsageError("SOURCE must be a SQLite history, such as .dejarun/history.db.")
    if target in secrets.credentials:
        options = history_location.resolve_history_credential(target, settings, secrets)
    elif is_database_url(target):
        options = history_location.resolve_history_url(target, "TARGET", settings, secrets)
    else:
        raise UsageError(
            "TARGET must be a `postgresql://` URL, or the name of a `postgres` credential."
        )
    return copy_to_postgres(Path(source).resolve(), options)
