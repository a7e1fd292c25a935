"""The exit statuses and JSON shapes of each command. tests/cli/test_reference.py verifies them."""

from __future__ import annotations

from dataclasses import dataclass, field

from dejarun import Event
from dejarun.analysis import DraftCheckJson, TraceJson
from dejarun.incidents import BulkResumeJson, ResumePreviewJson
from dejarun.pins import NewPinJson
from dejarun.reference import TypeReference
from dejarun.reports import shapes
from dejarun_cli import json_shapes
from dejarun_n8n.workflow_files import N8nImportJson


@dataclass(frozen=True)
class CommandResults:
    exit_statuses: dict[int, str]
    json_shapes: dict[str, type] = field(default_factory=dict)
    """The type of the output under each condition. The empty condition is the default."""


_RUN_STATUSES = {
    0: "the run completed",
    1: "the run failed or was canceled",
    3: "the run is paused, or needs an approval or a decision",
}
_RUN_SHAPES: dict[str, type] = {"": shapes.RunResultJson}
_SUCCESS = {0: "success"}
_STOPPED = {0: "it was stopped by SIGTERM or Ctrl-C"}
_STOP_REQUEST = CommandResults({0: "the request was recorded"}, {"": shapes.RunInfoJson})

RESULTS = {
    "run": CommandResults(
        _RUN_STATUSES | {0: "the run completed, or was started with `--paused`"}, _RUN_SHAPES
    ),
    "rerun": CommandResults(
        {
            0: "no step failed",
            1: "a step failed",
            3: "a write was not confirmed, or is in doubt",
        },
        {
            "": json_shapes.RerunOutputJson,
            "with `--all` or `--runs`": json_shapes.BulkRerunOutputJson,
        },
    ),
    "replay": CommandResults(
        {
            0: "no run is broken or still failing",
            1: "a run is broken or still failing",
            3: "the model calls of `--live` were not confirmed",
        },
        {"": json_shapes.ReplayOutputJson},
    ),
    "fix": CommandResults(
        {0: "a fix was verified", 1: "no fix was verified"}, {"": json_shapes.FixOutputJson}
    ),
    "resume": CommandResults(
        _RUN_STATUSES,
        {
            **_RUN_SHAPES,
            "with `--like`": BulkResumeJson,
            "with `--like --dry-run`": ResumePreviewJson,
            "if a question is open": shapes.CommandErrorJson,
        },
    ),
    "runs": CommandResults({0: "success, also if no run matches"}, {"": json_shapes.RunListJson}),
    "show": CommandResults(
        {0: "success, whatever the run's status"},
        {
            "": json_shapes.ShownRunJson,
            "with `STEP`": shapes.RecordedStepJson,
            "with `--trace`, `--item` or `--field`": TraceJson,
        },
    ),
    "diff": CommandResults(
        {0: "success, also if the runs differ"}, {"": json_shapes.DiffOutputJson}
    ),
    "graph": CommandResults(_SUCCESS, {"": json_shapes.GraphJson}),
    "check": CommandResults(
        {
            0: "there are no errors, though there may be warnings",
            1: "the replay of `--runs` found an error",
            2: "a file has an error",
        },
        {"": shapes.ProblemsJson, "with `--runs`": DraftCheckJson},
    ),
    "pause": _STOP_REQUEST,
    "step": CommandResults(
        _RUN_STATUSES | {0: "the step was executed", 3: "the run needs an approval or a decision"},
        _RUN_SHAPES,
    ),
    "continue": CommandResults(_RUN_STATUSES, _RUN_SHAPES),
    "cancel": _STOP_REQUEST,
    "approve": CommandResults(_RUN_STATUSES, _RUN_SHAPES),
    "reject": CommandResults(
        _RUN_STATUSES | {0: "the workflow handled the rejection, and the run completed"},
        _RUN_SHAPES,
    ),
    "pin": CommandResults(_SUCCESS, {"": NewPinJson}),
    "test": CommandResults(
        {0: "every pin passed or was updated", 1: "a pin failed", 2: "a pin cannot be read"},
        {"": json_shapes.TestResultsJson},
    ),
    "events": CommandResults(_SUCCESS, {"or without it, one line for each event": Event}),
    "export": CommandResults(_SUCCESS, {"": json_shapes.ExportJson}),
    "import": CommandResults(
        _SUCCESS,
        {
            "for a dejarun export": json_shapes.ImportedRunJson,
            "for one n8n workflow or execution": N8nImportJson,
            "for several n8n workflows": json_shapes.N8nWorkflowsJson,
            "for several n8n executions": json_shapes.N8nExecutionsJson,
        },
    ),
    "pull": CommandResults(
        _SUCCESS,
        {
            "from dejarun": json_shapes.ImportedRunJson,
            "from n8n": json_shapes.N8nPullJson,
            "from n8n with `--runs`": json_shapes.N8nBulkPullJson,
        },
    ),
    "prune": CommandResults(
        {**_SUCCESS, 3: "it needs `--yes`, because it cannot prompt; nothing was deleted"},
        {"": json_shapes.PruneJson},
    ),
    "backup": CommandResults(_SUCCESS, {"": json_shapes.BackupJson}),
    "history": CommandResults(_SUCCESS, {"": json_shapes.HistoryCopyJson}),
    "token": CommandResults(_SUCCESS, {"": json_shapes.TokenJson}),
    "auth": CommandResults(_SUCCESS, {"": json_shapes.AuthorizationJson}),
    "nodes": CommandResults(
        _SUCCESS, {"": json_shapes.NodeTypesJson, "with `TYPE`": TypeReference}
    ),
    "init": CommandResults(_SUCCESS),
    "demo": CommandResults({**_SUCCESS, 1: "the demo did not end as expected"}),
    "serve": CommandResults(_STOPPED),
    "worker": CommandResults(_STOPPED),
    "bot": CommandResults(
        {0: "it was stopped, or `--check` passed", 2: "`--check` found an error"}
    ),
    "lsp": CommandResults({0: "the editor shut it down"}),
    "dap": CommandResults({0: "the editor disconnected"}),
    "completion": CommandResults(_SUCCESS),
}
