"""Build the OpenAPI document from the route table and the request types."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

import msgspec

from dejarun import (
    Event,
    Json,
)
from dejarun_server.api.handlers import EXPORT_TYPE
from dejarun_server.api.response_schemas import Outcome, Refusal

if TYPE_CHECKING:
    from dejarun_server.api.routes import Route

_PATH_PARAMETERS = {
    "run": "An id, a unique prefix, `last` or `last-failed`.",
    "step": "A step's address, such as `each/3/publish`, or a node's id.",
    "node": "A node's id.",
}
_TEXT = {"type": "string"}


def _build_ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def build_openapi_document(prefix: str, routes: Sequence[Route]) -> Json:
    response_types = [route.response_type for route in routes if route.response_type]
    _, schemas = msgspec.json.schema_components(
        [Refusal, *response_types, *(route.request_type for route in routes)],
        ref_template="#/components/schemas/{name}",
    )
    paths: dict[str, Json] = {}
    for route in routes:
        path = re.sub(r":[^}]*", "", route.path)
        operation = _build_operation(route, path, schemas[route.request_type.__name__])
        paths.setdefault(prefix + path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "dejarun", "version": version("dejarun")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_operation(route: Route, path: str, request_schema: Json) -> Json:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    parameters = [
        {
            "name": n,
            "in": "path",
            "required": True,
            "description": _PATH_PARAMETERS[n],
            "schema": _TEXT,
        }
        for n in re.findall(r"{(\w+)}", path)
    ]
    operation = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": description,
        "security": [{"token": [route.required_role]}],
        "parameters": parameters,
        "responses": _build_responses(route),
    }
    if route.method == "GET":
        parameters += [
            {"name": name, "in": "query", "schema": schema}
            for name, schema in request_schema["properties"].items()
        ]
    else:
        body = _build_json_content(_build_ref(route.request_type.__name__))
        operation["requestBody"] = {"required": bool(request_schema["required"]), **body}
    return operation


def _build_responses(route: Route) -> Json:
    error_schema = _build_ref(Refusal.__name__)
    failure = {"default": {"description": "Refused.", **_build_json_content(error_schema)}}
    if route.response_type is None:
        return {"200": {"description": "Done.", "content": {EXPORT_TYPE: {}}}} | failure
    schema = _build_ref(route.response_type.__name__)
    status = "101" if route.response_type is Event else "200"
    responses = {status: {"description": "Done.", **_build_json_content(schema)}}
    if route.response_type is Outcome:
        responses["202"] = {
            "description": "In progress: `wait` is false.",
            **_build_json_content(schema),
        }
    if "confirm" in route.request_type.__struct_fields__:
        either = _build_json_content({"anyOf": [schema, error_schema]})
        responses["409"] = {"description": "A `confirmation`, or a refusal.", **either}
    return responses | failure


def _build_json_content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
