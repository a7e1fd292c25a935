"""Decides whether an invalid edit of a served workflow must disable a trigger, because the edit may
change the trigger's credential."""

from __future__ import annotations

import re
from collections import Counter

from dejarun.workflow.model import Node, Workflow

# Also matches a misspelled or misplaced key, which is a likely reason for the rejection.
_CREDENTIAL_ENTRY = re.compile(r"(?i)\bcred\w*\W+[\w.-]*")


def may_change_credential(served: Workflow, trigger: Node, rejected: Workflow | None) -> bool:
    """Return whether `rejected`, a newer version of `served`, may change `trigger`'s credential.

    `rejected` is None if the file cannot be read, in which case any change is possible.
    """
    if rejected is None:
        return True
    successor = rejected.by_id.get(trigger.id)
    if successor and rejected.source.complete:
        if successor.config.get("credential") not in (None, trigger.config.get("credential")):
            return True
        if successor.definition == trigger.definition and not _has_errors_in(rejected, successor):
            return False
    return bool(_count_credential_entries(rejected) - _count_credential_entries(served))


def _has_errors_in(workflow: Workflow, node: Node) -> bool:
    """Return whether `node` has errors. An error with no node, such as a misplaced key, counts."""
    return any(
        problem.severity == "error"
        and (problem.node == node.id or problem.node not in workflow.by_id)
        for problem in workflow.problems
    )


def _count_credential_entries(workflow: Workflow) -> Counter[str]:
    return Counter(_CREDENTIAL_ENTRY.findall(workflow.source.text))
