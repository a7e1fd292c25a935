"""The node, key and code at the cursor, for completion and hover."""

from dataclasses import dataclass, replace

from dejarun import Json, Node
from dejarun.editing import (
    CALL,
    ELEMENT,
    Chain,
    FieldOption,
    Scope,
    find_open_expression,
    list_config_keys,
)
from dejarun.reference import (
    FieldReference,
    find_key,
    list_node_keys,
    list_workflow_keys,
)
from dejarun_lsp.positions import Point
from dejarun_lsp.snapshot import Snapshot
from dejarun_lsp.syntax.cursor import ITEM, Cursor, parse_cursor

_MAX_SAMPLES = 300
_ELEMENT_PRESERVING_METHODS = frozenset(
    {"filter", "slice", "sort", "toSorted", "reverse", "toReversed"}
)
_ELEMENT_RETURNING_METHODS = frozenset({"at", "find", "findLast", "pop", "shift"})


@dataclass(frozen=True)
class CursorContext:
    snapshot: Snapshot
    cursor: Cursor
    node: Node | None
    path: tuple[str, ...]
    """The key path from `node`, or from the document root if `node` is None."""
    config_keys: tuple[FieldReference, ...] = ()
    """The config keys of `node`, if the cursor is in its config and outside code."""

    @classmethod
    async def from_point(cls, snapshot: Snapshot, point: Point) -> "CursorContext | None":
        cursor = parse_cursor(snapshot.text.lines, point)
        if cursor is None:
            return None
        node, path = snapshot.find_node_on_path(cursor.path)
        context = cls(snapshot, cursor, node, path)
        if node is None or path[:1] != ("config",) or not (cursor.in_key or context.code is None):
            return context
        config_keys = await list_config_keys(snapshot.project, node, snapshot.run_selection)
        return replace(context, config_keys=config_keys)

    def find_key(self, path: tuple[str, ...]) -> FieldReference | None:
        keys, relative_path = self._get_root_keys(path)
        return find_key(keys, [0 if part == ITEM else part for part in relative_path])

    def list_child_keys(self) -> tuple[FieldReference, ...]:
        keys, relative_path = self._get_root_keys(self.path)
        if not relative_path:
            return keys
        return key.keys if (key := self.find_key(self.path)) else ()

    @property
    def field_options(self) -> frozenset[FieldOption]:
        """The options of the config field under the cursor."""
        node_type = self.node and self.node.node_type
        in_config = len(self.path) > 1 and self.path[0] == "config"
        return (
            node_type.field_options.get(self.path[1], frozenset())
            if node_type and in_config
            else frozenset()
        )

    @property
    def code(self) -> str | None:
        """The JavaScript before the cursor, or None if the cursor is not in code."""
        prefix, node = self.cursor.typed, self.node
        if node is None or self.path[:1] != ("config",) or len(self.path) < 2:
            return None
        if prefix.startswith("'"):
            prefix = prefix[1:].replace("''", "'")
        elif prefix.startswith('"'):
            prefix = prefix[1:].replace('\\"', '"')
        if FieldOption.SCRIPT in self.field_options:
            return prefix
        if self.snapshot.workflow.is_n8n and not (
            prefix.lstrip().startswith("=") and "{{" in prefix
        ):
            return None
        return None if FieldOption.RAW in self.field_options else find_open_expression(prefix)

    async def sample_values(self, chain: Chain, *, chosen_only: bool = False) -> list[Json]:
        """Return sample values of the JavaScript member access `chain` from the recorded data.

        An index or a `find` call in `chain` matches every element.
        """
        assert self.node
        snapshot = self.snapshot
        scope = await Scope.from_node(
            snapshot.project,
            snapshot.workflow,
            self.node,
            snapshot.run_selection,
            chosen_only=chosen_only,
        )
        steps = list(chain.steps)
        if chain.root == "items":
            steps[:0] = ["all", CALL]
        if chain.root not in ("$", "$input", "items"):
            values = await scope.sample_global(chain.root)
        elif steps[:1] == ["item"]:
            values = await scope.sample_items(chain.node, steps.pop(0))
        elif steps[:2] in (["first", CALL], ["last", CALL], ["all", CALL]):
            values = await scope.sample_items(chain.node, steps[0])
            if steps[0] == "all":  # a partial sample, so the list itself must not be displayed
                values = [] if chosen_only and "json" not in steps else [values]
            del steps[:2]
        else:
            return []
        while steps:
            step = steps.pop(0)
            is_call = steps[:1] == [CALL]
            del steps[:is_call]
            if step == ELEMENT or (is_call and step in _ELEMENT_RETURNING_METHODS):
                values = [e for v in values if isinstance(v, list) for e in v[:_MAX_SAMPLES]]
            elif is_call:
                values = values if step in _ELEMENT_PRESERVING_METHODS else []
            else:
                values = [
                    value[step] for value in values if isinstance(value, dict) and step in value
                ]
            del values[_MAX_SAMPLES:]
        return values

    def _get_root_keys(
        self, path: tuple[str, ...]
    ) -> tuple[tuple[FieldReference, ...], tuple[str, ...]]:
        if path[:1] == ("nodes",) and len(path) > 1:  # a node that could not be read
            return list_node_keys(), path[2:]
        if self.node is None:
            return list_workflow_keys(), path
        if path[:1] != ("config",) or (len(path) == 1 and path is not self.path):
            return list_node_keys(), path
        return self.config_keys, path[1:]
