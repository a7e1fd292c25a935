"""Reuse of unchanged nodes from a file's previous version, to make reparsing incremental."""

from __future__ import annotations

from dejarun.common.items import Json, KeyPath
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.source import Source


class NodeCache:
    """The valid nodes of a file's previous version, for reuse if their text is unchanged.

    Connections and references depend on other nodes, so they are not cached.
    """

    def __init__(self, previous: Workflow | None, source: Source) -> None:
        self._source = source
        self._nodes: dict[str, Node] = {}
        # An alias imports text from elsewhere, and a truncated file is validated less strictly.
        if (
            previous
            and previous.source.complete
            and not (previous.source.aliases or source.aliases)
        ):
            invalid_ids = {problem.node for problem in previous.source.problems}
            self._nodes = {id: node for id, node in previous.by_id.items() if id not in invalid_ids}

    def find_unchanged_node(self, id: str, data: Json, path: KeyPath, order: int) -> Node | None:
        node, source = self._nodes.get(id), self._source
        if node is None or node.body or node.path != path:
            return None
        if node.node_type is None or node.node_type.source is not None:
            return None  # a module can change without the workflow
        previous_data = node.source.data
        for key in path:
            previous_data = previous_data[key]
        # `reread_yaml` shares the data of unchanged text. Otherwise equal text is not sufficient,
        # because a block scalar depends on its context.
        if previous_data is not data and (
            _get_node_text(node.source, path) != _get_node_text(source, path)
            or previous_data != data
        ):
            return None
        copy = node.replace_fields(source=source, order=order)
        vars(copy).pop("definition", None)  # it covers the wiring
        return copy


def _get_node_text(source: Source, path: KeyPath) -> str:
    return source.text[source.keys[path][0] : source.values[path][1]].rstrip()
