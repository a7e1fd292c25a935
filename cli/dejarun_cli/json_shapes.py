"""The types of the `--json` objects that the commands compose themselves.

Commands import this module only for type checking, since it imports most of dejarun.
"""

import sys
from typing import Literal, NotRequired, TypedDict, is_typeddict

from dejarun import UserAction
from dejarun.analysis import BulkRerunJson, ComparisonJson
from dejarun.fixes import FixJson
from dejarun.incidents import RunMatchJson
from dejarun.pins import PinResultJson
from dejarun.reference import TypeReference
from dejarun.replay import ReplayJson
from dejarun.reports.shapes import RecordedRunJson, RerunsJson, RunInfoJson
from dejarun.retention import PruneSelectionJson
from dejarun_n8n.handback import N8nEditJson
from dejarun_n8n.workflow_files import N8nImportJson


class RunListJson(TypedDict):
    runs: list[RunMatchJson]
    """Newest first."""
    more: bool
    """Whether `--limit` cut off older runs."""


class ShownRunJson(RecordedRunJson):
    actions: list[UserAction]
    """Who resumed, confirmed, approved or rejected, oldest first."""


class GraphJson(TypedDict):
    mermaid: str


class TestResultsJson(TypedDict):
    ok: bool
    tests: list[PinResultJson]


class ExportJson(TypedDict):
    run: str
    file: str
    bytes: int


class ImportedRunJson(RunInfoJson):
    outcome: Literal["imported", "updated", "known"]
    """`updated` if later attempts were added to the run, and `known` if nothing was new."""


class PruneJson(PruneSelectionJson):
    deleted: bool
    bytes: int
    """The size of the history afterwards."""


class BackupJson(TypedDict):
    file: str
    bytes: int


class HistoryCopyJson(TypedDict):
    source: str
    target: str
    runs: int


class TokenJson(TypedDict):
    token: str
    declaration: str
    """The table for `dejarun.toml`, which holds only the token's hash."""


class AuthorizationJson(TypedDict):
    credential: str
    file: str
    """The file that stores the tokens."""


class NodeTypesJson(TypedDict):
    nodes: list[TypeReference]


class N8nEditsJson(TypedDict):
    n8n_edits: NotRequired[list[N8nEditJson]]
    """For an edited workflow that was imported from n8n: the values to paste into n8n."""


class RerunOutputJson(RerunsJson, N8nEditsJson):
    pass


class BulkRerunOutputJson(BulkRerunJson, N8nEditsJson):
    pass


class ReplayOutputJson(ReplayJson, N8nEditsJson):
    pass


class FixOutputJson(FixJson, N8nEditsJson):
    pass


class DiffOutputJson(ComparisonJson, N8nEditsJson):
    pass


class N8nWorkflowsJson(TypedDict):
    workflows: list[N8nImportJson]


class N8nExecutionsJson(TypedDict):
    executions: list[N8nImportJson]


class PulledExecutionJson(N8nImportJson):
    execution: str
    """The execution's id in n8n."""
    outcome: Literal["imported", "known"]


class N8nPullDetailsJson(TypedDict):
    sub_executions: list[PulledExecutionJson]
    """The executions of the called workflows."""
    skipped: list[str]
    """The reason for each execution that was not imported."""


class N8nPullJson(PulledExecutionJson, N8nPullDetailsJson):
    pass


class N8nBulkPullJson(N8nPullDetailsJson):
    executions: list[PulledExecutionJson]
    """Newest first."""


# Since Python 3.14, msgspec looks up the names in inherited annotations in the subclass's module.
for _shape in list(filter(is_typeddict, globals().values())):
    globals().update(vars(sys.modules[_shape.__module__]) | globals())
