"""Replaying the draft against the selected run."""

from collections.abc import Iterator

from dejarun import Json
from dejarun_lsp.client.editor_client import Pane
from dejarun_lsp.commands.context import CommandContext
from dejarun_lsp.run_view import results


async def replay_draft(context: CommandContext) -> Json:
    run = context.run or context.run_selection.record.id
    with context.create_progress_task(f"Replaying run {run[:8]}"):
        report = await context.project.replay(context.snapshot.draft.written, run=run)
    result = results.serialize_replay(
        f"Replay of run {run[:8]}", report, context.to_recorded_address
    )
    show_result(context, f"{run[:8]} (replay).txt", result)
    return report.to_json()


def show_result(context: CommandContext, pane_name: str, result: Json) -> None:
    """Show `result` in the run view or, if the client has none, in the text pane `pane_name`.

    `result` is a return value of `results.build_result`.
    """
    if context.client.has_run_view:
        context.client.show_result(context.document.uri, result)
    else:
        title = f"{result['title']}: {result['verdict']}"
        text = "\n".join([title, *_format_result(result), ""])
        context.client.show_panes(title, Pane(pane_name, text))


def _format_result(result: Json) -> Iterator[str]:
    for group in result["groups"]:
        yield f"\n{group['summary']}"
        for example in group["examples"]:
            values = filter(None, map(example.get, ("before", "after", "message")))
            yield f"    {example['label']}: {' → '.join(values)}"
    yield from (f"\n{note}" for note in result["notes"])
