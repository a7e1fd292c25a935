"""The scripted demo, which uses the same API and views as the other commands."""

from __future__ import annotations

from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from dejarun import Leg, Project, RunResult, format_count
from dejarun_cli.demo.blog import TOPICS, Blog
from dejarun_cli.foreground_run import Progress
from dejarun_cli.terminal import print_line
from dejarun_cli.views.errors import read_failure_line, show_failure
from dejarun_cli.views.progress import show_status_line
from dejarun_cli.views.replays import RunList, show_replay_report
from dejarun_cli.views.reruns import show_question, show_rerun
from dejarun_cli.views.runs import show_run

WORKFLOW = "blog.flow.yaml"
_WRITING_NODE = "publish"


class Fix(NamedTuple):
    description: str
    old: str
    new: str


FIXES = (
    Fix(
        "`title` failed. A replay checks the fix, and finds the failure behind it.",
        "$json.topic.name.trim()",
        "($json.topic.name ?? $json.topic.title).trim()",
    ),
    Fix(
        "edit `tags`. The replay then shows the request that `publish` would send.",
        "$json.tags.map(",
        "String($json.tags).split(',').map(",
    ),
    Fix(
        "that request has an object as `author`, and the blog takes text.",
        "item.json.author",
        "item.json.author.name ?? $('topics').item.json.author",
    ),
)


class DemoScenario:
    def __init__(self, project: Project, blog: Blog) -> None:
        self._project = project
        self._blog = blog
        self._file = project.root / WORKFLOW
        text = files(__package__).joinpath(WORKFLOW).read_text(encoding="utf-8")
        self._broken_text = text.replace("http://127.0.0.1:8080", blog.url)
        self._progress = Progress()

    async def run_scenario(self) -> bool:
        """Run the demo. Returns whether the run completed with each post published exactly once."""
        project, blog = self._project, self._blog
        self._write_workflow(text := self._broken_text)
        _print_heading("A workflow publishes five posts, and each needs a slow image.")
        _print_command(f"dejarun run {WORKFLOW}")
        result = await self._wait_and_report(
            await project.start(self._file, on_step=self._progress)
        )
        for number, fix in enumerate(FIXES, 1):
            _print_heading(f"Fix {number} of {len(FIXES)}: {fix.description}")
            print_line((f"- {fix.old}", "red"))
            print_line((f"+ {fix.new}", "green"))
            self._write_workflow(text := text.replace(fix.old, fix.new))
            await self._replay_draft()
        _print_heading("Only the blog can accept the post. Re-run that one node, for iteration 3.")
        await self._rerun_writing_node()
        _print_heading("All three fixes are checked. Resume once.")
        _print_command("dejarun resume last")
        handle = await project.resume(result.run, on_step=self._progress)
        result = await self._wait_and_report(handle)
        _print_heading("What the blog saw, from start to end:")
        for title, publish_count in Counter(blog.posts).items():
            print_line(f"  published {format_count(publish_count, 'time')}: {title}")
        print_line(f"  {_format_calls(blog.calls)}")
        return result.status == "completed" and len(set(blog.posts)) == len(blog.posts) == len(
            TOPICS
        )

    async def restore_broken_workflow(self) -> None:
        """Restore the broken workflow file and record a new failed run of it."""
        self._write_workflow(self._broken_text)
        self._blog.image_seconds = 0
        await self._project.run(self._file)

    async def _replay_draft(self) -> None:
        calls_before, run_list = self._blog.calls.copy(), RunList()
        _print_command(f"dejarun replay {WORKFLOW}")
        report = await self._project.replay(self._file, on_result=run_list.add_result)
        await show_replay_report(self._project, report, run_list)
        self._show_calls_since(calls_before, "replay")

    async def _rerun_writing_node(self) -> None:
        project, calls_before = self._project, self._blog.calls.copy()
        _print_command(f"dejarun rerun {WORKFLOW} {_WRITING_NODE}")
        result = await project.rerun(self._file, _WRITING_NODE)
        if confirmation := result.confirmation:
            show_question(result, confirmation)
            print_line((f"{confirmation.question} [y/N] ", "bold"), "y")
            result = await project.rerun(self._file, _WRITING_NODE, confirm=confirmation.token)
        show_rerun(project, result)
        self._show_calls_since(calls_before, "re-run")

    def _show_calls_since(self, calls_before: Counter[str], activity: str) -> None:
        print_line(
            (f"The blog's own count during the {activity}: ", "blue"),
            _format_calls(self._blog.calls - calls_before),
        )

    async def _wait_and_report(self, handle: Leg) -> RunResult:
        with show_status_line(self._progress.format_status):
            result = await handle.result()
        show_run(await handle.load_record())
        if result.error:
            show_failure(result.error, read_failure_line(self._project, result.error))
        return result

    def _write_workflow(self, text: str) -> None:
        self._file.write_text(text, encoding="utf-8")


async def list_published_titles(project: Project) -> list[str]:
    """Return the titles that the blog accepted during the workflow's last run, if there is one."""
    runs = await project.runs((await project.load(WORKFLOW)).name, limit=1)
    if not runs:
        return []
    record = await project.record(runs[0].id)
    return [
        item.json["title"]
        for step in record.steps
        if step.node == _WRITING_NODE
        for item in (await record.outputs(step)).get("main", [])
    ]


def create_demo_directory(preferred_path: Path) -> Path:
    """Create a project directory at `preferred_path`, with a numeric suffix if that is in use."""
    directory, number = preferred_path, 1
    while directory.exists() and (directory.is_file() or any(directory.iterdir())):
        number += 1
        directory = preferred_path.with_name(f"{preferred_path.name}-{number}")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "dejarun.toml").touch()
    return directory


def _format_calls(calls: Counter[str]) -> str:
    breakdown = ", ".join(f"{count} to /{name}" for name, count in calls.items())
    return format_count(calls.total(), "call") + (f" ({breakdown})" if breakdown else "")


def _print_heading(text: str) -> None:
    print_line()
    print_line((text, "bold"))


def _print_command(text: str) -> None:
    print_line(("$ ", "dim"), (text, "cyan"))
