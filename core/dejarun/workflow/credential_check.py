"""Checks for undeclared credential names and for secret values written in a workflow file."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from dejarun.common.errors import UsageError
from dejarun.common.items import Json, KeyPath
from dejarun.common.suggestions import find_closest_match
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.template import parse_template
from dejarun.secrets import Secrets
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.source import Span


def require_shared_credentials(
    workflow: Workflow, environment_credentials: Collection[str]
) -> None:
    """Raise UsageError if `workflow` uses a credential that only an environment declares."""
    for node in workflow.by_id.values():
        for _, name in _find_names_with_option(node, FieldOption.CREDENTIAL):
            if name in environment_credentials:
                raise UsageError(
                    f"{workflow.source.name}:{node.line}: the credential `{name}` is declared only "
                    "for environments. Select one with `--env` or `DEJARUN_ENV`."
                )


def check_credentials(
    workflow: Workflow, secrets: Secrets, environment_credentials: Collection[str]
) -> None:
    source = workflow.source
    for node in workflow.by_id.values():
        for path, name in _find_names_with_option(node, FieldOption.CREDENTIAL):
            if name not in secrets.credentials and name not in environment_credentials:
                span, suggestion = (
                    node.get_span(path),
                    find_closest_match(name, secrets.credentials),
                )
                message = secrets.format_unknown_credential(name)
                source.report_problem(
                    span, "unknown-credential", message, node=node.id, suggestion=suggestion
                )

    # A run records these texts unmasked, so such a file must not run.
    advice = "would go into the history. Remove it, and name a `credential` instead."
    problem_count = len(source.problems)
    variable_masker = secrets.create_variable_masker(list_secret_variables(workflow))
    if match := secrets.find_secret(source.text) or variable_masker.find_secret(source.text):
        message = f"This is the value of the secret `{match[0]}`, and {advice}"
        source.report_problem(Span(*match[1:]), "secret-in-file", message)
    for node in workflow.by_id.values():
        module = workflow.modules.get(node.type)
        if module and (match := secrets.find_secret(module) or variable_masker.find_secret(module)):
            message = f"The value of the secret `{match[0]}` is in {node.type}, and {advice}"
            source.report_problem(node.get_span(), "secret-in-file", message, node=node.id)
    if len(source.problems) > problem_count:
        source.problems[:] = [
            replace(
                problem,
                message=variable_masker.mask_text(secrets.mask_text(problem.message)),
                quote="",
            )
            for problem in source.problems
        ]


def list_secret_variables(workflow: Workflow) -> list[str]:
    """Return the environment variables that the nodes of `workflow` declare as secret."""
    nodes = workflow.by_id.values()
    return [
        name
        for node in nodes
        for _, name in _find_names_with_option(node, FieldOption.SECRET_VARIABLE)
    ]


def _find_names_with_option(node: Node, option: FieldOption) -> Iterator[tuple[KeyPath, str]]:
    field_options = node.node_type.field_options if node.node_type else {}
    for key, value in node.config.items():
        if key in field_options and option in field_options[key]:
            yield from _iter_literal_names(value, (key,))


def _iter_literal_names(value: Json, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_literal_names(child, (*path, key))
    elif isinstance(value, str) and "{{" not in value and not parse_template(value):
        yield path, value
