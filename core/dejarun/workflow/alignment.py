"""Maps the renamed nodes of a draft to their recorded ids, to look up their recorded steps."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from functools import cached_property, lru_cache

import msgspec

from dejarun.workflow.change_detection import find_renames, rename_links
from dejarun.workflow.model import Node, Workflow


class Alignment(msgspec.Struct, frozen=True, dict=True):
    workflow: Workflow
    """The draft with recorded ids. `by_name` also has the draft's ids, which expressions use."""
    recorded_ids: Mapping[str, str]
    """The id in `workflow` of each node whose id in the draft differs."""

    @cached_property
    def draft_ids(self) -> dict[str, str]:
        return {recorded_id: id for id, recorded_id in self.recorded_ids.items()}

    def get_node(self, node: Node) -> Node:
        """Return the version of `node` that has its recorded id. `node` may have either id."""
        if not self.recorded_ids:
            return node
        id = get_draft_id(node)
        return self.workflow.by_id.get(self.recorded_ids.get(id, id), node)

    def to_recorded_address(self, address: str) -> str:
        return rename_in_address(address, self.recorded_ids)

    def to_draft_address(self, address: str) -> str:
        return rename_in_address(address, self.draft_ids)


def get_draft_id(node: Node) -> str:
    """Return the id of `node` in its file. In an aligned workflow, `node.id` is the recorded id."""
    return node.implicit_id or str(node.path[-1])


def rename_in_address(address: str, renames: Mapping[str, str]) -> str:
    """Apply `renames` to the node of `address` and to its loops, but not to a calling workflow."""
    parts = address.split("/")
    for index in range(len(parts) - 1, -1, -2):
        parts[index] = renames.get(parts[index], parts[index])
        if not (index and parts[index - 1].isdecimal()):
            break
    return "/".join(parts)


@lru_cache(maxsize=4)
def align_draft(draft: Workflow, recorded: Workflow) -> Alignment:
    """Match the nodes of `draft` with those of `recorded`: by content, else by type and input.

    Each pass can enable more matches, such as those in the body of a renamed loop.
    """
    matches: dict[str, str] = {}
    alignment = Alignment(draft, {})
    while recorded.by_id.keys() - (aligned := alignment.workflow).by_id.keys():
        new_matches = _match_by_content(aligned, recorded, matches) or _match_by_input(
            aligned, recorded
        )
        if not new_matches:
            break
        matches |= new_matches
        # A new node that reuses the old id of a renamed node must not get that node's steps.
        reused_ids = (draft.by_id.keys() & matches.values()) - matches.keys()
        recorded_ids = matches | {id: f"{id} (new)" for id in reused_ids}
        alignment = Alignment(_rename_workflow(draft, recorded_ids), recorded_ids)
    return alignment


def _match_by_content(
    aligned: Workflow, recorded: Workflow, matches: Mapping[str, str]
) -> dict[str, str]:
    # Content does not tell equal nodes apart, so those are left to `_match_by_input`.
    contents = [(n.within, n.type, repr(n.config)) for n in recorded.by_id.values()]
    return {
        get_draft_id(node): recorded_id
        for recorded_id, id in find_renames(recorded, aligned).items()
        if get_draft_id(node := aligned.by_id[id]) not in matches
        and recorded_id not in matches.values()
        and contents.count((node.within, node.type, repr(node.config))) == 1
    }


def _match_by_input(aligned: Workflow, recorded: Workflow) -> dict[str, str]:
    """Pair a removed node with an added node that has the same block, type and inputs."""

    def group_unmatched(workflow: Workflow, other: Workflow) -> dict[object, list[Node]]:
        groups: dict[object, list[Node]] = {}
        for node in workflow.by_id.values():
            if node.id not in other.by_id:
                groups.setdefault((node.within, node.type, node.inputs), []).append(node)
        return groups

    removed = group_unmatched(recorded, aligned)
    return {
        get_draft_id(nodes[0]): removed[key][0].id
        for key, nodes in group_unmatched(aligned, recorded).items()
        if len(nodes) == len(removed.get(key, ())) == 1
    }


def _rename_workflow(draft: Workflow, renames: Mapping[str, str]) -> Workflow:
    def rename_node(node: Node) -> Node:
        renamed = rename_links(node, renames)
        renamed.id = renames.get(node.id, node.id)
        renamed.within = tuple(renames.get(id, id) for id in node.within)
        renamed.body = tuple(map(rename_node, node.body))
        return renamed

    workflow = copy(draft)
    workflow.nodes = tuple(map(rename_node, draft.nodes))
    nodes = {get_draft_id(inner): inner for node in workflow.nodes for inner in node.walk()}
    workflow.by_id = {nodes[id].id: nodes[id] for id in draft.by_id}
    vars(workflow)["by_name"] = workflow.by_id | {
        name: nodes[node.id] for name, node in draft.by_name.items()
    }
    return workflow
