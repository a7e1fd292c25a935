"""Sending the edits of an imported workflow as values to paste into n8n."""

import asyncio

from dejarun import Workflow, format_count
from dejarun_bot.request import Request
from dejarun_bot.slack.blocks import Message, parse_code_spans
from dejarun_n8n.handback import list_edits

_MAX_EDITS = 10


async def send_n8n_edits(request: Request, draft: Workflow) -> None:
    """Send a message for each edit of `draft`. There are none unless it was imported from n8n."""
    edits = await asyncio.to_thread(list_edits, request.project, draft)
    for edit in edits[:_MAX_EDITS]:
        message = Message(f"The edit of {edit.node} in n8n")
        message.add_line(*parse_code_spans(edit.heading))
        if text := edit.paste_text:
            message.add_code_block(text)
        if not message.is_within_limits:  # a truncated value must not be pasted
            message = Message.from_spans(
                f'The value for node "{edit.node}" is too long for Slack. Apply the patch, and '
                "run dejarun replay to print it."
            )
        await request.responder.send_message(message)
    if omitted_count := len(edits[_MAX_EDITS:]):
        await request.responder.send_text(f"Not shown: {format_count(omitted_count, 'more edit')}.")
