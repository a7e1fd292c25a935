"""Load the input items that a `launch` request names."""

from io import BytesIO
from pathlib import Path

from dejarun import Json, Project
from dejarun_dap.arguments import LaunchArguments


async def load_launch_input(project: Project, arguments: LaunchArguments) -> Json:
    from dejarun.formats import read_input

    if arguments.input_run:
        return await (await project.record(arguments.input_run)).load_run_input()
    if arguments.input_json:
        return read_input(BytesIO(arguments.input_json.encode()), project.limits)
    if isinstance(arguments.input, str):
        return read_input(Path(arguments.cwd or ".", arguments.input), project.limits)
    return arguments.input
