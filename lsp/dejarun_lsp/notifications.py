"""Notify the user of a failed run, wherever it was started, and reveal the failing line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from lsprotocol import types

from dejarun import Event, Project, RecordedRun, Step
from dejarun.common import addresses

if TYPE_CHECKING:
    from dejarun_lsp.document import Document
    from dejarun_lsp.session import Session

_REVEAL_LABEL = "Go to the line"


async def notify_failure(
    session: Session, project: Project, event: Event, other_failure_count: int
) -> None:
    error = event.error
    step_suffix = f" at {error.step}" if error and error.step else ""
    is_rejection = bool(error and error.is_rejection)
    outcome = "was not approved" if is_rejection else "failed"
    message = f"{event.workflow} {outcome}{step_suffix}" + (f": {error.message}" if error else ".")
    if other_failure_count:
        noun = "run" if other_failure_count == 1 else "runs"
        message += f" ({other_failure_count:,} more {noun} failed.)"
    if (
        await session.client.show_message_request(
            message,
            _REVEAL_LABEL,
            kind=types.MessageType.Info if is_rejection else types.MessageType.Error,
        )
        == _REVEAL_LABEL
    ):
        record = await project.record(event.run)
        await reveal_step(session, record, record.find_step_at(error.step) if error else None)


async def reveal_step(
    session: Session, record: RecordedRun, step: Step | None, items: Mapping[str, int] | None = None
) -> Document:
    """Select `record` and `step`, and move the cursor to the step's node or its error line."""
    document, line = await select_step(session, record, step.address if step else None, items=items)
    await session.client.open_document(document.uri, line)
    return document


async def select_step(
    session: Session,
    record: RecordedRun,
    address: str | None,
    *,
    notify_view: bool = True,
    items: Mapping[str, int] | None = None,
) -> tuple[Document, int]:
    """Select `record` and `address`. Returns the document and the zero-based line of the node.

    `address` may name a node that the run did not reach. `items` has the index of the input
    item to select, by step address.
    """
    step = record.find_step_at(address) if address else None
    blocks = reversed(addresses.list_ancestors(address or ""))
    siblings = (steps[0] for block in blocks if (steps := record.step_table.list_children(block)))
    file = record.get_snapshot_file(record.get_snapshot(step or next(siblings, None)))
    document = session.get_document(file.as_uri())
    snapshot = await document.get_snapshot()
    is_followed = (
        not document.selected_run
        and snapshot.run_selection
        and snapshot.run_selection.record.id == record.id
    )
    document.select_run(None if is_followed else record.id, address)
    document.selected_items = {**document.selected_items, **(items or {})}
    session.apply_selection(document, notify_view=notify_view)
    line = 1
    selection = (await document.get_snapshot()).run_selection
    draft_address = address and selection and selection.alignment.to_draft_address(address)
    if draft_address and (node := snapshot.workflow.by_id.get(draft_address.rpartition("/")[2])):
        line = node.line
        recorded_workflow = await record.load_workflow(step)
        # The node may have moved since the run, so count from its first line.
        error = step.error if step and step.error and step.error.step == address else None
        if step and error and error.line and error.file == recorded_workflow.source.name:
            line += max(0, error.line - recorded_workflow.by_id[step.node].line)
    return document, min(line, len(snapshot.text.lines)) - 1
