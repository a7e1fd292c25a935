"""Snippets of whole nodes, in LSP snippet syntax."""

from typing import NamedTuple


class Snippet(NamedTuple):
    label: str
    description: str
    body: str


WORKFLOW_SNIPPET = Snippet(
    "workflow",
    "A workflow with a manual trigger",
    "nodes:\n"
    "  start:\n"
    "    type: manual\n"
    "  ${1:greet}:\n"
    "    type: set\n"
    "    config:\n"
    "      fields:\n"
    "        ${2:message}: ${3:hello}",
)
NODE_SNIPPETS = [
    Snippet(
        "set-node",
        "A node that adds fields to each item",
        "${1:fields}:\n"
        "  type: set\n"
        "  config:\n"
        "    fields:\n"
        "      ${2:name}: ={{ \\$json${3:.name} }}",
    ),
    Snippet(
        "if-node",
        "A node that sends each item to the port true or false",
        "${1:check}:\n  type: if\n  config:\n    condition: ={{ \\$json${2:.active} }}",
    ),
    Snippet(
        "filter-node",
        "A node that keeps the items that meet a condition",
        "${1:keep}:\n  type: filter\n  config:\n    condition: ={{ \\$json${2:.active} }}",
    ),
    Snippet(
        "switch-node",
        "A node that sends each item to the first port whose condition holds",
        "${1:route}:\n"
        "  type: switch\n"
        "  config:\n"
        "    cases:\n"
        "      ${2:urgent}: ={{ \\$json${3:.urgent} }}",
    ),
    Snippet(
        "loop-node",
        "A loop over the items",
        "${1:each}:\n"
        "  type: loop\n"
        "  nodes:\n"
        "    ${2:body}:\n"
        "      type: set\n"
        "      config:\n"
        "        fields:\n"
        "          ${3:index}: ={{ \\$loop.index }}",
    ),
    Snippet(
        "get-node",
        "An HTTP GET",
        "${1:fetch}:\n  type: http\n  config:\n    url: ${2:https://example.com}",
    ),
    Snippet(
        "post-node",
        "An HTTP POST with a JSON body",
        "${1:send}:\n"
        "  type: http\n"
        "  config:\n"
        "    method: POST\n"
        "    url: ${2:https://example.com}\n"
        "    json: ={{ \\$json }}",
    ),
    Snippet(
        "code-node",
        "A node of JavaScript",
        "${1:transform}:\n"
        "  type: code\n"
        "  config:\n"
        "    source: |\n"
        "      ${2:return \\$input.all();}",
    ),
]
