"""Prompts for the input of a run or a re-run: typed JSON, a file, or an earlier run's input."""

from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path

from dejarun import Item, Json, RecordedRun
from dejarun.editing import may_read_run_input
from dejarun.formats import read_input
from dejarun_lsp.client.editor_client import Choice
from dejarun_lsp.commands.context import CommandContext
from dejarun_lsp.commands.inspection import list_run_choices
from dejarun_lsp.formatting import format_items_preview

_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_MAX_LISTED_FILES = 200
_MAX_LISTED_RUNS = 200
_FILE_PREVIEW_LENGTH = 100


@dataclass(frozen=True)
class RunInput:
    """The source of the input items. With no field set, the input is one empty item."""

    text: str | None = None
    file: Path | None = None
    record: RecordedRun | None = None

    @property
    def trigger(self) -> str | None:
        return self.record.info.trigger if self.record else None

    async def load_items(self, context: CommandContext) -> list[Json]:
        if self.record:
            return list(await self.record.load_run_input())
        source = BytesIO(self.text.encode()) if self.text else self.file
        return read_input(source, context.project.limits) if source else [{}]


async def select_run_input(context: CommandContext, *, always_prompt: bool) -> RunInput | None:
    """Return the input of a new run, or None if a prompt was dismissed.

    Without `always_prompt`, a workflow that reads no input and had none is not prompted for.
    """
    workflow, selection = context.snapshot.workflow, context.snapshot.run_selection
    record = selection.record if selection else None
    if record and (
        record.info.workflow != workflow.name or await record.load_run_input() == [Item({})]
    ):
        record = None
    if not (always_prompt or record or await may_read_run_input(context.project, workflow)):
        return RunInput()
    return await prompt_for_input(context, "Run with which input?", record, offers_runs=True)


async def select_debug_input(context: CommandContext) -> Json:
    """Select a debug run's input, and return it as arguments of the DAP `launch` request.

    Returns None if the user dismisses a prompt.
    """
    selected = await select_run_input(context, always_prompt=context.argument.prompt)
    if selected is None:
        return None
    await selected.load_items(context)  # reports invalid input before the debugger starts
    arguments = {
        "input": selected.file and str(selected.file),
        "inputJson": selected.text,
        "inputRun": selected.record and selected.record.id,
        "trigger": selected.trigger,
    }
    return {key: value for key, value in arguments.items() if value}


async def prompt_for_input(
    context: CommandContext,
    title: str,
    default_record: RecordedRun | None = None,
    *,
    offers_runs: bool = False,
) -> RunInput | None:
    choices: dict[str, Choice] = {}
    if default_record:
        preview = format_items_preview(await default_record.load_run_input())
        choices["default"] = Choice(f"The input of run {default_record.info.short_id}", preview)
    if context.client.get_extension_capability("input"):
        choices["text"] = Choice("Type JSON…", "an object, or an array of objects")
    choices["file"] = Choice("A file…", "JSON, JSON Lines or CSV")
    if offers_runs and context.snapshot.run_selection:
        choices["run"] = Choice("The input of an earlier run…")
    choices["empty"] = Choice("One empty item")
    if (index := await context.client.request_choice(title, list(choices.values()))) is None:
        return None
    match list(choices)[index]:
        case "default":
            return RunInput(record=default_record)
        case "text":
            text = await context.client.request_text("Input: a JSON object or array")
            return RunInput(text=text) if text and text.strip() else None
        case "file":
            return await _prompt_for_file(context)
        case "run":
            return await _prompt_for_run(context)
    return RunInput()


async def _prompt_for_file(context: CommandContext) -> RunInput | None:
    directory = context.document.file.parent
    data_files = (f for f in directory.iterdir() if f.suffix in _DATA_SUFFIXES and f.is_file())
    files = sorted(islice(data_files, _MAX_LISTED_FILES))
    if files:
        choices = [Choice(file.name, _read_file_preview(context, file)) for file in files]
        if context.client.get_extension_capability("input"):
            choices.append(Choice("Type a path…"))
        if (index := await context.client.request_choice("Which file?", choices)) is None:
            return None
        if index < len(files):
            return RunInput(file=files[index])
    elif not context.client.get_extension_capability("input"):
        context.client.show_message(f"{directory} has no JSON, JSON Lines or CSV file.")
    path = await context.client.request_text("The input file, relative to the workflow")
    return RunInput(file=directory / Path(path.strip()).expanduser()) if path else None


def _read_file_preview(context: CommandContext, file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            # Masked before it is cut, so that the cut cannot split a secret.
            text = context.project.secrets.mask_text(stream.read(100 * _FILE_PREVIEW_LENGTH))
    except OSError as error:
        return error.strerror or ""
    return " ".join(text.split())[:_FILE_PREVIEW_LENGTH]


async def _prompt_for_run(context: CommandContext) -> RunInput | None:
    runs = await context.project.runs(context.snapshot.workflow.name, limit=_MAX_LISTED_RUNS)
    choices = await list_run_choices(context.project, runs)
    index = await context.client.request_choice("The input of which run?", choices)
    return None if index is None else RunInput(record=await context.project.record(runs[index].id))
