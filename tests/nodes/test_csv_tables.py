"""Totals rows, single columns, round trips and workbooks."""

import io
import random
import zipfile

import pytest

from dejarun.formats.writer import format_csv
from tests.nodes.test_formats import get_format_error, parse_input


@pytest.mark.parametrize(
    "text",
    [
        *(f"name,n\na,10\nb,20\nc,5\n{label},35\n" for label in ("Summe", "合計", "Итого:", "")),
        "name;n\na;1.000,50\nb;2,25\nc;-1,00\nGesamt;1.001,75\n",
        'name,n\na,"$1,000.50"\nb,$2.25\nc,N/A\nd,$1.00\nTotal général,"$1,003.75"\n',
        "name;n\na;10 kr\nb;20 kr\nc;5 kr\nSumma;35 kr\n",
        "name,n\na,33.33\nb,33.33\nc,33.33\nSuma,100.00\n",
        "id,name,n,mean\n1,a,10,4\n2,b,25,6\n,Summe,35,5\n",
        "name,n,m\na,4,10\nb,2,25\nSumme,6,35\n",
        "n\n10\n20\n5\n35\n",
    ],
)
def test_totals_row_is_recognized_by_its_numbers(text):
    row_count = text.count("\n") - 1
    assert f":{row_count + 1}: this looks like a row of totals" in get_format_error(text)
    assert len(parse_input(text, "footer_rows=1")) == row_count - 1
    assert len(parse_input(text, "footer_rows=0")) == row_count


@pytest.mark.parametrize(
    ("text", "warning_count"),
    [
        ("name,n\na,10\nb,20\nc,30\n", 1),
        ("id,name,n\n1,a,10\n2,b,20\n3,c,30\n", 0),
        ("region,n\nnorth,10\nsouth,20\neast,5\nnorth,35\n", 0),
        ("name,n\na,0\nb,0\nc,0\n", 0),
        ("name,n\na,7\nb,0\nc,7\n", 0),
        ("name,n\na,10\nb,20\nc,5\nd,36\n", 0),
    ],
)
def test_coincidental_sum_is_read_as_data(text, warning_count):
    warnings = []
    assert len(parse_input(text, warnings=warnings)) == text.count("\n") - 1
    assert len(warnings) == warning_count


@pytest.mark.parametrize(
    "lines",
    [
        ["tags", "a;b", "c;d"],
        ["Tags", "a|b", "c|d|e", "f"],
        ["Note", "one; two"],
        ["Email addresses", "a@x.test;b@x.test", "c@x.test;d@x.test"],
        ["Colors", "red;blue", "red;green"],
    ],
)
def test_single_column_keeps_its_header(lines):
    assert parse_input("\n".join(lines)) == [{lines[0]: value} for value in lines[1:]]


@pytest.mark.parametrize(
    "text", ["Tags\na;b\nc;d\n", "tags\na,b\nc,d\n", "Address\n1 Main St,Oslo\n2 High St,Bern\n"]
)
def test_ambiguous_single_column_is_refused_with_a_working_option(text):
    assert "delimiter=tab" in get_format_error(text)
    name, *values = text.splitlines()
    assert parse_input(text, "delimiter=tab") == [{name: value} for value in values]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_written_text_reads_back_equal(delimiter):
    generator = random.Random(15)
    fragments = [*"'\"=+-@,;|\t\r\n #é", "\r\n", "-5", "x", "", ""]
    for _ in range(1500):
        names = generator.sample(
            ["a", "=b", "c;d", "e, f", "'g", "Long name"], generator.randint(1, 3)
        )
        rows = [
            ["".join(generator.choices(fragments, k=generator.randint(0, 3))) for _ in names]
            for _ in range(generator.randint(1, 4))
        ]
        text = format_csv([names, *rows], delimiter, guard_formulas=True)
        expected = [dict(zip(names, row, strict=True)) for row in rows]
        assert parse_input(text, "format=csv", "footer_rows=0") == expected, repr(text)


async def test_formula_guard_is_in_the_file_and_not_in_the_items(project_directory, run):
    item = {"phone": "+49 170", "@handle": "'@ann", "name": "'t Hart"}
    result = await run(
        "save: {type: file.write, config: {path: a.csv}}\n"
        "load: {type: file.read, config: {path: a.csv}}",
        item,
    )
    assert result.json == [item]
    assert (
        project_directory / "a.csv"
    ).read_text() == "phone,'@handle,name\n'+49 170,''@ann,'t Hart\n"


def test_guard_removal_can_be_disabled():
    assert parse_input("a\n'=1\n", "guard_formulas=false") == [{"a": "'=1"}]


@pytest.mark.parametrize("options", [[], ["encoding=latin-1"], ["format=csv"]])
def test_workbook_is_advised_to_be_exported(options):
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    for data in (workbook.getvalue(), bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)):
        message = get_format_error(data, *options)
        assert "export the sheet as CSV" in message and "encoding" not in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sales report\n\nemail\na@x.test\n", ":1: this line was read as the header"),
        ("# Exported today\nemail\na@x.test\n", ":1: this line was read as the header"),
        ("name,weight\n,kg\na,7\nb,9\n", ":2: this row has text only above numbers"),
    ],
)
def test_possible_title_or_units_row_is_reported(text, expected):
    parse_input(text, warnings=(warnings := []))
    assert len(warnings) == 1 and expected in warnings[0]


@pytest.mark.parametrize("row", ["2,b,extra", "2", '2,"b"x', '2,"b', "two,b"])
async def test_malformed_row_fails_alone_with_on_error(project_directory, apply, row):
    (project_directory / "a.csv").write_text(f'id,name\n1,a\n{row}\n7,"c\nd"\n9,e\n')
    config = "path: a.csv, types: {id: number}"

    *items, failed = (await apply("file.read", config, keys="on_error: continue")).json

    assert items == [{"id": 1, "name": "a"}, {"id": 7, "name": "c\nd"}, {"id": 9, "name": "e"}]
    assert failed["error"]["message"].startswith("a.csv:3: ")
    assert failed["error"]["details"] == {"line": 3}
    assert (await apply("file.read", config)).error.message.startswith("a.csv:3: ")


async def test_malformed_json_lines_leave_by_the_error_port(project_directory, run):
    (project_directory / "a.jsonl").write_text('{"id": 1}\n{"id":\n\nnot json\n{"id": 2}\n')
    result = await run(
        "load: {type: file.read, on_error: route, config: {path: a.jsonl}}\n"
        "both: {type: merge, from: [load.error, load]}"
    )
    assert [item["error"]["details"]["line"] for item in result.json[:2]] == [2, 4]
    assert result.json[2:] == [{"id": 1}, {"id": 2}]


async def test_footer_with_invalid_quoting_is_dropped_in_place_of_no_data_row(
    project_directory, apply
):
    (project_directory / "a.csv").write_text('id,name\n1,a\n5,b\n"Shop" export\n')
    result = await apply("file.read", "path: a.csv, footer_rows: 1", keys="on_error: continue")
    assert [item["id"] for item in result.json] == ["1", "5"]


async def test_append_matches_a_guarded_column_name(apply):
    for value in ("a", "b"):
        assert (await apply("file.write", "path: a.csv, append: true", {"@id": value})).json
    assert (await apply("file.read", "path: a.csv")).json == [{"@id": "a"}, {"@id": "b"}]
