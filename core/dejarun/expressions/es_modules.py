"""Converts an ES module to a function body that returns its exports. Offsets do not change."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dejarun.expressions.parser import SyntaxNode, parse_script
from dejarun.expressions.scopes import iter_bound_identifiers

# `$$` is a parameter of the function that the sandbox wraps around a module.
_DEFAULT_EXPORT = "$$.a"


class UnsupportedImport(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def convert_to_function_body(source: str) -> str:
    """Convert the ES module `source` to a function body. Raises UnsupportedImport.

    Syntax errors are left for the sandbox to report.
    """
    source = re.sub(r"\A#!", "//", source)
    tree = parse_script(source)
    parts: list[str] = []
    exports: list[str] = []
    position = 0
    # After a syntax error an `export` may be nested, and must not be reported in place of it.
    for node in tree.root.walk() if tree.has_error else tree.root.children:
        if node.type in ("import_statement", "export_statement") and node.get_field("source"):
            raise UnsupportedImport(source.count("\n", 0, node.start) + 1)
        if node.type not in ("export_statement", "export") or node.start < position:
            continue
        end, replacement = _find_export_prefix(node)
        padding = re.sub(r"[^\r\n]", " ", source[node.start + len(replacement) : end])
        parts += [source[position : node.start], replacement, padding]
        exports += _iter_export_properties(node)
        position = end
    body = "".join(parts) + source[position:]
    return f"{body}\n;return {{{','.join(exports)}}}" if exports else body


def _find_export_prefix(export: SyntaxNode) -> tuple[int, str]:
    """Return the end offset of the text to remove from `export`, and its replacement."""
    if declaration := export.get_field("declaration"):
        return declaration.start, ";"
    if value := export.get_field("value"):
        return value.start, f";{_DEFAULT_EXPORT}="
    return export.end, ";"


def _iter_export_properties(export: SyntaxNode) -> Iterator[str]:
    """Yield the properties that `export` adds to the returned object literal."""
    if export.get_field("value"):
        yield f"default: {_DEFAULT_EXPORT}"
    elif declaration := export.get_field("declaration"):
        prefix = "default: " if any(token.type == "default" for token in export.children) else ""
        declarators = [declaration] if declaration.get_field("name") else declaration.children
        for declarator in declarators:
            for identifier in iter_bound_identifiers(declarator.get_field("name")):
                yield prefix + identifier.text
    else:
        for specifier in export.walk():
            if specifier.type == "export_specifier":
                name = specifier.get_field_text("name")
                yield f"{specifier.get_field_text('alias') or name}: {name}"
