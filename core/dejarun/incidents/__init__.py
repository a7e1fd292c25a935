"""Operating on many runs: search, an overview of the stopped runs, and bulk resume."""

from dejarun.incidents.bulk_resume import (
    BulkResume,
    BulkResumeJson,
    BulkResumeReport,
    ResumedRun,
    parse_resume_rate,
)
from dejarun.incidents.overview import FailureGroup, Overview, load_overview
from dejarun.incidents.preview import (
    ResumePreview,
    ResumePreviewJson,
    compute_files_fingerprint,
    load_current_workflows,
    preview_bulk_resume,
)
from dejarun.incidents.resume_points import find_resume_points
from dejarun.incidents.search import RunMatchJson, list_resumable_runs, search_runs, serialize_match
from dejarun.incidents.similarity import FailureSignature
from dejarun.records.search import RunMatch

__all__ = [
    "BulkResume",
    "BulkResumeJson",
    "BulkResumeReport",
    "FailureGroup",
    "FailureSignature",
    "Overview",
    "ResumePreview",
    "ResumePreviewJson",
    "ResumedRun",
    "RunMatch",
    "RunMatchJson",
    "compute_files_fingerprint",
    "find_resume_points",
    "list_resumable_runs",
    "load_current_workflows",
    "load_overview",
    "parse_resume_rate",
    "preview_bulk_resume",
    "search_runs",
    "serialize_match",
]
