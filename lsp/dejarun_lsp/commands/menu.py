"""The menu of a node's actions."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from dejarun_lsp.client.editor_client import Choice
from dejarun_lsp.commands.context import CommandArguments, CommandContext
from dejarun_lsp.features.actions import list_node_actions

CommandHandler = Callable[[CommandContext], Awaitable[Any]]


async def show_menu(context: CommandContext, handlers: Mapping[str, CommandHandler]) -> Any:
    """Prompt for an action of the node, and return the result of its handler."""
    node = context.node
    actions = [
        action
        for action in list_node_actions(context.snapshot.run_selection, node)
        if action.command != "rerun"  # it has its own lens
    ]
    index = await context.client.request_choice(node.id, [Choice(a.title) for a in actions])
    if index is None:
        return None
    action = actions[index]
    argument = CommandArguments(context.argument.uri, **action.argument)
    # The draft may have been edited while the menu was open.
    snapshot = await context.document.get_snapshot()
    return await handlers[action.command](replace(context, snapshot=snapshot, argument=argument))
