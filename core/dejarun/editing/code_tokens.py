"""The tokens of an expression or script, classified for syntax highlighting."""

from __future__ import annotations

from collections.abc import Iterator

from dejarun.expressions.parser import SyntaxNode, parse_expression, parse_script

_TOKEN_KINDS = {
    **dict.fromkeys(["string", "string_fragment", "escape_sequence", "`", "'", '"'], "string"),
    **dict.fromkeys(["true", "false", "null", "undefined", "this", "super"], "keyword"),
    "comment": "comment",
    "number": "number",
    "regex": "regexp",
}


def iter_code_tokens(code: str, *, is_script: bool) -> Iterator[tuple[str, str]]:
    """Yield the text and LSP token type of each token of `code`, in source order."""
    stack = [(parse_script if is_script else parse_expression)(code).root]
    while stack:
        node = stack.pop()
        if node.children and node.type not in _TOKEN_KINDS:
            stack += reversed(node.children)
        elif node.start < node.end:
            yield node.text, _TOKEN_KINDS.get(node.type) or _classify_token(node)


def _classify_token(token: SyntaxNode) -> str:
    if token.field == "property" and token.parent:
        return "method" if token.parent.field == "function" else "property"
    if token.type.endswith(("identifier", "identifier_pattern")):
        return "variable"
    return "keyword" if token.text.isalpha() else "operator"
