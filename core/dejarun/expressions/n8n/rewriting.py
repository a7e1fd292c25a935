"""Rewrites calls of n8n's extension methods, and of `$if`, after the instrumentation.

An extension method can be called on null, so it cannot be a property. `a.first(b)` becomes
`$$extend(a, "first")(b)`; see `sandbox/js/libraries/n8n/extensions.js`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from dejarun.expressions import accesses
from dejarun.expressions.instrumentation import InstrumentedCode, instrument_expression
from dejarun.expressions.n8n.names import EXTENSION_METHODS
from dejarun.expressions.parser import SyntaxNode, parse_expression

_LINK_TYPES = ("member_expression", "subscript_expression", "call_expression")


@dataclass(kw_only=True)
class _RewrittenCode(InstrumentedCode):
    """Code after both passes. Its spans refer to the original source."""

    first_pass: InstrumentedCode
    second_pass: InstrumentedCode

    def get_source_offset(self, line: int, column: int) -> int:
        prefix = self.first_pass.text[: self.second_pass.get_source_offset(line, column)]
        last_line = prefix.rpartition("\n")[2].encode(errors="replace")
        return self.first_pass.get_source_offset(prefix.count("\n") + 1, len(last_line) + 1)


@lru_cache(maxsize=4096)
def rewrite_expression(source: str) -> InstrumentedCode:
    first = instrument_expression(source)
    second = _ExtensionRewriter().rewrite_source(first.text)
    return _RewrittenCode(
        source,
        second.text,
        first.is_instrumented,
        first.sites,
        first.calls,
        first_pass=first,
        second_pass=second,
    )


class _ExtensionRewriter:
    def __init__(self) -> None:
        self._edits: list[tuple[int, int, str]] = []
        """The start, end and replacement of each edit. Insertions at one offset stay ordered."""

    def rewrite_source(self, source: str) -> InstrumentedCode:
        expression = parse_expression(source).expression
        for node in expression.walk() if expression else ():
            if node.type in _LINK_TYPES:
                self._rewrite_chain(node)
            if node.type == "identifier" and node.text == "$if" and node.field == "function":
                self._rewrite_conditional(node.parent or node)
        code = InstrumentedCode(source, "")
        parts, position, length = [], 0, 0
        edits = sorted(self._edits, key=lambda edit: edit[:2])
        for start, end, text in [*edits, (len(source), len(source), "")]:
            code.segments.append((length, position, start - position))
            parts += [source[position:start], text]
            length += start - position + len(text)
            position = end
        code.text = "".join(parts)
        return code

    def _replace_node(self, node: SyntaxNode, text: str) -> None:
        self._edits.append((node.start, node.end, text))

    def _rewrite_chain(self, top: SyntaxNode) -> None:
        """Rewrite the extension calls in the chain of accesses and calls that ends with `top`.

        A `?.` must still skip the rest of the chain, so `a?.b.first()` becomes
        `$$chain(a, $$value => $$extend($$value.b, "first")())`.
        """
        if top.parent and top.parent.type in _LINK_TYPES and _get_receiver(top.parent) is top:
            return
        prefix = ""  # the calls that open at the start of the current segment of the chain
        suffix = ""
        link = top
        while link.type in _LINK_TYPES:
            is_extension = _is_extension_callee(link)
            operator = next(
                (c for c in link.children if c.type in (".", "?.", "optional_chain")), None
            )
            if is_extension:
                call, name = accesses.get_call(link), link.children[-1]
                prefix += "$$findMethod(" if accesses.is_optional_chain(call) else "$$extend("
                self._replace_node(name, f'"{name.text}")')
            separator = "," if is_extension else "." if link.type == "member_expression" else ""
            if prefix and operator and operator.text == "?." and link.type != "call_expression":
                self._replace_node(operator, f", $$value => {prefix}$$value{separator}")
                prefix, suffix = "$$chain(", f"{suffix})"
            elif operator and is_extension:
                self._replace_node(operator, separator)
            link = _get_receiver(link)
        if prefix:
            self._edits += [(top.start, top.start, f" {prefix}"), (top.end, top.end, suffix)]

    def _rewrite_conditional(self, call: SyntaxNode) -> None:
        """Rewrite `$if(a, b, c)` as `a ? b : c`, so that only one branch is evaluated."""
        arguments = accesses.get_arguments(call)
        if len(arguments) not in (2, 3) or any(a.type == "spread_element" for a in arguments):
            return
        callee, argument_list = call.children[0], call.children[-1]
        opening, *commas, closing = (c for c in argument_list.children if not c.is_named)
        separators = (") ? (", ") : (" if len(arguments) == 3 else "", "")
        self._replace_node(callee, "")
        self._replace_node(opening, "((")
        for comma, separator in zip(commas, separators, strict=False):
            self._replace_node(comma, separator)
        self._replace_node(closing, "))" if len(arguments) == 3 else ") : false)")


def _get_receiver(link: SyntaxNode) -> SyntaxNode:
    return link.children[0]


def _is_extension_callee(link: SyntaxNode) -> bool:
    return (
        link.type == "member_expression"
        and link.children[-1].text in EXTENSION_METHODS
        and accesses.get_call(link) is not None
        and _get_receiver(link).text != "Math"
    )
