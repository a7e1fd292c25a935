"""Checking a workflow's JavaScript against the sandbox: its syntax and its global names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.sandbox.pool import Sandbox
from dejarun.sandbox.script_error import ScriptError
from dejarun.workflow.global_names import SandboxGlobals, check_names
from dejarun.workflow.model import Workflow

if TYPE_CHECKING:
    from dejarun.workflow.n8n_names import N8nGlobals

_CACHE_SIZE = 20_000


class SyntaxChecker:
    """Checks the syntax and global names of a workflow's JavaScript, with cached results."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._results: dict[tuple[str, bool, bool], ScriptError | None] = {}
        self._globals: SandboxGlobals | None = None
        self._n8n_globals: N8nGlobals | None = None

    async def check_workflow(self, workflow: Workflow) -> None:
        expressions = [
            (node, expression, (*_get_code(expression), workflow.is_n8n))
            for node in workflow.by_id.values()
            if node.node_type
            for expression in node.compiled_config.all_expressions
            if not expression.code.references.bare_reference
        ]
        if len(self._results) > _CACHE_SIZE:
            self._results = {}
        results = self._results
        if unchecked := list({key for _, _, key in expressions} - results.keys()):
            try:
                await self._load_globals(workflow)
                request: list[object] = ["n8n", {}, "check"] if workflow.is_n8n else ["check"]
                responses = await self._sandbox.run_request([*request, unchecked])
            except NodeError as error:
                workflow.source.report_problem(expressions[0][0].get_span(), "limit", error.message)
                return
            results.update(zip(unchecked, (a and ScriptError(*a) for a in responses), strict=True))
        for node, expression, key in expressions:
            if script_error := results[key]:
                code = expression.code
                start = min(
                    script_error.get_offset(code.text) or 0, max(0, len(code.text.rstrip()) - 1)
                )
                span = node.get_span(expression.path, code.offset + start)
                reason = script_error.message if code.text.strip() else "it is empty"
                message = f"This JavaScript has a syntax error: {reason}."
                workflow.source.report_problem(
                    span,
                    "expression-syntax",
                    message,
                    node=node.id,
                    severity="warning" if workflow.is_n8n else "error",
                )
            elif workflow.is_n8n and self._n8n_globals:
                self._n8n_globals.check_names(node, expression)
            elif self._globals:
                check_names(workflow, node, expression, self._globals)

    async def _load_globals(self, workflow: Workflow) -> None:
        if workflow.is_n8n and self._n8n_globals is None:
            from dejarun.workflow.n8n_names import N8nGlobals

            self._n8n_globals = N8nGlobals(*await self._sandbox.run_request(["n8n", {}, "globals"]))
        elif not workflow.is_n8n and self._globals is None:
            names = await self._sandbox.run_request(["globals", {}])
            self._globals = SandboxGlobals(*map(frozenset, names))


def _get_code(expression: Expression) -> tuple[str, bool]:
    return expression.code.text, FieldOption.SCRIPT in expression.field_options
