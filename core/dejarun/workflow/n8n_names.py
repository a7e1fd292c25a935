"""Warnings of unknown names under `expressions: n8n`, where they do not prevent a run."""

from __future__ import annotations

from dejarun.common.suggestions import find_closest_match
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.n8n.names import NODE_PROPERTIES, WORKFLOW_PROPERTIES
from dejarun.expressions.names import NameUse
from dejarun.workflow.model import Node

_PROPERTIES = frozenset({*NODE_PROPERTIES, *WORKFLOW_PROPERTIES, "toString", "hasOwnProperty"})


class N8nGlobals:
    """The sandbox's globals in n8n's expressions and scripts, and advice for unsupported ones."""

    def __init__(
        self, expression_names: list[str], script_names: list[str], unsupported: dict[str, str]
    ) -> None:
        self._names = {False: frozenset(expression_names), True: frozenset(script_names)}
        self._unsupported = unsupported

    def check_names(self, node: Node, expression: Expression) -> None:
        """Report the first use of each unknown global or property in `expression`."""
        is_script, offset = FieldOption.SCRIPT in expression.field_options, expression.code.offset
        first_uses = {(use.owner, use.name): use for use in reversed(expression.code.name_uses)}
        for use in first_uses.values():
            if use.name in (_PROPERTIES if use.owner else self._names[is_script]):
                continue
            message, suggestion = self._describe_use(use, is_script)
            node.source.report_problem(
                node.get_span(expression.path, offset + use.start, offset + use.end),
                "unknown-property" if use.owner else "unknown-global",
                message,
                node=node.id,
                suggestion=suggestion,
                severity="warning",
            )

    def _describe_use(self, use: NameUse, is_script: bool) -> tuple[str, str | None]:
        if not use.owner and (advice := self._unsupported.get(use.name)):
            return f"`{use.name}` is not supported here. {advice}.", None
        candidates = use.owner_properties or ["$json", *sorted(self._names[is_script])]
        suggestion = find_closest_match(use.name, candidates, cutoff=0.75)
        scope = "Code node" if is_script else "expressions"
        message = (
            f"`{use.owner}` has no property `{use.name}`"
            if use.owner
            else f"`{use.name}` is not defined in n8n's {scope}"
        )
        return message + (f"; did you mean `{suggestion}`?" if suggestion else "."), suggestion
