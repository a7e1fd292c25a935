"""`dejarun resume --like`: the bulk resume and its dry run."""

from __future__ import annotations

from argparse import Namespace

from dejarun import Project, RunInfo, encode_json, format_count
from dejarun.incidents import (
    BulkResume,
    BulkResumeReport,
    ResumePreview,
    list_resumable_runs,
    parse_resume_rate,
    preview_bulk_resume,
)
from dejarun_cli import arguments
from dejarun_cli.foreground_run import cancel_on_signal
from dejarun_cli.terminal import EXIT_FAILURE, EXIT_SUCCESS, EXIT_WAITING, print_json, print_line
from dejarun_cli.views.errors import show_next_command
from dejarun_cli.views.progress import show_status_line

_MAX_LISTED_FAILURES = 20
_MAX_REQUEST_LENGTH = 500


async def resume_similar_runs(project: Project, args: Namespace) -> int:
    runs = await list_resumable_runs(project, args.like)
    interval_seconds = parse_resume_rate(args.rate)
    if args.dry_run:
        return await _preview_resume(project, runs, args)
    bulk_resume = BulkResume(
        project,
        runs,
        interval_seconds=interval_seconds,
        concurrency=args.concurrency or 1,
        keep=args.keep,
        variables=arguments.get_variables(args),
    )
    report = bulk_resume.report

    def format_progress() -> str:
        return f"{len(report.results):,} of {format_count(len(runs), 'run')}"

    with cancel_on_signal(bulk_resume.cancel), show_status_line(format_progress):
        await bulk_resume.execute()
    if args.json:
        print_json(report.to_json())
    else:
        _show_report(report)
        _show_next_commands(report)
    return _get_exit_status(report)


async def _preview_resume(project: Project, runs: list[RunInfo], args: Namespace) -> int:
    done_count = 0

    def set_done_count(count: int) -> None:
        nonlocal done_count
        done_count = count

    variables = arguments.get_variables(args)
    with show_status_line(lambda: f"{done_count:,} of {format_count(len(runs), 'run')}"):
        preview = await preview_bulk_resume(
            project, runs, keep=args.keep, variables=variables, on_progress=set_done_count
        )
    if args.json:
        print_json(preview.to_json())
    else:
        _show_preview(preview)
    has_failures = not preview.replay.ok or preview.report.count_outcomes()["failed"]
    return EXIT_FAILURE if has_failures else EXIT_SUCCESS


def _show_preview(preview: ResumePreview) -> None:
    _show_report(preview.report)
    if verdicts := preview.format_verdicts():
        print_line(("replay: ", "bold"), verdicts)
    for group in preview.replay.failure_groups:
        count_text = format_count(group.count, "failure")
        print_line((f"{group.node}: {count_text}", "red"), f", such as: {group.example.message}")
    for writes in preview.writes.values():
        request = encode_json(writes.request).decode()
        suffix = "…" if len(request) > _MAX_REQUEST_LENGTH else ""
        print_line((f"{writes.node}: {format_count(writes.count, 'write')} to come", "yellow"))
        print_line((f"  run {writes.run[:8]}: ", "dim"), request[:_MAX_REQUEST_LENGTH], suffix)
    for note in preview.notes:
        print_line(("note: ", "blue"), note)
    print_line(("Dry run: nothing was sent or changed.", "dim"))


def _show_report(report: BulkResumeReport) -> None:
    failure_count = 0
    for result in report.runs:
        failure_count += result.outcome == "failed"
        is_omitted = result.outcome == "failed" and failure_count > _MAX_LISTED_FAILURES
        if result.outcome not in ("completed", "ready") and not is_omitted:
            style = "red" if result.outcome == "failed" else "yellow"
            message = " ".join((result.message or "").splitlines())
            print_line((result.run[:8], "cyan"), "  ", (result.outcome, style), f"  {message}")
    if failure_count > _MAX_LISTED_FAILURES:
        print_line((f"… and {failure_count - _MAX_LISTED_FAILURES:,} more failed runs", "dim"))
    if not report.selected:
        print_line("No stopped run has that failure.")
        return
    print_line((format_count(len(report.selected), "run"), "bold"), f": {report.format_counts()}")
    if report.stop_reason:
        print_line(("Stopped: ", "red"), report.stop_reason)


def _show_next_commands(report: BulkResumeReport) -> None:
    for outcome, command in (("failed", "show"), ("needs-decision", "resume")):
        if run := next((each.run for each in report.runs if each.outcome == outcome), None):
            show_next_command(f"dejarun {command} {run[:8]}")
    if remaining := report.remaining:
        show_next_command(f"dejarun resume --like {remaining[-1][:8]}", "resume the rest")


def _get_exit_status(report: BulkResumeReport) -> int:
    counts = report.count_outcomes()
    if counts["failed"] or counts["canceled"] or report.remaining:
        return EXIT_FAILURE
    return EXIT_WAITING if counts["needs-decision"] or counts["waiting"] else EXIT_SUCCESS
