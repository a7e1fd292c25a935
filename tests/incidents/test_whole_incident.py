"""An incident of 300 failed runs, handled on the command line."""

import subprocess
from collections import Counter

from tests.support.orders import (
    hold_charge,
    list_received_orders,
    start_incident,
    write_orders_workflow,
)
from tests.support.tools import DEJARUN


async def test_search_fix_and_a_killed_bulk_resume_send_each_write_once(
    project, write_workflow, http_server, dejarun
):
    file = write_orders_workflow(write_workflow, http_server)
    order_ids, failed_runs = await start_incident(project, file, http_server)

    [match] = dejarun("runs", "--since", "1h", "--contains", "ORD-0010", "--json")["runs"]
    run = match["run"]
    assert (run, match["step"]) == (failed_runs[7], "start")
    assert len(dejarun("runs", "--like", run, "--json")["runs"]) == 300

    assert "email_address" in dejarun("fix", run, "--apply")
    preview = dejarun("resume", "--like", run, "--dry-run")
    assert "300 fixed" in preview and "charge: 300 writes to come" in preview
    assert len(list_received_orders(http_server, "/charge")) == 3

    with (
        hold_charge(http_server, 150) as arrived,
        subprocess.Popen([DEJARUN, "resume", "--like", run], cwd=project.root) as process,
    ):
        assert arrived.wait(120)
        process.kill()

    results = dejarun("resume", "--like", run, "--json", status=3)["runs"]
    assert Counter(each["status"] for each in results) == {"failed": 1, "completed": 150}
    assert results[0]["outcome"] == "needs-decision"
    dejarun("resume", results[0]["run"], "--in-doubt", "skip")

    assert dejarun("resume", "--like", run, "--json")["runs"] == []
    assert len(await project.runs(status="completed", limit=1000)) == 303
    for path in ("/reserve", "/charge"):
        assert sorted(list_received_orders(http_server, path)) == order_ids
