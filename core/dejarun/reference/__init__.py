"""The node reference and the JSON Schema of workflow files, derived from the declarations."""

from dejarun.reference.json_schema import build_workflow_schema
from dejarun.reference.node_types import (
    FieldReference,
    TypeReference,
    describe_node_type,
    find_key,
    get_type_reference,
    iter_nested_keys,
    list_node_keys,
    list_type_references,
    list_workflow_keys,
    read_field_docstrings,
)

__all__ = [
    "FieldReference",
    "TypeReference",
    "build_workflow_schema",
    "describe_node_type",
    "find_key",
    "get_type_reference",
    "iter_nested_keys",
    "list_node_keys",
    "list_type_references",
    "list_workflow_keys",
    "read_field_docstrings",
]
