"""An import of many executions reads each workflow file a constant number of times."""

import pytest

from dejarun import Project
from dejarun.workflow.loader import WorkflowLoader
from dejarun_cli.views.n8n_executions import show_imported_executions
from dejarun_n8n.executions import import_executions
from tests.n8n.execution_builder import ExecutionBuilder


@pytest.mark.parametrize("as_json", [False, True])
async def test_project_is_scanned_equally_often_for_more_workflows(
    project_directory, monkeypatch, as_json
):
    scans, list_files = [], WorkflowLoader.list_files
    monkeypatch.setattr(
        WorkflowLoader, "list_files", lambda loader: scans.append(1) or list_files(loader)
    )

    async def count_scans(ids):
        scans.clear()
        documents = [("a.json", ExecutionBuilder(f"w{id}", str(id)).encode_json()) for id in ids]
        async with Project(project_directory) as project:
            executions = await import_executions(project, documents)
            await show_imported_executions(project, executions, as_json=as_json)
        return len(scans)

    assert 0 < await count_scans(range(2)) == await count_scans(range(2, 8))
