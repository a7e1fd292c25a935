"""Print the edits of an imported workflow as values to paste into n8n."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dejarun import Json, Project, UsageError
from dejarun_cli.terminal import print_line

if TYPE_CHECKING:
    from dejarun_n8n.handback import N8nEdit


async def load_n8n_edits(
    project: Project, file: Path | str, draft: str | None = None
) -> list[N8nEdit]:
    with suppress(UsageError):  # the file of a recorded run may have been deleted
        workflow = await project.load(file, draft)
        if workflow.expressions == "n8n":
            from dejarun_n8n.handback import list_edits

            return list_edits(project, workflow)
    return []


def serialize_n8n_edits(edits: Sequence[N8nEdit]) -> dict[str, Json]:
    """Return the keys to add to a command's JSON result."""
    return {"n8n_edits": [edit.to_json() for edit in edits]} if edits else {}


def show_n8n_edits(edits: Sequence[N8nEdit]) -> None:
    for edit in edits:
        print_line((edit.heading, "bold" if edit.parameter else "yellow"))
        if edit.paste_text is not None:
            print_line(edit.paste_text)  # not indented, so that it can be copied as it is
