"""Showing the edits of an imported workflow as values to paste into n8n."""

import asyncio

from dejarun import Json, UsageError
from dejarun_lsp.client.editor_client import Pane
from dejarun_lsp.commands.context import CommandContext
from dejarun_n8n.handback import list_edits


async def show_n8n_edits(context: CommandContext) -> Json:
    draft = context.snapshot.draft.written
    edits = await asyncio.to_thread(list_edits, context.project, draft)
    if not edits:
        raise UsageError("This file has no edit to paste into n8n.")
    sections = ("\n".join(filter(None, [edit.heading, edit.paste_text])) for edit in edits)
    pane = Pane(f"{draft.name} (n8n).txt", "\n\n".join(sections) + "\n")
    context.client.show_panes("Paste into n8n", pane)
    return {"n8n_edits": [edit.to_json() for edit in edits]}
