"""Identifies nodes by content, so that versions of a workflow can be compared across renames."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dejarun.common import addresses
from dejarun.common.items import compute_fingerprint
from dejarun.nodes.results import Effects
from dejarun.workflow.loader import resolve_callee_file
from dejarun.workflow.model import Node, Workflow


class Signature(NamedTuple):
    """A node's type, config digest and ability to write, independent of its id and links."""

    type: str
    digest: str
    may_write: bool


def compute_signature(node: Node) -> Signature:
    module_source = node.node_type.source if node.node_type else None
    may_write = not node.is_block and node.effects in (Effects.WRITES, Effects.UNDECLARED)
    return Signature(node.type, compute_fingerprint([repr(node.config), module_source]), may_write)


class Outline:
    """The signature of each node of a workflow and its callees, by node path.

    A node path is a step address without iteration numbers.
    """

    def __init__(self, workflows: Mapping[Path, Workflow]) -> None:
        """Index the nodes from the first of `workflows`. A recursive call is not expanded."""
        self._workflows = workflows
        self.signatures = dict(self._walk_nodes(next(iter(workflows.values())), "", ()))
        self.variables = [workflow.variables for workflow in workflows.values()]

    def _walk_nodes(
        self, workflow: Workflow, prefix: str, callers: tuple[Workflow, ...]
    ) -> Iterator[tuple[str, Signature]]:
        callers = (*callers, workflow)
        for node in workflow.by_id.values():
            path = prefix + "/".join((*node.within, node.id))
            yield path, compute_signature(node)
            callee = node.callee and self._workflows.get(resolve_callee_file(workflow, node.callee))
            if callee and callee not in callers:
                yield from self._walk_nodes(callee, f"{path}/", callers)

    def identify_node(self, path: str) -> tuple[Signature, list[str]] | None:
        """Return the signature at `path` and the types of the blocks around it."""
        if (signature := self.signatures.get(path)) is None:
            return None
        blocks = [self.signatures.get(block_path) for block_path in addresses.list_ancestors(path)]
        return signature, [block.type for block in blocks if block]

    def count_writers(self, block_path: str) -> Counter[Signature]:
        """Count the writing nodes inside the loop or call at `block_path`."""
        return Counter(
            signature
            for path, signature in self.signatures.items()
            if signature.may_write and path.startswith(f"{block_path}/")
        )


class OutlineDiff:
    """The difference in writing nodes between one attempt's workflow version and the draft."""

    def __init__(self, recorded: Outline, draft: Outline) -> None:
        self.recorded, self.draft = recorded, draft
        self.added_writers = _subtract_writers(draft, recorded)
        self.removed_writers = _subtract_writers(recorded, draft)

    def is_changed(self, path: str) -> bool:
        return self.recorded.identify_node(path) != self.draft.identify_node(path)

    def has_moved_away(self, path: str) -> bool:
        """Whether the writing node that was recorded at `path` has another path in the draft."""
        return self.removed_writers.get(path) in self.added_writers.values()

    def is_removed(self, path: str) -> bool:
        """Whether the draft has no node of the recorded type at `path`."""
        recorded, draft = self.recorded.signatures.get(path), self.draft.signatures.get(path)
        return recorded is not None and (draft is None or draft.type != recorded.type)

    def has_successor(self, path: str) -> bool:
        """Whether the draft has a new or edited writing node of the type recorded at `path`."""
        recorded = self.recorded.signatures.get(path)
        return recorded is not None and any(
            added.type == recorded.type for added in self.added_writers.values()
        )

    def is_replaced(self, path: str) -> bool:
        """Whether `path` names a different node in the draft, because a writing node has moved."""
        if path not in self.draft.signatures or not self.is_changed(path):
            return False
        return (
            self.has_moved_away(path)
            or self.added_writers.get(path) in self.removed_writers.values()
            or (self.is_removed(path) and self.has_gained_writer(path))
        )

    def has_gained_writer(self, block_path: str) -> bool:
        """Whether a writing node has moved into `block_path`, keeping its signature or its id."""
        gained = self.draft.count_writers(block_path) - self.recorded.count_writers(block_path)
        prefix = f"{block_path}/"
        removed_ids = {
            path.rpartition("/")[2] for path in self.removed_writers if not path.startswith(prefix)
        }
        return any(
            path.startswith(prefix)
            and signature in gained
            and (
                signature in self.removed_writers.values() or path.rpartition("/")[2] in removed_ids
            )
            for path, signature in self.added_writers.items()
        )


def _subtract_writers(outline: Outline, other: Outline) -> dict[str, Signature]:
    return {
        path: signature
        for path, signature in outline.signatures.items()
        if signature.may_write and other.identify_node(path) != outline.identify_node(path)
    }
