"""The footer with which n8n signs the messages that it sends."""

from __future__ import annotations

from dejarun_n8n.mappings.base import NodeContext


def drop_attribution(context: NodeContext, path: str, default: bool) -> None:
    """Consume the switch at `path`. The footer would be false, since n8n no longer sends."""
    if context.parameters.get(path, default):
        context.add_warning("Its messages no longer end with n8n's attribution.")
