"""Taint analysis of config values, which rejects shell scripts that interpolate item data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from dejarun.common.errors import Problem
from dejarun.common.items import KeyPath
from dejarun.nodes.base import DATA_IN_SHELL_SCRIPT
from dejarun.workflow.source import Source

if TYPE_CHECKING:
    from dejarun.expressions.compiler import Expression
    from dejarun.workflow.model import Node, Workflow

_DATA_ROOTS = frozenset({"$json", "$input", "$binary", "$args", "$"})
_NO_VARIABLES: frozenset[str] = frozenset()


def reads_item_data(workflow: Workflow, node: Node, field: KeyPath) -> bool:
    """Whether the config value at `field` reads items, directly or through a variable."""
    return any(_find_data_expressions(node, field, _find_data_variables(workflow)))


def check_shell_scripts(workflow: Workflow) -> None:
    _report_shell_scripts(workflow.source, _find_unsafe_scripts(workflow, _NO_VARIABLES))


def check_called_shell_scripts(
    workflows: Mapping[Path, Workflow], callees: Mapping[Node, Path]
) -> list[Problem]:
    """Report the shell scripts of called workflows that interpolate a caller's item data.

    The data arrives through the `variables` of a `call` node, at any depth.
    """
    arguments = dict.fromkeys(workflows, _NO_VARIABLES)
    pending = list(workflows) if callees else []
    while pending:
        caller = workflows[file := pending.pop()]
        data_variables = _find_data_variables(caller, arguments[file])
        for node in caller.by_id.values():
            if (callee := callees.get(node)) is None or callee not in workflows:
                continue
            names = set(arguments[callee])
            field = (node.key_roles.call_arguments,)
            for expression in _find_data_expressions(node, field, data_variables):
                # One expression for the whole mapping can set any variable.
                keys = expression.path[1:2] or workflows[callee].variable_names or ()
                names.update(map(str, keys))
            if names != arguments[callee]:
                arguments[callee] = frozenset(names)
                pending.append(callee)
    problems = []
    for file, workflow in workflows.items():
        if arguments[file]:
            reported = _find_unsafe_scripts(workflow, _NO_VARIABLES)
            unsafe = _find_unsafe_scripts(workflow, arguments[file])
            source = Source(workflow.source.text, workflow.source.name)
            _report_shell_scripts(source, [script for script in unsafe if script not in reported])
            problems += source.problems
    return problems


def _report_shell_scripts(source: Source, scripts: list[tuple[Node, KeyPath]]) -> None:
    for node, field in scripts:
        source.report_problem(
            node.get_span(field), "data-in-script", DATA_IN_SHELL_SCRIPT, node=node.id
        )


def _find_unsafe_scripts(
    workflow: Workflow, arguments: frozenset[str]
) -> list[tuple[Node, KeyPath]]:
    scripts = [
        (node, field)
        for node in workflow.by_id.values()
        if node.node_type
        for field in node.node_type.find_shell_scripts(node.config)
    ]
    variables = _find_data_variables(workflow, arguments) if scripts else _NO_VARIABLES
    return [script for script in scripts if any(_find_data_expressions(*script, variables))]


def _find_data_variables(
    workflow: Workflow, arguments: frozenset[str] = _NO_VARIABLES
) -> frozenset[str]:
    """Return the variables that can contain item data, given that those in `arguments` do."""
    setters = [node for node in workflow.by_id.values() if node.assigned_variables]
    names = arguments.union(node.save_as for node in setters if node.save_as)
    while True:
        extended = set(names)
        for node in setters:
            for expression in _find_data_expressions(node, (), names):
                # A config key with a variable's name sets only that variable.
                extended |= (
                    node.assigned_variables.intersection(expression.path) or node.assigned_variables
                )
        if extended == names:
            return names
        names = frozenset(extended)


def _find_data_expressions(
    node: Node, field: KeyPath, data_variables: frozenset[str]
) -> Iterator[Expression]:
    for expression in node.compiled_config.all_expressions:
        if expression.path[: len(field)] != field:
            continue
        code = expression.code
        variables_read = (
            data_variables if code.vars_projection is None else code.vars_projection.keys()
        )
        if code.references.roots & _DATA_ROOTS or not data_variables.isdisjoint(variables_read):
            yield expression
