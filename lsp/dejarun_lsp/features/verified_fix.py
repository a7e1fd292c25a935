"""The verified fix of the selected run, as an edit of the draft."""

import asyncio
from difflib import SequenceMatcher
from itertools import accumulate

from dejarun import DejarunError
from dejarun.editing import Span
from dejarun.fixes import VerifiedFix, find_verified_fix
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.session import Session
from dejarun_lsp.snapshot import Snapshot

_WAIT_SECONDS = 5


async def find_verified_edit(session: Session, snapshot: Snapshot) -> tuple[str, Json] | None:
    """Search for a verified fix, and return its title and workspace edit, or None.

    A search that exceeds the timeout continues in the background for the next request.
    """
    if session.fix_search is None or session.fix_search[0] is not snapshot:
        if session.fix_search:
            session.fix_search[1].cancel()
        session.fix_search = snapshot, session.spawn_task(_search_fix(snapshot))
    task = session.fix_search[1]
    await asyncio.wait([task], timeout=_WAIT_SECONDS)
    if not task.done() or task.cancelled() or (fix := task.result()) is None:
        return None
    old, new = (text.splitlines(keepends=True) for text in (fix.original_text, fix.text))
    offsets = [0, *accumulate(map(len, old))]
    edits = [
        (Span(offsets[start], offsets[end]), "".join(new[new_start:new_end]))
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]
    title = f"Apply the verified fix ({fix.summary}): {'; '.join(fix.descriptions)}"
    return title, snapshot.build_workspace_edit(edits)


async def _search_fix(snapshot: Snapshot) -> VerifiedFix | None:
    selection, draft = snapshot.run_selection, snapshot.draft.written
    if selection is None or selection.record.info.error is None or draft.errors:
        return None
    try:
        return (await find_verified_fix(snapshot.project, selection.record, draft=draft)).fix
    except DejarunError:
        return None  # a calling or called workflow has errors
