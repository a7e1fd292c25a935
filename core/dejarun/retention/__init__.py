"""Pruning, backing up and moving the history."""

from dejarun.retention.backup import back_up_history
from dejarun.retention.copying import copy_history
from dejarun.retention.pruning import (
    PruneSelection,
    PruneSelectionJson,
    RetentionPolicy,
    get_history_size,
    get_retention_policy,
    prune_runs,
    select_runs,
)

__all__ = [
    "PruneSelection",
    "PruneSelectionJson",
    "RetentionPolicy",
    "back_up_history",
    "copy_history",
    "get_history_size",
    "get_retention_policy",
    "prune_runs",
    "select_runs",
]
