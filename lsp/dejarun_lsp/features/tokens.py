"""Semantic tokens: the JavaScript inside a workflow, for editors that see only YAML text."""

from collections.abc import Iterator
from functools import lru_cache

from dejarun import Node
from dejarun.editing import Expression, FieldOption, get_code_span, iter_code_tokens
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.snapshot import Snapshot

TYPES = [
    "variable",
    "property",
    "method",
    "keyword",
    "string",
    "number",
    "regexp",
    "comment",
    "operator",
    "macro",
]
MODIFIERS = ["defaultLibrary"]
_TYPE_INDEXES = {name: index for index, name in enumerate(TYPES)}


def encode_semantic_tokens(snapshot: Snapshot) -> Json:
    # Keyed by offset, because a YAML alias puts the same text in several nodes.
    tokens = {
        start: (token, token_type)
        for node in snapshot.workflow.by_id.values()
        for expression in node.compiled_config.all_expressions
        for start, token, token_type in _locate_tokens(node, expression)
    }
    data: list[int] = []
    line = character = 0
    for start, (token, token_type) in sorted(tokens.items()):
        position = snapshot.to_position(start)
        length = len(token)
        if not token.isascii():
            length = snapshot.to_position(start + length)["character"] - position["character"]
        character_delta = position["character"] - (character if position["line"] == line else 0)
        is_builtin = token_type == "variable" and token.startswith("$")
        data += [
            position["line"] - line,
            character_delta,
            length,
            _TYPE_INDEXES[token_type],
            int(is_builtin),
        ]
        line, character = position["line"], position["character"]
    return {"data": data}


def _locate_tokens(node: Node, expression: Expression) -> Iterator[tuple[int, str, str]]:
    """Yield the (file offset, text, type) of each token of `expression`.

    YAML indentation and folding only add whitespace between tokens. A token that YAML escapes have
    changed is skipped.
    """
    text, code_span = node.source.text, get_code_span(node, expression)
    if text[max(0, code_span.start - 3) : code_span.start].rstrip().endswith("{{"):
        yield text.rindex("{{", 0, code_span.start), "{{", "macro"
    offset = code_span.start
    for token, token_type in _tokenize_code(
        expression.code.text, FieldOption.SCRIPT in expression.field_options
    ):
        start = text.find(token, offset, code_span.end)
        if start < 0 or text[offset:start].strip(" \t\r\n'\"\\"):
            continue
        yield start, token, token_type
        offset = start + len(token)
    if text[code_span.end : code_span.end + 3].lstrip().startswith("}}"):
        yield text.index("}}", code_span.end), "}}", "macro"


@lru_cache(maxsize=8192)
def _tokenize_code(code: str, is_script: bool) -> list[tuple[str, str]]:
    """Return the (text, type) tokens of `code`, split at line breaks as LSP requires."""
    return [
        (line.strip(), token_type)
        for text, token_type in iter_code_tokens(code, is_script=is_script)
        for line in text.split("\n")
        if line.strip()
    ]
