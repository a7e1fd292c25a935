"""The Google Sheets nodes, against a fake that validates requests by the discovery document."""

import json
from contextlib import suppress

import pytest

from dejarun import NeedsDecision, Project
from dejarun.nodes import RateLimiter
from tests.support.fake_http_server import DISCONNECT, Request, Response
from tests.support.oauth_server import OAuthProvider, create_service_account_key
from tests.support.runs import resume_run
from tests.support.sheets_server import (
    ACCESS_TOKEN,
    SPREADSHEET_ID,
    FakeSheetsServer,
    configure_project,
    validate_request,
)

TARGET = f"credential: google, spreadsheet: {SPREADSHEET_ID}"
HEADER = ["id", "name", "total"]


@pytest.fixture
def server():
    with FakeSheetsServer() as server:
        server.sheets = {"Orders": [HEADER, [1, "Ada", ("=2*5", 10)], [], ["002", "Bo"]]}
        yield server


@pytest.fixture
def project_directory(tmp_path, server):
    configure_project(tmp_path, server)
    return tmp_path


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v4/spreadsheet/1", None),
        ("GET", "/v4/spreadsheets/1/values/A1?valueRenderOption=RAW", None),
        ("POST", "/v4/spreadsheets/1:batchUpdate", {"requests": [{"appendRows": {}}]}),
        ("POST", "/v4/spreadsheets/1:batchUpdate", {"requests": [{"appendCells": {"sheetId": "0"}}]}),
    ],
)  # fmt: skip
def test_the_fake_rejects_what_the_discovery_document_does_not_define(method, path, body):
    data = json.dumps(body).encode() if body else b""
    with pytest.raises(AssertionError):
        validate_request(Request(method, path, {"content-type": "application/json"}, data))


async def test_read_gives_rows_by_header_name(apply):
    assert (await apply("sheets.read", TARGET)).json == [
        {"id": 1, "name": "Ada", "total": 10},
        {"id": "002", "name": "Bo", "total": None},
    ]
    assert (await apply("sheets.read", f"{TARGET}, formatted: true")).json[0]["total"] == "10"


async def test_lookups_share_one_fetch_and_replay_without_the_server(apply, server, project):
    config = f"{TARGET}, where: {{id: =$json.id}}, into: rows"
    result = await apply("sheets.read", config, [{"id": "1"}, {"id": 2}, {"id": "002"}])
    assert [[row["name"] for row in item["rows"]] for item in result.json] == [["Ada"], [], ["Bo"]]
    assert (await project.replay("main.flow.yaml", run=result.id)).ok
    assert len(server.requests) == 2


async def test_a_url_selects_the_sheet_and_header_row_skips_a_title(apply, server):
    server.sheets["Q1/Q2 '24?"] = [["Title"], ["a"], [True, "note"]]
    url = f"https://docs.google.com/spreadsheets/d/{SPREADSHEET_ID}/edit?gid=1#gid=1"
    result = await apply("sheets.read", f"credential: google, spreadsheet: '{url}', header_row: 2")
    assert result.json == [{"a": True}]
    assert "Column 2" in result.warnings


async def test_append_writes_text_and_never_formulas(apply, server):
    items = [{"total": 1.5, "id": "007", "name": "=IMPORTDATA(A1)"}, {"id": 2**60, "name": ["a"]}]
    assert (await apply("sheets.append", TARGET, items)).json == items
    expected = [["007", "=IMPORTDATA(A1)", 1.5], [str(2**60), '["a"]', ""]]
    assert server.sheets["Orders"][4:] == expected


async def test_append_batches_and_gives_an_empty_sheet_a_header(apply, server):
    server.sheets, server.column_count = {"Empty": []}, 1
    await apply("sheets.append", TARGET, [{"n": n, "even": n % 2 == 0} for n in range(2500)])
    assert server.sheets["Empty"] == [["n", "even"], *([n, n % 2 == 0] for n in range(2500))]
    assert len(server.posted) == 3


async def test_new_columns_are_added_after_unnamed_data_or_ignored(apply, server):
    server.sheets = {"Orders": [["id"], [1, "note"]]}
    await apply("sheets.append", f"{TARGET}, new_columns: ignore", [{"id": 2, "city": "Oslo"}])
    await apply("sheets.append", f"{TARGET}, new_columns: add", [{"id": 3, "city": "Rome"}])
    assert server.sheets["Orders"] == [["id", "", "city"], [1, "note"], [2], [3, "", "Rome"]]


async def test_update_changes_only_the_cells_that_differ(apply, server):
    items = [{"id": "1", "name": None, "total": 10}, {"id": "002", "total": 0}, {"id": 9}]
    result = await apply("sheets.update", f"{TARGET}, key: id, missing: skip", items)
    assert server.sheets["Orders"] == [HEADER, [1, "", ("=2*5", 10)], [], ["002", "Bo", 0]]
    assert "`id` = `9`" in result.warnings


@pytest.mark.parametrize("batch_size", [1, 10])
async def test_upsert_adds_each_new_key_once(apply, server, batch_size):
    items = [{"id": 3, "name": "Cy"}, {"id": 1, "name": "Al"}, {"id": 3, "total": 7}]
    await apply("sheets.upsert", f"{TARGET}, key: id, batch: {batch_size}", items)
    rows = server.sheets["Orders"]
    assert (rows[1], rows[4:]) == ([1, "Al", ("=2*5", 10)], [[3, "Cy", 7]])


@pytest.mark.parametrize(
    ("node_type", "config", "item", "expected"),
    [
        ("append", "", {"nmae": "x"}, "has no column `nmae`; did you mean `name`?"),
        ("append", "sheet: Other", {"id": 1}, "no sheet `Other`. It has `Orders`."),
        ("append", "header_row: 3", {"id": 1}, "Row 3 of the sheet `Orders` is empty"),
        ("append", "", {"id": "x" * 50_001}, "a cell holds 50,000"),
        ("update", "key: id", {"id": 9}, "No row of the sheet `Orders` has `id` = `9`"),
        ("upsert", "key: id", {"name": "x"}, "The key `id` is missing"),
        ("upsert", "key: [name]", {"name": "Bo"}, "Rows 4 and 5"),
        ("read", "where: {di: 1}", {}, "has no column `di`"),
    ],
)
async def test_an_invalid_request_writes_nothing(apply, server, node_type, config, item, expected):
    server.sheets["Orders"].append([5, "Bo"])
    result = await apply(f"sheets.{node_type}", f"{TARGET}, {config}", [item])
    assert expected in result.error.message
    assert server.posted == []


async def test_a_quota_error_is_retried(apply, server):
    server.write_responses = [Response(429, {}, {"Retry-After": "0"})] * 2
    assert (await apply("sheets.append", TARGET, [{"id": 3}])).error is None
    assert server.sheets["Orders"][4:] == [[3, "", ""]]


async def test_each_request_takes_a_slot_of_the_quota(apply, server, monkeypatch):
    slots = []

    async def record_slot(_limiter, seconds, burst):
        slots.append(burst + 60 / seconds)

    monkeypatch.setattr(RateLimiter, "wait_for_slot", record_slot)
    await apply("sheets.append", TARGET, [{"id": 3}])
    assert slots == [pytest.approx(60000)] * len(server.requests) != []


@pytest.mark.parametrize("response", [DISCONNECT, Response(500, {}), Response(503, {})])
async def test_an_unknown_outcome_is_in_doubt_and_not_retried(apply, server, project, response):
    server.write_responses = [response]
    result = await apply("sheets.append", TARGET, [{"id": 3}], "retry: 2")
    assert len(server.posted) == 1
    with pytest.raises(NeedsDecision, match="may or may not have happened"):
        await project.resume(result.id)


async def test_a_resume_sends_only_the_remaining_batches(apply, server, project):
    server.write_responses = [None, Response(403, {})]
    result = await apply("sheets.append", f"{TARGET}, batch: 2", [{"id": 7}] * 5)
    assert "shared with" in result.error.message
    assert (await resume_run(project, result.id)).status == "completed"
    assert server.sheets["Orders"][4:] == [[7, "", ""]] * 5


@pytest.mark.parametrize("batch_size", [1, 3])
async def test_an_edited_batch_size_repeats_no_row(
    apply, server, project, project_directory, batch_size
):
    server.write_responses = [None, Response(403, {})]
    result = await apply("sheets.append", f"{TARGET}, batch: 2", [{"id": n} for n in range(5)])
    file = project_directory / "main.flow.yaml"
    file.write_text(file.read_text().replace("batch: 2", f"batch: {batch_size}"))
    with suppress(NeedsDecision):
        assert (await resume_run(project, result.id)).error.kind == "needs-decision"
    assert [row[0] for row in server.sheets["Orders"][4:]] == [0, 1]


async def test_an_echoed_token_is_masked_and_its_marker_is_not_written(apply, server):
    server.sheets["Orders"].append([3, ACCESS_TOKEN])
    server.write_responses = [Response(400, {"error": {"message": ACCESS_TOKEN}})]
    rows = (await apply("sheets.read", TARGET)).json
    rejected = await apply("sheets.append", TARGET, [{"id": 4}])
    assert len(rows) == 3 and ACCESS_TOKEN not in repr([rows, rejected.error])
    assert (await apply("sheets.append", TARGET, rows)).error.kind == "marker"


async def test_a_service_account_authenticates(server, project_directory, write_workflow):
    OAuthProvider(server)
    server.access_token = "access-token-1"
    (project_directory / "key.json").write_text(create_service_account_key(f"{server.url}/token"))
    with (project_directory / "dejarun.toml").open("a") as file:
        file.write(
            '[credentials.robot]\ntype = "google"\nfile = "key.json"\nhosts = ["127.0.0.1"]\n'
        )
        file.write('scope = "https://www.googleapis.com/auth/spreadsheets"')
    workflow = write_workflow(
        f"read: {{type: sheets.read, config: {{{TARGET.replace('google', 'robot')}}}}}"
    )
    async with Project(project_directory) as project:
        assert len((await project.run(workflow)).output) == 2
