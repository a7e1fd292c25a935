"""Finds runs by time, by recorded data and by failure."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NotRequired, cast

from msgspec.structs import replace

from dejarun.common.errors import UsageError
from dejarun.common.times import parse_time
from dejarun.incidents.similarity import (
    STOPPED_STATUSES,
    FailureSignature,
    load_signature,
    matches_signature,
)
from dejarun.records.entries import RunInfo, RunStatus
from dejarun.records.search import RunFilter, RunMatch
from dejarun.reports import serialize_run_info
from dejarun.reports.shapes import RunInfoJson

if TYPE_CHECKING:
    from dejarun.project import Project


async def search_runs(
    project: Project,
    workflow: str | None = None,
    *,
    status: str | None = None,
    since: str | None = None,
    before: str | None = None,
    contains: str | None = None,
    like: str | None = None,
    limit: int = 20,
    before_run: str | None = None,
    or_called: bool = False,
) -> list[RunMatch]:
    """Return up to `limit` runs that meet every given condition, newest first.

    `since` (inclusive) and `before` (exclusive) bound the start time; see `parse_time`. `contains`
    ignores case. `like` names a run. `before_run` is the last id of the previous page.
    """
    if since is None and before is None and contains is None and like is None:
        runs = await project.runs(
            workflow, status=status, limit=limit, before=before_run, or_called=or_called
        )
        return [RunMatch(run) for run in runs]
    if contains is not None and not contains.strip():
        raise UsageError("The text to search for is empty.")
    run_filter = RunFilter(
        workflow,
        or_called,
        (RunStatus(status),) if status else (),
        None if since is None else parse_time(since),
        None if before is None else parse_time(before),
        before_run,
    )
    signature = None
    if like is not None:
        signature = await load_signature(project, await project.find_run(like, workflow))
    # A command-line argument can hold lone surrogates.
    text = contains and contains.encode(errors="replace").decode()
    matches = []
    async for match in _iter_matches(project, run_filter, signature, text):
        matches.append(match)
        if len(matches) == limit:
            break
    return matches


async def list_resumable_runs(project: Project, like: str | FailureSignature) -> list[RunInfo]:
    """Return the stopped runs that have the failure signature `like`, or that of the run `like`,
    oldest first. Imported runs are excluded."""
    if isinstance(like, str):
        like = await load_signature(project, await project.find_run(like))
    runs = [match.run async for match in _iter_matches(project, RunFilter(), like, None)]
    return [run for run in reversed(runs) if run.origin != "imported"]


class RunMatchJson(RunInfoJson):
    step: NotRequired[str]
    """With `--contains`, the first step that has the text."""


def serialize_match(match: RunMatch) -> RunMatchJson:
    run = serialize_run_info(match.run)
    return cast("RunMatchJson", run) if match.step is None else {**run, "step": match.step}


async def _iter_matches(
    project: Project, run_filter: RunFilter, signature: FailureSignature | None, text: str | None
) -> AsyncIterator[RunMatch]:
    await project.recover_orphaned_runs()
    if signature:
        run_filter = replace(
            run_filter,
            workflow=run_filter.workflow or signature.workflow,
            statuses=run_filter.statuses or STOPPED_STATUSES,
        )
    async for match in project.services.history.search.iter_matches(run_filter, text):
        if signature is None or await matches_signature(project, match.run, signature):
            yield match
