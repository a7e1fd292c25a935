"""One expression or script, parsed once, with the results of its static analysis."""

from __future__ import annotations

from dejarun.expressions.bounded import is_bounded
from dejarun.expressions.names import find_name_uses
from dejarun.expressions.parser import SyntaxTree, parse_expression, parse_script
from dejarun.expressions.references import ReferenceSet
from dejarun.expressions.scopes import Bindings


class ScriptSource:
    """JavaScript at some offset of a config string. The syntax tree is not retained."""

    __slots__ = (
        "has_error",
        "implicit_variables",
        "is_async",
        "is_bounded",
        "json_projection",
        "name_uses",
        "offset",
        "references",
        "text",
        "vars_projection",
    )

    def __init__(
        self, text: str, offset: int = 0, *, is_script: bool = False, is_n8n: bool = False
    ) -> None:
        tree = parse_script(text) if is_script else parse_expression(text)
        bindings = Bindings(tree)
        self.text = text
        self.offset = offset
        self.has_error = tree.has_error
        self.references: ReferenceSet
        if is_n8n:
            from dejarun.expressions.n8n.references import N8nReferenceSet

            self.references = N8nReferenceSet(tree, bindings)
        else:
            self.references = ReferenceSet(tree, bindings)
        self.name_uses = [] if tree.has_error else find_name_uses(bindings, is_script=is_script)
        self.implicit_variables = bindings.implicit_variables
        self.is_async = is_script and _uses_await(tree)
        """Whether a script must be compiled as an async function, which is slower to call."""
        self.is_bounded = is_bounded(tree)
        """Whether the code cannot run long, and so needs no timeout."""
        self.json_projection = self.references.get_projection("$json")
        self.vars_projection = self.references.get_projection("$vars")


def _uses_await(tree: SyntaxTree) -> bool:
    # The grammar can read the `await` of `await (x)` or `await [x]` as an identifier.
    return tree.has_error or any(
        node.type in ("await", "identifier") and node.text == "await" for node in tree.root.walk()
    )
