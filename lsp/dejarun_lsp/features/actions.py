"""The actions on a file and on a node. Lenses, the node menu and code actions all list these."""

from collections.abc import Iterator
from typing import NamedTuple

from dejarun import Node, RunInfo, RunStatus, format_count
from dejarun.editing import RunSelection
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.formatting import summarize_run
from dejarun_lsp.session import Session
from dejarun_lsp.snapshot import Snapshot
from dejarun_n8n.handback import count_edits

RERUN_TITLE = "Re-run node with this file's config"


class Action(NamedTuple):
    title: str
    command: str
    """A key of `server.COMMANDS`."""
    argument: Json
    has_lens: bool = True

    def to_command(self, uri: str) -> Json:
        arguments = [{"uri": uri, **self.argument}]
        return {"title": self.title, "command": f"dejarun.{self.command}", "arguments": arguments}


def list_file_actions(session: Session, snapshot: Snapshot) -> Iterator[Action]:
    if progress_tasks := session.progress_tasks.get(snapshot.uri):
        yield Action(f"Cancel: {progress_tasks[-1].title}", "cancel", {})
    yield Action("Run", "run", {})
    if selection := snapshot.run_selection:
        yield from _list_run_actions(session, selection.record.info)
    if edit_count := count_edits(snapshot.project, snapshot.draft.written):
        yield Action(f"Paste into n8n ({format_count(edit_count, 'edit')})", "showN8nEdits", {})
    yield Action("Run with input…", "run", {"prompt": True})
    if (settings := snapshot.project.settings).environments:
        yield Action(f"Environment: {settings.environment or 'none'}", "chooseEnvironment", {})
    if selection:
        # The longest title is last, so that a split editor does not hide the other lenses.
        run = selection.record.info
        yield Action(f"Showing {run.short_id}: {summarize_run(run)}", "chooseRun", {})
        yield Action("Pin this run", "pinRun", {"run": selection.record.id}, has_lens=False)
    yield Action("Run this file's pins", "runPins", {}, has_lens=False)


def _list_run_actions(session: Session, run: RunInfo) -> Iterator[Action]:
    if run.origin != "imported":
        if run.status in (RunStatus.FAILED, RunStatus.CANCELED):
            title = "Resume from…" if run.error and run.error.is_unconditional else "Resume"
            yield Action(title, "resume", {"run": run.id})
        elif run.status is RunStatus.PAUSED:
            needs_approval = run.waiting and run.waiting.reason == "approval"
            title = "Approve or reject" if needs_approval else "Continue"
            yield Action(title, "resume", {"run": run.id})
    if run.status is not RunStatus.RUNNING:
        yield Action("Replay", "replay", {"run": run.id})
    if session.client.get_extension_capability("debug"):
        yield Action("Debug this run", "debugRun", {"run": run.id})


def list_node_actions(selection: RunSelection | None, node: Node) -> Iterator[Action]:
    step = selection and selection.find_step(node)
    step_count = len(selection.list_steps(node)) if selection else 0
    argument = build_step_argument(selection, node)
    yield Action(RERUN_TITLE, "rerun", argument)
    if step:
        yield Action("Input and output", "showStep", argument)
    if step_count > 1 or (step_count and not step):
        yield Action(f"Choose an iteration ({step_count:,} recorded)", "chooseIteration", argument)
    if step:
        yield Action("Choose an item", "chooseItem", argument)
    yield Action("Run up to here", "run", {"step": node.id})
    if step_count and not node.is_trigger:
        if step_count > 1:
            yield Action("Re-run all iterations", "rerunAll", argument)
        yield Action("Re-run on the last runs", "rerunRuns", argument)
    if step and not node.is_trigger:
        yield Action("Pin as a test", "pin", argument)


def build_step_argument(selection: RunSelection | None, node: Node) -> Json:
    if selection is None:
        return {"step": node.id}
    return {"step": selection.get_address(node), "run": selection.record.id}
