"""Finds the node and config that open a handle, a live resource that other nodes use.

Handles are not recorded, so a resume or re-run opens them again.
"""

from __future__ import annotations

from typing import Any

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, decode_json
from dejarun.engine import evaluation
from dejarun.engine.lookups import NodeLookup
from dejarun.engine.state import StepState
from dejarun.nodes.base import HandleNode
from dejarun.workflow.model import Node, Workflow


def find_handle_node(workflow: Workflow, name: str) -> tuple[Node, HandleNode[Any]]:
    """Return the node `name` and its type. Raise NodeError unless it is an enabled HandleNode."""
    node = workflow.by_name.get(name)
    if node is None or not isinstance(node.node_type, HandleNode) or node.disabled:
        message = f"`{name}` opens nothing: it must be a node above that is not disabled."
        raise NodeError(message, kind="no-handle", retryable=False)
    return node, node.node_type


async def resolve_handle_config(provider: StepState, consumer: StepState) -> Json:
    """Return the config for opening a live handle, such as a database connection.

    `provider` is the step that opens the handle, and `consumer` the step that uses it. The
    provider's recorded config is used if it exists; otherwise its config is resolved again.
    """
    if provider is consumer and consumer.resolved:
        return consumer.resolved[0]
    recorded = NodeLookup(consumer, provider.node.id).step
    if recorded and recorded.config and recorded.type == provider.node.type:
        payloads = consumer.run_context.step_index.payloads
        return (await payloads.load_payload(recorded.config, decode_json))[0]
    # No config is recorded if the consumer's input was supplied, or the provider had no items.
    if not provider.node.compiled_config.expressions:
        return provider.node.config
    (config,) = await evaluation.resolve_config(provider, provider.node.compiled_config, range(1))
    if isinstance(config, NodeError):
        message = f"`{provider.node.id}` has not run, and cannot be opened here. {config.message}"
        raise NodeError(message, kind="no-handle", retryable=False)
    return config
