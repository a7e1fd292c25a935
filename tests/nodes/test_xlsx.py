"""Reading and writing xlsx workbooks. openpyxl is the independent program on the other side."""

import sys
from datetime import date, datetime, time

import openpyxl
import pytest

from tests.support.fake_http_server import Response

ORDERS = [["id", "total"], ["007", 12.5], ["008", 3]]
ORDER_ITEMS = [{"id": "007", "total": 12.5}, {"id": "008", "total": 3}]


@pytest.fixture
def save_workbook(project_directory):
    def save_sheets(edit=None, **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(workbook)
        workbook.save(project_directory / "a.xlsx")

    return save_sheets


async def test_written_values_read_back_equal_and_text_stays_text(apply, project_directory):
    texts = ["=1+1", "{=A1}", "007", "1e5", "2024-03-10", "https://example.test", " a\r\nb\x01 ", "<r>&</r>", "'x", "#N/A"]  # fmt: skip
    items = [{"text": text, "n": 0.25, "flag": False, "empty": None} for text in texts]
    assert (await apply("file.write", "path: a.xlsx", items)).json == items
    sheet = openpyxl.load_workbook(project_directory / "a.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert (await apply("file.read", "path: a.xlsx")).json == items


async def test_sheets_titles_and_column_types_are_written(apply, project_directory):
    items = [
        {"region": "EU", "at": "2024-03-10", "total": "12.50", "id": 2**60},
        {"region": "US", "at": "2024-03-10T14:30:00+02:00", "total": 3, "id": [1]},
    ]
    config = "path: a.xlsx, sheet: =$json.region, title: Sales, columns: [at, total, id], types: {at: date, total: number}"
    assert (await apply("file.write", config, items)).error is None
    workbook = openpyxl.load_workbook(project_directory / "a.xlsx")
    assert [workbook[name]["A1"].value for name in ("EU", "US")] == ["Sales", "Sales"]
    assert list(workbook["EU"].values)[3] == (datetime(2024, 3, 10), 12.5, str(2**60))
    result = await apply("file.read", "path: a.xlsx, sheet: US")
    assert result.json == [{"at": "2024-03-10T14:30:00", "total": 3, "id": "[1]"}]


@pytest.mark.parametrize(
    ("config", "value", "expected"),
    [
        ("sheet: a/b", 1, "not a valid sheet name"),
        ("types: {a: date}", "10/03/2024", "data row 1 of the sheet `Sheet1`, `a` is not a date"),
        ("types: {a: number}", "1234567890.1234567", "over 15 digits"),
        ("append: true", 1, "`append` is for"),
        pytest.param("", "x" * 40_000, "a cell holds 32,767", id="long text"),
    ],
)
async def test_an_invalid_value_writes_no_file(apply, project_directory, config, value, expected):
    result = await apply("file.write", f"path: a.xlsx, {config}", [{"a": value}])
    assert expected in result.error.message
    assert not (project_directory / "a.xlsx").exists()


@pytest.mark.parametrize(
    "rows",
    [
        ORDERS,
        [["Orders"], *ORDERS],
        [["# Exported: Monday"], ["# Source: shop"], *ORDERS],
        [["Orders"], ["March 2024"], [], *ORDERS],
        [[], *([None, *row] for row in ORDERS)],
        [*ORDERS[:2], [], ORDERS[2], [None, " "]],
    ],
)
async def test_titles_and_empty_rows_and_columns_are_skipped(apply, save_workbook, rows):
    save_workbook(Empty=[], Orders=rows)
    assert (await apply("file.read", "path: a.xlsx")).json == ORDER_ITEMS


async def test_dates_and_zero_padded_numbers_are_text(apply, save_workbook):
    def format_postal_code(workbook):
        workbook.active["D2"].number_format = "00000"

    row = [date(2024, 3, 10), datetime(2024, 3, 10), time(9, 30), 501, 7, "1,5"]
    save_workbook(format_postal_code, Data=[list("abcdef"), row])
    result = await apply("file.read", "path: a.xlsx, types: {e: text, f: number}, decimal: ','")
    expected = ["2024-03-10", "2024-03-10T00:00:00", "09:30:00", "00501", "7", 1.5]
    assert list(result.json[0].values()) == expected


async def test_a_date_column_converts_serials_and_rejects_ambiguous_text(apply, save_workbook):
    rows = [["day"], [45362], [45362.5], ["2024-03-11"]]
    save_workbook(Data=rows)
    result = await apply("file.read", "path: a.xlsx, types: {day: date}")
    assert [row["day"] for row in result.json] == [
        "2024-03-11",
        "2024-03-11T12:00:00",
        "2024-03-11",
    ]
    save_workbook(Data=[*rows, ["01/02/2024"]])
    result = await apply("file.read", "path: a.xlsx, types: {day: date}")
    assert "a.xlsx:5: in the column `day`, `01/02/2024` is not a date" in result.error.message


async def test_a_cover_sheet_is_not_read_as_the_table(apply, save_workbook):
    save_workbook(Cover=[["Exported from the shop"], ["on Monday"]], Orders=ORDERS)
    assert "`Cover` may be only a cover" in (await apply("file.read", "path: a.xlsx")).error.message


async def test_other_sheets_and_error_cells_give_warnings(apply, save_workbook):
    save_workbook(First=[["a", "b"], ["#DIV/0!", 1]], Second=ORDERS)
    result = await apply("file.read", "path: a.xlsx")
    assert "only `First` was read" in result.warnings
    assert "A2 holds the error `#DIV/0!`" in result.warnings


@pytest.mark.parametrize(
    ("rows", "config", "expected"),
    [
        (ORDERS, "sheet: Other", "there is no sheet `Other`. It has `Data`."),
        ([*ORDERS, ["009", "=B2*2"]], "", "a.xlsx:4: the formula in B4 has no stored result"),
        ([*ORDERS, ["Total", 15.5]], "", "a.xlsx:4: this looks like a row of totals"),
        ([["a", "a"], [1, 2]], "", "two columns are called `a`"),
    ],
)
async def test_an_ambiguous_sheet_is_an_error(apply, save_workbook, rows, config, expected):
    save_workbook(Data=rows)
    assert expected in (await apply("file.read", f"path: a.xlsx, {config}")).error.message


@pytest.mark.parametrize("data", [b"", b"id,total\n1,2\n", b"PK\x03\x04 truncated"])
async def test_another_kind_of_file_is_an_error(apply, project_directory, data):
    (project_directory / "a.xlsx").write_bytes(data)
    assert ".xlsx workbook" in (await apply("file.read", "path: a.xlsx")).error.message


async def test_a_downloaded_workbook_is_saved_unchanged(run, http_server, project_directory):
    http_server.routes["/export"] = Response(200, b"PK bytes", {"Content-Type": "application/zip"})
    await run(f"""
        get: {{type: http, config: {{url: {http_server.url}/export}}}}
        save: {{type: file.write, config: {{path: a.xlsx}}}}""")
    assert (project_directory / "a.xlsx").read_bytes() == b"PK bytes"


async def test_a_missing_library_names_its_extra(apply, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    result = await apply("file.write", "path: a.xlsx", [{"a": 1}])
    assert "dejarun[xlsx]" in result.error.message
