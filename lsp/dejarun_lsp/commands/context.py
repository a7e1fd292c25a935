"""The arguments and context that every command receives."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from dejarun import Node, Project, UsageError
from dejarun.editing import RunSelection, find_node_at_offset
from dejarun_lsp.client.editor_client import EditorClient
from dejarun_lsp.client.progress import ProgressTask
from dejarun_lsp.document import Document
from dejarun_lsp.session import Session
from dejarun_lsp.snapshot import Snapshot


class Position(msgspec.Struct):
    line: int
    character: int


class CommandArguments(msgspec.Struct):
    uri: str
    step: str | None = None
    run: str | None = None
    position: Position | None = None
    """An alternative to `step`: the node at this position, in the selected iteration."""
    item: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """The index of an item of `step`."""
    prompt: bool = False
    """Whether to prompt for a run's input even if the workflow reads none."""


@dataclass(frozen=True)
class CommandContext:
    session: Session
    document: Document
    snapshot: Snapshot
    """The draft when the command was invoked. Later edits do not change what is sent."""
    argument: CommandArguments

    @property
    def client(self) -> EditorClient:
        return self.session.client

    @property
    def project(self) -> Project:
        return self.snapshot.project

    @property
    def run(self) -> str | None:
        """The id of the requested or selected run, or None for the latest run."""
        return self.argument.run or self.document.selected_run

    @property
    def run_selection(self) -> RunSelection:
        if self.snapshot.run_selection is None:
            raise UsageError(f"There is no run of `{self.snapshot.workflow.name}` yet.")
        return self.snapshot.run_selection

    @property
    def offset(self) -> int:
        if (position := self.argument.position) is None:
            raise UsageError("This command needs a `step` or a `position`.")
        return self.snapshot.to_offset(
            self.snapshot.text.to_point(position.line, position.character)
        )

    @property
    def node(self) -> Node:
        workflow = self.snapshot.workflow
        if self.argument.step:
            step = self.draft_step
            return workflow.by_name.get(step) or workflow.get_node(step.rpartition("/")[2])
        line_end = f"{workflow.source.text}\n".index("\n", self.offset)
        if node := find_node_at_offset(workflow, self.offset) or find_node_at_offset(
            workflow, line_end - 1
        ):
            return node
        raise UsageError("Put the cursor on a node first.")

    @property
    def step(self) -> str:
        selection = self.snapshot.run_selection
        return self.argument.step or (
            selection.get_address(self.node) if selection else self.node.id
        )

    @property
    def draft_step(self) -> str:
        """The command's step address, expressed in the node ids of the draft.

        An address that is passed with a `run` argument has the recorded ids, and is converted.
        """
        selection = self.snapshot.run_selection
        if selection is None or (self.argument.step and not self.argument.run):
            return self.step
        return selection.alignment.to_draft_address(self.step)

    def to_recorded_address(self, draft_address: str) -> str:
        """Return `draft_address` with the node ids of the selected run."""
        selection = self.snapshot.run_selection
        return (
            selection.alignment.to_recorded_address(draft_address) if selection else draft_address
        )

    async def confirm(self, message: str, detail: str, accept: str) -> bool:
        """Ask for a confirmation, which expires after `limits.confirmation_seconds`."""
        timeout = self.project.limits.confirmation_seconds
        return await self.client.request_confirmation(message, detail, accept, timeout=timeout)

    def create_progress_task(self, title: str) -> ProgressTask:
        return self.session.create_progress_task(self.document, title)
