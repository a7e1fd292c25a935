"""The JavaScript parser: tree-sitter's syntax tree, with character offsets into the source.

Parsing never raises. Incomplete code yields `ERROR` nodes and zero-width missing tokens. Node types
and field names are those of the tree-sitter-javascript grammar.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter

_CHUNK_BYTES = 1024
_MAX_READS_PER_CHUNK = 32


class SyntaxNode:
    """A node whose text is `source[start:end]`. `field` is its field name in `parent`."""

    __slots__ = ("_source", "children", "end", "field", "is_named", "parent", "start", "type")

    def __init__(
        self, source: str, node_type: str, start: int, end: int, *, is_named: bool = True
    ) -> None:
        self._source = source
        self.type = node_type
        self.start = start
        self.end = end
        self.is_named = is_named
        self.field: str | None = None
        self.parent: SyntaxNode | None = None
        self.children: list[SyntaxNode] = []

    def __repr__(self) -> str:
        return f"<{self.type} {self.text!r}>"

    @property
    def text(self) -> str:
        return self._source[self.start : self.end]

    @property
    def named_children(self) -> list[SyntaxNode]:
        """The children other than punctuation, keywords and comments."""
        return [child for child in self.children if child.is_named and child.type != "comment"]

    def get_field(self, name: str) -> SyntaxNode | None:
        for child in self.children:
            if child.field == name:
                return child
        return None

    def get_field_text(self, name: str) -> str:
        """Return the text of the child with the field name `name`, or "" if there is none."""
        child = self.get_field(name)
        return child.text if child else ""

    def walk(self) -> Iterator[SyntaxNode]:
        """Yield this node and its descendants in pre-order, without recursion."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += reversed(node.children)


class SyntaxTree:
    __slots__ = ("expression", "has_error", "root", "source")

    def __init__(self, source: str, root: SyntaxNode, *, has_error: bool) -> None:
        self.source = source
        self.root = root
        self.has_error = has_error
        self.expression: SyntaxNode | None = None
        """The top-level node, if `parse_expression` found exactly one valid expression."""


def parse_script(source: str) -> SyntaxTree:
    """Parse a function body or an ES module."""
    return _parse_source(source, prefix="", suffix="")


def parse_expression(source: str) -> SyntaxTree:
    """Parse `source` as if it were in parentheses, so that `{a: 1}` is an object literal.

    A trailing semicolon is ignored, as it is in the sandbox.
    """
    stripped = source.rstrip()
    tree = _parse_source(
        stripped[:-1] if stripped.endswith(";") else source, prefix="(", suffix="\n)"
    )
    tree.source = source
    statements = tree.root.named_children
    if not tree.has_error and len(statements) == 1:
        wrapper = statements[0].children[0]
        if wrapper.type == "parenthesized_expression":
            tree.expression = wrapper.named_children[0]
    return tree


def strip_parentheses(node: SyntaxNode) -> SyntaxNode:
    while node.type == "parenthesized_expression" and len(inner := node.named_children) == 1:
        node = inner[0]
    return node


@cache
def _load_language() -> tree_sitter.Language:
    import tree_sitter
    import tree_sitter_javascript

    return tree_sitter.Language(tree_sitter_javascript.language())


def _parse_source(source: str, prefix: str, suffix: str) -> SyntaxTree:
    encoded = source.encode(errors="replace")
    parsed, is_truncated = _parse_bytes(prefix.encode() + encoded + suffix.encode())
    # Tokens of `prefix` and `suffix` become zero-width nodes at the ends of `source`.
    offsets = [*[0] * len(prefix), *_index_characters(encoded), *[len(source)] * (len(suffix) + 1)]
    root = SyntaxNode(source, parsed.root_node.type, 0, len(source))
    # The tree is copied because tree-sitter finds a node's parent by descending from the root.
    cursor, parent = parsed.walk(), root
    has_node = cursor.goto_first_child()
    while has_node:
        native = cursor.node
        assert native is not None
        start, end = offsets[native.start_byte], offsets[native.end_byte]
        node = SyntaxNode(source, native.type, start, end, is_named=native.is_named)
        node.field, node.parent = cursor.field_name, parent
        parent.children.append(node)
        if cursor.goto_first_child():
            parent = node
            continue
        while not (has_node := cursor.goto_next_sibling()) and parent.parent:
            cursor.goto_parent()
            parent = parent.parent
    return SyntaxTree(source, root, has_error=is_truncated or parsed.root_node.has_error)


def _parse_bytes(encoded: bytes) -> tuple[tree_sitter.Tree, bool]:
    """Parse `encoded`. Return the tree, and whether parsing was cut off to keep the time linear.

    Error recovery can scan to the end of the input for each token, as in `/* /* /* ...`.
    """
    import tree_sitter

    remaining_reads = _MAX_READS_PER_CHUNK * (len(encoded) // _CHUNK_BYTES + 1)

    def read_chunk(offset: int, _: tree_sitter.Point) -> bytes:
        nonlocal remaining_reads
        remaining_reads -= 1
        return encoded[offset : offset + _CHUNK_BYTES] if remaining_reads >= 0 else b""

    parser = tree_sitter.Parser(_load_language())
    return parser.parse(
        encoded if len(encoded) <= _CHUNK_BYTES else read_chunk
    ), remaining_reads < 0


def _index_characters(encoded: bytes) -> Sequence[int]:
    """Return, for each byte of the UTF-8 text `encoded`, the index of its character."""
    if encoded.isascii():
        return range(len(encoded))
    return [index for index, char in enumerate(encoded.decode()) for _ in char.encode()]
