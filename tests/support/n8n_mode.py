"""Helpers that write workflows with `expressions: n8n`."""

import json
import textwrap


def format_workflow(nodes, header=""):
    """Return a workflow with the YAML `nodes` after a manual `start`."""
    body = textwrap.indent(textwrap.dedent(nodes).strip("\n"), "  ")
    return f"expressions: n8n\n{header}\nnodes:\n  start: {{type: manual}}\n{body}\n"


def format_set_node(template):
    return json.dumps({"type": "set", "config": {"fields": {"value": template}}})


def format_code_node(source, mode="all"):
    return json.dumps({"type": "code", "config": {"source": source, "mode": mode}})
