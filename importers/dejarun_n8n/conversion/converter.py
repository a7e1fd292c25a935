"""Runs the stages of the conversion: secrets, graph, loops, mappings, order and YAML."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from dejarun.common.cron import check_zone
from dejarun.config.settings import Limits
from dejarun.workflow import parse
from dejarun.workflow.data_flow import check_shell_scripts
from dejarun_n8n.conversion.batches import normalize_resets
from dejarun_n8n.conversion.credentials import CredentialCollector
from dejarun_n8n.conversion.entry_points import build_vertices
from dejarun_n8n.conversion.identifiers import create_slug
from dejarun_n8n.conversion.loops import structure_loops
from dejarun_n8n.conversion.nodes import NodeConverter, WorkflowResolver
from dejarun_n8n.conversion.ordering import sort_vertices
from dejarun_n8n.conversion.origins import iterate_leaves
from dejarun_n8n.conversion.repeated_runs import separate_repeated_runs
from dejarun_n8n.conversion.result import Conversion, ImportProblem
from dejarun_n8n.conversion.secrets import MARKER, remove_secrets
from dejarun_n8n.conversion.sections import SectionBuilder
from dejarun_n8n.conversion.sticky_notes import assign_sticky_notes
from dejarun_n8n.conversion.yaml_writer import Section, format_workflow
from dejarun_n8n.mappings.base import WorkflowReference
from dejarun_n8n.mappings.parameters import format_parameter_path
from dejarun_n8n.model import N8nWorkflow, parse_workflow

_DEFAULT_TIMEZONE = "America/New_York"
_VARIABLE = re.compile(r"\$(?:env|vars)\.\w+")


def derive_workflow_name(n8n_name: str | None) -> str:
    return create_slug(n8n_name or "", "workflow", "-")


def convert_workflow(
    data: Any,
    name: str | None = None,
    *,
    existing_credentials: Mapping[str, Mapping[str, Any]] | None = None,
    resolve_workflow: WorkflowResolver = lambda _: None,
    output_counts: Mapping[str, int] | None = None,
    opaque_reasons: Mapping[str, str] | None = None,
) -> Conversion:
    """Convert the n8n workflow object `data`. Raise `InvalidN8nData` if it is damaged.

    `output_counts` has the least number of outputs of opaque nodes, and `opaque_reasons` the nodes
    that must be opaque, both by n8n name.
    """
    workflow, secrets = remove_secrets(parse_workflow(data))
    workflow_name = name or derive_workflow_name(workflow.name)

    def run_stages(reasons: Mapping[str, str]) -> Conversion:
        problems = _list_source_problems(workflow)
        vertices = structure_loops(build_vertices(normalize_resets(workflow), problems), problems)
        NodeConverter(
            workflow, problems, resolve_workflow, output_counts or {}, reasons
        ).convert_block(vertices)
        is_depth_first = workflow.settings.get("executionOrder") == "v1"
        vertices = sort_vertices(vertices, is_depth_first=is_depth_first)
        vertices = separate_repeated_runs(vertices, problems, is_depth_first=is_depth_first)
        ordered_nodes = [inner.node for vertex in vertices for inner in vertex.walk() if inner.node]
        notes = assign_sticky_notes(workflow.sticky_notes, ordered_nodes)
        credentials = CredentialCollector(existing_credentials or {})
        builder = SectionBuilder(workflow, notes, credentials, resolve_workflow)
        document = Section(
            _convert_workflow_settings(workflow, workflow_name, resolve_workflow, problems),
            notes.get(None, []),
            {"nodes": builder.build_sections(vertices)},
        )
        return Conversion(
            name=workflow_name,
            text=format_workflow(document),
            source=workflow,
            nodes=builder.nodes,
            loops=builder.loops,
            generated_ids=builder.generated_ids,
            credentials=credentials.declarations,
            secrets=secrets,
            problems=list(dict.fromkeys(problems)),
        )

    conversion = run_stages(opaque_reasons or {})
    if invalid_reasons := _find_invalid_nodes(conversion):
        return run_stages({**(opaque_reasons or {}), **invalid_reasons})
    return conversion


def _find_invalid_nodes(conversion: Conversion) -> dict[str, str]:
    """Return the reason, by n8n name, for each converted node whose config dejarun rejects.

    Such a node becomes opaque, because one error would keep the whole file from being replayed.
    """
    parsed = parse.parse_workflow(conversion.text, Path(), "", Limits(), _reject_module)
    check_shell_scripts(parsed)
    names = {p.id: p.root_name or name for name, p in conversion.nodes.items() if not p.is_opaque}
    return {
        names[error.node]: f"dejarun rejects its settings: {error.message.rstrip('.')}"
        for error in parsed.errors
        if error.node in names and error.code != "wiring"
    }


def _reject_module(path: str) -> NoReturn:
    raise AssertionError(f"A mapping produced the module type {path!r}.")


def _list_source_problems(workflow: N8nWorkflow) -> list[ImportProblem]:
    problems = []
    for node in workflow.nodes.values():
        for path, value in iterate_leaves(node.parameters):
            if isinstance(value, str) and MARKER.search(value):
                message = (
                    f"The secret in `{format_parameter_path(path)}` was not copied. "
                    "Supply it through a credential."
                )
                problems.append(ImportProblem(node.name, message, "secret"))
            for variable in _VARIABLE.findall(value) if isinstance(value, str) else ():
                message = f"Give `{variable}` its value under `variables`, or use a credential."
                problems.append(ImportProblem(node.name, message))
    for connection in workflow.dangling_connections:
        message = (
            f"The connection from {connection.source!r} to {connection.target!r} was dropped, "
            "because one of them does not exist."
        )
        is_source_known = connection.source in workflow.nodes
        problems.append(ImportProblem(connection.source if is_source_known else None, message))
    problems += (ImportProblem(n, "Its pinned data was not copied.") for n in workflow.pinned_names)
    return problems


def _convert_workflow_settings(
    workflow: N8nWorkflow,
    name: str,
    resolve_workflow: WorkflowResolver,
    problems: list[ImportProblem],
) -> dict[str, Any]:
    timezone = workflow.settings.get("timezone") or "DEFAULT"
    try:
        timezone = check_zone(_DEFAULT_TIMEZONE if timezone == "DEFAULT" else str(timezone))
    except ValueError:
        message = f"The time zone {timezone!r} is unknown, so {_DEFAULT_TIMEZONE} is used."
        problems.append(ImportProblem(None, message))
        timezone = _DEFAULT_TIMEZONE
    handler = None
    if (handler_id := workflow.settings.get("errorWorkflow")) not in (None, "", "DEFAULT"):
        handler = resolve_workflow(WorkflowReference(str(handler_id)))
        if handler is None:
            message = (
                f"Import the error workflow {handler_id!r}, and name its file in `on_failure`."
            )
            problems.append(ImportProblem(None, message))
    keys = {
        "name": name,
        "title": workflow.name if workflow.name != name else None,
        "id": workflow.id,
        "expressions": "n8n",
        "timezone": timezone if timezone != _DEFAULT_TIMEZONE else None,
        "on_failure": handler,
    }
    return {key: value for key, value in keys.items() if value is not None}
