"""The debugger on a PostgreSQL history that its role can only read."""

from contextlib import closing

import pytest

from tests.debugger.conftest import Debugger
from tests.support.postgres import PASSWORD, USER


@pytest.mark.usefixtures("_client")
def test_a_read_only_role_debugs_a_recorded_run(
    project_directory, postgres, dejarun, write_workflow, monkeypatch
):
    file = write_workflow("it: {type: set, config: {fields: {a: =$json.no.field}}}")
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
    dejarun("run", file, "--input", "-", input='{"n": 7}', status=1)
    role = f"debugger_{postgres.name}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url.replace(f"//{USER}:", f"//{role}:"))
    with closing(Debugger(project_directory)) as debugger:
        assert debugger.start_session(file, run="last")[:2] == ("exception", "it")
        assert debugger.evaluate_expression("$json.n + 1") == "8"
