"""Look up the project's workflows by name or file name."""

from contextlib import suppress

from dejarun import NotFound, Project, UsageError, Workflow, format_suggestion


async def load_workflows(project: Project) -> list[Workflow]:
    workflows = []
    for file in project.list_workflow_files():
        with suppress(UsageError):  # a file that cannot be read has no name
            workflows.append(await project.load(file))
    return workflows


async def find_workflow(project: Project, name: str) -> Workflow:
    """Find the project workflow with the name or file name `name`.

    `name` comes from a chat message, so it is never opened as a path.
    """
    workflows = await load_workflows(project)
    matches = [workflow for workflow in workflows if name in (workflow.name, workflow.source.name)]
    if len(matches) > 1:
        files = ", ".join(f"`{workflow.source.name}`" for workflow in matches)
        raise UsageError(f"Several workflows are named `{name}`: {files}. Name the file.")
    if not matches:
        suggestion = format_suggestion(name, [workflow.name for workflow in workflows])
        raise NotFound(f"There is no workflow `{name}`{suggestion}")
    return matches[0]
