"""The language server on a PostgreSQL history: with workers, and with a read-only role."""

import pytest

from tests.editors.editor import Editor
from tests.support.cluster import Cluster
from tests.support.polling import wait_until
from tests.support.postgres import PASSWORD, USER

WORKFLOW = """
    nodes:
      start: {type: webhook, config: {path: main}}
      it: {type: set, config: {fields: {a: =$json.no.field}}}
"""


@pytest.fixture(autouse=True)
def history_backend(_clear_environment):
    """Override `--history`: this test selects the history itself."""


def test_a_reader_reruns_a_node_and_a_writer_resumes_on_a_worker(
    project_directory, postgres, write_workflow, monkeypatch
):
    file, role = write_workflow(WORKFLOW), f"editor_{postgres.name}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    with Cluster(project_directory, postgres) as cluster:
        (server,) = cluster.start_hosts("serve")
        run = server.post_webhook("main", {}).json["run"]
        cluster.wait_for_status(run, "failed")
        write_workflow(WORKFLOW.replace("=$json.no.field", "1"))

        monkeypatch.setenv("DEJARUN_HISTORY", postgres.url.replace(f"//{USER}:", f"//{role}:"))
        with Editor() as editor:
            buffer = editor.open(file)
            assert buffer.click_lens("it", "Re-run")["results"][0]["verdict"] == "fixed"
            buffer.execute_command("resume", run=run)
            editor.wait_for_message("window/showMessage", lambda m: "read-only" in m["message"])
            assert "Traceback" not in editor.read_stderr()

        monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
        with Editor() as editor:
            assert editor.open(file).execute_command("resume", run=run)["status"] == "completed"
        wait_until(lambda: server.read_metric("runs_total") == 2)
