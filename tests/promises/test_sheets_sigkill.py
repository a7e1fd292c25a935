"""Not twice, for the Sheets nodes: SIGKILL at each point around a batch's request."""

import json
from collections import Counter

import pytest

from dejarun import Project
from tests.promises.test_at_most_once import POINTS, victim  # noqa: F401
from tests.support.sheets_server import SPREADSHEET_ID, FakeSheetsServer, configure_project


@pytest.mark.parametrize("node_type", ["sheets.append", "sheets.update", "sheets.upsert"])
async def test_sigkill_writes_no_cell_twice(project_directory, write_workflow, victim, node_type):  # noqa: F811
    config = {"credential": "google", "spreadsheet": SPREADSHEET_ID, "batch": 2}
    config["values"] = {"n": "=$json.n", "label": "row {{ $json.n }}"}
    config |= {} if node_type == "sheets.append" else {"key": "n"}
    existing_count = {"sheets.append": 0, "sheets.update": 4, "sheets.upsert": 1}[node_type]
    write_workflow(
        f"write: {json.dumps({'type': node_type, 'config': config})}\nafter: {{type: set}}"
    )
    with FakeSheetsServer() as server:
        configure_project(project_directory, server)
        for point in POINTS:
            server.requests.clear()
            initial_rows = [["n", "label"], *([n] for n in range(existing_count))]
            server.sheets = {"Orders": initial_rows}
            assert victim(str(project_directory), None, point, 1, 0)
            # With the initial rows restored, a repeated update would be sent and not skipped.
            server.sheets = {"Orders": initial_rows}
            async with Project(project_directory) as project:
                # `after-reply` is reached in a callback, which can follow the run's last commit.
                if (await project.find_run("last")).status != "completed":
                    result = await (await project.resume("last", in_doubt="skip")).result()
                    assert result.status == "completed", result.error
            sent = "".join(request.body.decode() for request in server.requests)
            counts = Counter({n: sent.count(f"row {n}") for n in range(4)})
            # The resume skips the batch that is in doubt, which was not sent after its intent.
            expected = [0, 1] if point == "after-intent" else [0, 1, 2, 3]
            assert sorted(counts.elements()) == expected, point
