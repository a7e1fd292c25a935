"""Config keys whose schemas come from an external system, looked up in recorded reads."""

from __future__ import annotations

from dataclasses import replace

from dejarun.common.items import Json, encode_json
from dejarun.editing.run_selection import RunSelection
from dejarun.nodes.discovery import DiscoveryNode
from dejarun.project import Project
from dejarun.reference import FieldReference, describe_node_type
from dejarun.reference.node_types import inline_references, list_schema_keys
from dejarun.runs.recorded import RecordedRun
from dejarun.storage.payloads import compute_ref
from dejarun.workflow.model import Node

_MAX_RUN_COUNT = 20


async def list_config_keys(
    project: Project, node: Node, selection: RunSelection | None
) -> tuple[FieldReference, ...]:
    """Return the config keys of `node`, refined by recorded schemas. Sends nothing."""
    if (node_type := node.node_type) is None:
        return ()
    if not isinstance(node_type, DiscoveryNode):
        return describe_node_type(node_type).keys
    request = node_type.get_schema_request(node.config)
    response = None if request is None else await _find_response(project, request, selection)
    schemas = node_type.build_key_schemas(node.config, project.settings, response)
    return tuple(
        _refine_key(key, schemas[key.name]) if key.name in schemas else key
        for key in describe_node_type(node_type).keys
    )


def _refine_key(key: FieldReference, schema: Json) -> FieldReference:
    try:
        (refined,) = list_schema_keys({"properties": {key.name: inline_references(schema)}})
    except (AttributeError, LookupError, TypeError, RecursionError):
        return key  # an external system supplied a malformed schema
    return replace(key, doc=refined.doc or key.doc, choices=refined.choices, keys=refined.keys)


async def _find_response(project: Project, request: Json, selection: RunSelection | None) -> Json:
    """Search the selected run, and then the project's latest runs, for a response to `request`."""
    request_ref = compute_ref(encode_json(request))
    if (
        selection
        and (response := await _find_response_in_run(selection.record, request_ref)) is not None
    ):
        return response
    for info in await project.runs(limit=_MAX_RUN_COUNT):
        response = await _find_response_in_run(await project.load_record(info), request_ref)
        if response is not None:
            return response
    return None


async def _find_response_in_run(record: RecordedRun, request_ref: bytes) -> Json:
    """Return the response that `record` has for the read request `request_ref`, or None.

    Only one step of each node is searched, so that the cost does not grow with a loop's length.
    """
    for node_id in record.step_table.list_node_ids():
        step = record.select_default_step(record.list_node_steps(node_id))
        for read in await record.list_reads(step) if step and step.reads else ():
            if read.request == request_ref and read.response:
                return await record.load_json(read.response)
    return None
