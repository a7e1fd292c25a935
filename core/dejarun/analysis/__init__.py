"""Read-only analysis of recorded runs, with no external effects and no writes to history."""

from dejarun.analysis.bulk import RerunProgress, rerun_many
from dejarun.analysis.comparison import Comparison, ComparisonJson, Divergence, compare_runs
from dejarun.analysis.failure_cause import (
    FailureCause,
    SwallowedCause,
    find_failure_cause,
)
from dejarun.analysis.graph import render_mermaid
from dejarun.analysis.provenance import (
    Provenance,
    find_traced_input_indexes,
    list_traceable_references,
    trace_provenance,
)
from dejarun.analysis.regression_check import DraftCheck, DraftCheckJson, check_against_runs
from dejarun.analysis.rerun_summary import BulkRerunJson, RerunSummary, ResultGroup, StepRef
from dejarun.analysis.schema_inference import SchemaChange
from dejarun.analysis.tracing import Trace, TraceEntry, TraceJson, trace

__all__ = [
    "BulkRerunJson",
    "Comparison",
    "ComparisonJson",
    "Divergence",
    "DraftCheck",
    "DraftCheckJson",
    "FailureCause",
    "Provenance",
    "RerunProgress",
    "RerunSummary",
    "ResultGroup",
    "SchemaChange",
    "StepRef",
    "SwallowedCause",
    "Trace",
    "TraceEntry",
    "TraceJson",
    "check_against_runs",
    "compare_runs",
    "find_failure_cause",
    "find_traced_input_indexes",
    "list_traceable_references",
    "render_mermaid",
    "rerun_many",
    "trace",
    "trace_provenance",
]
