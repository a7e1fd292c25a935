"""Prompts before a resume if a file that it loads has unsaved changes."""

from contextlib import suppress
from pathlib import Path

from dejarun import DejarunError, RecordedRun
from dejarun.editing import list_source_files
from dejarun_lsp.client.editor_client import Choice
from dejarun_lsp.commands.context import CommandContext
from dejarun_lsp.session import uri_to_path


async def confirm_unsaved_changes(context: CommandContext, record: RecordedRun) -> bool:
    """Prompt if a file that `record` loads has unsaved changes, and return whether to resume.

    A resume loads the saved files, not the editor's text.
    """
    if not (unsaved := await _find_unsaved_files(context, record)):
        return True
    can_save = context.client.get_extension_capability("save")
    labels = [
        "Save and resume" if can_save else "Cancel, so that I can save",
        "Resume with the saved file" + "s" * (len(unsaved) > 1),
    ]
    names = ", ".join(file.name for file in unsaved)
    title = f"Unsaved changes in {names}. A resume uses the saved files."
    index = await context.client.request_choice(title, [Choice(label) for label in labels])
    if index == 0 and can_save:
        return all([await context.client.request_save(uri) for uri in unsaved.values()])
    return index == 1


async def _find_unsaved_files(context: CommandContext, record: RecordedRun) -> dict[Path, str]:
    """Return the URI of each modified workflow or module that the run's workflow loads."""
    project, session = context.project, context.session
    modified = {uri_to_path(uri).resolve(): uri for uri in await context.client.list_unsaved_uris()}
    for document in session.documents.values():
        with suppress(DejarunError):  # a deleted file, which the resume reports if it needs it
            if _split_lines(project.read_file(document.file)) != _split_lines(document.text.source):
                modified[document.file.resolve()] = document.uri
    if not modified:
        return {}
    files = await list_source_files(project, await project.load(record.locate_draft_file()))
    # A draft may load files that its saved version does not.
    for file in list(files):
        if open_document := session.find_open_document(file):
            files += await list_source_files(project, (await open_document.get_snapshot()).workflow)
    files.append((project.root / "dejarun.toml").resolve())
    return {file: modified[file] for file in files if file in modified}


def _split_lines(text: str) -> list[str]:
    return text.lstrip("\ufeff").splitlines()
