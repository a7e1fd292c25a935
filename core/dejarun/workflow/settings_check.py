"""Checks and resolves the config values that refer to a node type's own table of `dejarun.toml`."""

from __future__ import annotations

from dejarun.config.settings import Settings
from dejarun.nodes.discovery import DiscoveryNode
from dejarun.workflow.model import Workflow


def check_setting_references(workflow: Workflow, settings: Settings) -> None:
    for node in workflow.by_id.values():
        if isinstance(node.node_type, DiscoveryNode):
            for path, message in node.node_type.check_settings(node.config, settings):
                span = node.get_span(path)
                workflow.source.report_problem(span, "bad-value", message, node=node.id)


def list_settings_secrets(workflow: Workflow, settings: Settings) -> list[str]:
    """Return the secret environment variables that `settings` declares for the nodes' systems."""
    return [
        name
        for node in workflow.by_id.values()
        if isinstance(node.node_type, DiscoveryNode)
        for name in node.node_type.list_secret_variables(node.config, settings)
    ]
