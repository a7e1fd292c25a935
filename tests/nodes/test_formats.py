"""Reading `--input` and `file.read` data: as people save it, damaged, and too large."""

import io
import json
import random
import subprocess

import pytest

from dejarun import UsageError, encode_json
from dejarun.config.settings import Limits
from dejarun.formats import parse_input_options, read_input
from tests.support.tools import DEJARUN

CLEAN = 'id,name,city\n007,Zoë,"Paris, FR"\n12,Bo,Oslo\n'
ROWS = [
    {"id": "007", "name": "Zoë", "city": "Paris, FR"},
    {"id": "12", "name": "Bo", "city": "Oslo"},
]
SEMICOLONS = "id;name;city\n007;Zoë;Paris, FR\n12;Bo;Oslo\n"
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def parse_input(data, *options, warnings=None, **limits):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    warn = ([] if warnings is None else warnings).append
    return read_input(stream, Limits(**limits), parse_input_options(options), warn)


def get_format_error(data, *options, **limits):
    with pytest.raises(UsageError) as raised:
        parse_input(data, *options, **limits)
    return raised.value.message


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        'id, name, city\n007, Zoë, "Paris, FR"\n12, Bo, Oslo\n',
        '"id","name ","city"\n"007","Zoë","Paris, FR"\n"12","Bo","Oslo"\n',
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace(";", "|"),
        "sep=;\n" + SEMICOLONS,
        "People\n" + CLEAN,
        "People,,\n,,\n" + CLEAN,
        "People, by city\n\n" + CLEAN,
        "People, by city\n" + SEMICOLONS,
        "# Exported, in full\n# by the shop\n" + CLEAN,
        json.dumps(ROWS),
        "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n \r\n"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_items(text):
    assert parse_input(text) == ROWS


@pytest.mark.parametrize(
    ("data", "said", "options"),
    [
        (CLEAN.encode("cp1252"), ":2: this is not UTF-8", ["encoding=windows-1252"]),
        (CLEAN.encode("utf-16"), "encoding=utf-16", ["encoding=utf-16"]),
        (CLEAN.replace("ë", "e").encode("utf-16-le"), "encoding=utf-16", None),
        ("Who,,Where\n" + CLEAN, ":1: column 2 has values but no name", ["header_line=2"]),
        ("People, all\n" + CLEAN, "header_line=2", ["header_line=2"]),
        (CLEAN.partition("\n")[2], ":1: this looks like data", ["columns=id,name,city"]),
        ("id,id,city\n" + CLEAN[13:], "called `id`", ["header_line=1", "columns=id,name,city"]),
        (CLEAN + "Total,,2\n", ":4: this looks like a row of totals", ["footer_rows=1"]),
        (CLEAN + "2 rows\n", ":4: this row has 1 cell", ["footer_rows=1"]),
        (CLEAN.replace('"', ""), ":2: this row has 4 cells", None),
        (CLEAN.replace('FR"', "FR"), ":2: a quote is opened", None),
        (CLEAN.replace('FR"', 'FR"x'), ":2: text follows a closing quote", None),
        ("a;b,c\n1;2,3\n", "both `,` and `;`", None),
        ("price\n1,5\n2,5\n", "not clear whether this line is the header", None),
        ("name\nNg, Zoë\nLi, Bo\n", "not clear whether this line is the header", None),
        ('[\n{"a": 1},\n]', ":3: this is not valid JSON at column 1: trailing comma", None),
        ("// note\n[]", ":1: this is not valid JSON at column 1: JSON has no comments", None),
        (
            '{"a": 1}\n\n{"a": NaN}\n',
            ":3: this is not valid JSON at column 7: JSON has no NaN",
            None,
        ),
        ('[{"a":\n1', ":2: this is not valid JSON: it ends too early", None),
        ('{"a": 1e999}', "out of range", None),
        ("[{}, 3]", "item 1 is not an object", None),
        ("", "it is empty", None),
    ],
)
def test_an_unclear_file_is_refused_with_its_line_and_the_option_that_fixes_it(data, said, options):
    assert said in get_format_error(data)
    if options:
        assert parse_input(data, *options) == ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name\nZoë\nBo\n", [{"name": "Zoë"}, {"name": "Bo"}]),
        ("name,\nZoë,\nBo,\n", [{"name": "Zoë"}, {"name": "Bo"}]),
        ("a,b\n", []),
        (",n\n0,x\n", [{"column_1": "0", "n": "x"}]),
        ('a,b\r\n" x","1\r\n2"\r\n', [{"a": " x", "b": "1\n2"}]),
        ("a,b\nx, y\n", [{"a": "x", "b": " y"}]),
        ("a;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
        ("#,b\n1,2\n", [{"#": "1", "b": "2"}]),
        ("[id],b\n1,2\n", [{"[id]": "1", "b": "2"}]),
        ("a\n" + "x" * 200_000, [{"a": "x" * 200_000}]),
    ],
    ids=range(10),
)
def test_irregular_tables_are_read_as_they_are(text, expected):
    assert parse_input(text) == expected


def test_a_title_that_was_left_out_is_reported():
    parse_input("People\n" + CLEAN, warnings=(warnings := []))
    assert warnings == ["standard input:2: this is the header; what is above it was left out."]


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        (" 12 ", [], 12),
        ("1.5e3", [], 1500.0),
        ("", [], None),
        ("9007199254740993", [], 2**53 + 1),
        ("1.234,5", ["decimal=,"], 1234.5),
        ("1\xa0234,5", ["decimal=,"], 1234.5),
        ("1,234.5", ["decimal=."], 1234.5),
        ("1.234", ["decimal=,"], 1234),
    ],
)
def test_only_the_columns_asked_for_are_converted(cell, options, expected):
    text = f'id;n;ok;more\n007;{cell};Yes;"[1]"\n'
    (row,) = parse_input(text, "types=n:number,ok:boolean,more:json", *options)
    assert row == {"id": "007", "n": expected, "ok": True, "more": [1]}


@pytest.mark.parametrize(
    ("cell", "options", "said"),
    [
        ("1,5", [], "decimal=','"),
        ("1.234", [], "can be read in two ways"),
        ("1,5", ["decimal=."], "is not a number"),
        ("1.5", ["decimal=,"], "is not a number"),
        ("NaN", [], "is not a number"),
        ("1e999", [], "out of range"),
    ],
)
def test_a_number_is_never_guessed(cell, options, said):
    message = get_format_error(f"id;n\n1;{cell}\n", "types=n:number", *options)
    assert f":2: in the column `n`, `{cell}`" in message
    assert said in message


def test_json_keeps_large_integers_and_reports_fractions_that_it_rounds():
    warnings = []
    text = '{"id": 123456789012345678901234567890, "a": 0.10000000000000001,\n"b": 0.1234567890123456789012}'
    assert parse_input(text, warnings=warnings)[0]["id"] == 123456789012345678901234567890
    (warning,) = warnings
    assert ":2: a number has more digits than can be kept, and was rounded (1 in all)" in warning


@pytest.mark.parametrize(
    ("text", "limit", "fits"),
    [
        (CLEAN, "input_bytes", len(CLEAN.encode())),
        (CLEAN, "items", 2),
        (LINES, "items", 2),
        (json.dumps(ROWS), "items", 2),
        ('{"a": [{"b": "[[[["}]}', "nesting", 3),
    ],
)
def test_each_limit_is_exact_and_named(text, limit, fits):
    assert parse_input(text, **{limit: fits})
    assert f"`limits.{limit}`" in get_format_error(text, **{limit: fits - 1})


@pytest.mark.parametrize("text", ["[" * 10**6, '{"a":' * 10**6, "{}\n" + "[" * 10**6], ids=range(3))
def test_endless_nesting_is_refused(text):
    assert "`limits.nesting`" in get_format_error(text)


def test_an_endless_stream_is_refused():
    class Endless:
        def read(self, size):
            return b"x" * size

    with pytest.raises(UsageError, match=r"limits\.input_bytes"):
        read_input(Endless(), Limits(input_bytes=2**22))


PIECES = [*b'",;\t\n\r\0{}[]:#\\-e. ', 0xFF, 0xC3]
OPTIONS = [
    *[[]] * 4,
    ["format=csv"],
    ["format=json"],
    ["format=jsonl"],
    ["types=id:number,name:json"],
    ["types=id:number", "decimal=,"],
    ["header_line=2"],
    ["columns=a,b,c", "footer_rows=2"],
    ["delimiter= "],
    ["encoding=utf-16"],
]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_input_gives_items_or_a_message_and_nothing_else(seed):
    generator = random.Random(seed)
    samples = [CLEAN, SEMICOLONS, "Title\n\n" + CLEAN, LINES, '[{"a": [1.5e3, "\\u00e9"]},\n{}]']
    outcomes = set()
    for _ in range(2500):
        data = bytearray(generator.choice(samples).encode())
        for _ in range(generator.randint(1, 5)):
            index = generator.randrange(len(data) + 1)
            added = bytes(generator.choices(PIECES, k=generator.choice([0, 1, 1, 3])))
            data[index : index + generator.choice([0, 1, 1, 8, 200])] = added
        try:
            items = parse_input(bytes(data), *generator.choice(OPTIONS))
        except UsageError as error:
            assert error.message.startswith("standard input"), bytes(data)
            outcomes.add("message")
        else:
            assert json.loads(encode_json(items)) == items, bytes(data)
            outcomes.add("items")
    assert outcomes == {"message", "items"}


def test_the_command_line_names_an_option_that_it_really_has(project_directory, write_workflow):
    (project_directory / "les données.CSV").write_bytes(CLEAN.encode("cp1252"))
    command = [
        DEJARUN,
        "run",
        write_workflow(""),
        "--json",
        "--input",
        project_directory / "les données.CSV",
    ]

    refused = subprocess.run(command, capture_output=True, text=True)
    option = (refused.stderr + refused.stdout).split("`")[1].split()
    mended = subprocess.run([*command, *option], capture_output=True, text=True)

    assert refused.returncode == 2
    assert [item["json"] for item in json.loads(mended.stdout)["output"]] == ROWS
