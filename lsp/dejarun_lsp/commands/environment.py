"""The command that selects the environment of the runs that the editor starts."""

from dejarun import Json, UsageError
from dejarun_lsp.client.editor_client import Choice
from dejarun_lsp.commands.context import CommandContext


async def select_environment(context: CommandContext) -> Json:
    project = context.project
    if not (names := list(project.settings.environments)):
        raise UsageError("dejarun.toml has no [environments.NAME] table.")
    choices = [Choice("Default", "DEJARUN_ENV, or no environment"), *map(Choice, names)]
    if (index := await context.client.request_choice("Use which environment?", choices)) is None:
        return None
    name = names[index - 1] if index else None
    context.session.projects.select_environment(project, name)
    return {"environment": name}
