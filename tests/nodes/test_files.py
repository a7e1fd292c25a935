import json
import os
import sqlite3
from contextlib import closing

import pytest

from dejarun import Attachment, Item, Project

ROWS = [{"id": "007", "note": 'a "b",\nc'}, {"id": "8", "note": "é"}]


@pytest.mark.parametrize("name", ["é 1.json", "a.jsonl", "deep/er/a.csv", "a.TSV"])
async def test_what_is_written_reads_back_the_same(run, name):
    result = await run(
        f"""
        write: {{type: file.write, config: {{path: {name}}}}}
        one: {{type: limit, config: {{count: 1}}}}
        read: {{type: file.read, config: {{path: {name}}}}}
        """,
        ROWS,
    )
    assert result.json == ROWS


async def test_text_is_read_and_written(project_directory, apply):
    await apply("file.write", "path: a.txt, content: 'No. {{ $json.id }}'", ROWS)
    assert (await apply("file.read", "path: a.txt")).json == [{"text": "No. 007\nNo. 8\n"}]
    result = await apply("file.read", "path: a.txt, into: t", {"k": 1})
    assert result.json == [{"k": 1, "t": "No. 007\nNo. 8\n"}]


async def test_content_is_the_whole_of_a_json_file_and_is_not_encoded_twice(
    project_directory, apply
):
    await apply("file.write", "path: a.json, content: =$json", {"k": 1})
    await apply("file.write", "path: b.json, content: =JSON.stringify($json)", {"k": 1})
    assert [json.loads((project_directory / f"{n}.json").read_text()) for n in "ab"] == [
        {"k": 1}
    ] * 2
    result = await apply("file.write", "path: a.json, content: =$json", ROWS)
    assert "2 items would each write" in result.error.message


async def test_items_go_to_the_file_that_their_path_names_and_are_passed_on(
    project_directory, apply
):
    supplied = [{"to": "a", "n": 1}, {"to": "b", "n": 2}, {"to": "a", "n": 3}]
    result = await apply("file.write", "path: '{{ $json.to }}.csv', columns: [n]", supplied)
    assert result.json == supplied
    assert [(project_directory / f"{to}.csv").read_text() for to in "ab"] == ["n\n1\n3\n", "n\n2\n"]


async def test_no_items_give_a_file_with_no_rows_when_asked(project_directory, apply):
    await apply("file.write", "path: a.csv, columns: [n]", [], "when_empty: run")
    assert (project_directory / "a.csv").read_text() == "n\n"


async def test_text_stays_text_in_a_spreadsheet(project_directory, apply):
    cells = ["=1+1", " @x", "+1", "-x", "-1.5", -2, None, True, [1]]
    await apply("file.write", "path: a.csv", [{"=h": cell, "n": 0} for cell in cells])
    written = [
        line.removesuffix(",0") for line in (project_directory / "a.csv").read_text().splitlines()
    ]
    assert written == ["'=h,n", "'=1+1", "' @x", "'+1", "'-x", "-1.5", "-2", "", "true", "[1]"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_appended_rows_follow_the_files_own_columns(project_directory, apply, encoding):
    file, config = project_directory / "a.csv", f"path: a.csv, append: true, encoding: {encoding}"
    file.write_text("b,a\n1,2", encoding)
    await apply("file.write", config, {"a": 4, "b": 3})
    refused = await apply("file.write", config, {"c": 5})
    assert file.read_text(encoding) == "b,a\n1,2\n3,4\n"
    assert "no column `c`" in refused.error.message


async def test_concurrent_iterations_append_under_one_header(project_directory, run):
    await run(
        """
        each:
          type: loop
          config: {concurrency: 8}
          nodes:
            add: {type: file.write, config: {path: a.csv, append: true}}
        """,
        [{"n": n} for n in range(16)],
    )
    header, *rows = (project_directory / "a.csv").read_text().split()
    assert (header, sorted(map(int, rows))) == ("n", list(range(16)))


@pytest.mark.parametrize("append", ["false", "true"])
async def test_a_write_that_fails_leaves_the_file_as_it_was(
    project_directory, apply, monkeypatch, append
):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    (project_directory / "out").mkdir()
    (project_directory / "out/a.jsonl").write_text("old\n")
    # Create the history before the fault is injected, because that also calls os.fsync.
    await apply("file.read", "path: out/a.jsonl, format: text")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    result = await apply("file.write", f"path: out/a.jsonl, append: {append}", ROWS)
    assert "no space left" in result.error.message
    assert {f.name: f.read_text() for f in (project_directory / "out").iterdir()} == {
        "a.jsonl": "old\n"
    }


async def test_a_replaced_file_keeps_its_permissions(project_directory, apply):
    (project_directory / "a.json").touch(0o600)
    assert (await apply("file.write", "path: a.json", ROWS)).json
    assert (project_directory / "a.json").stat().st_mode & 0o777 == 0o600


async def test_a_resume_appends_only_to_the_files_that_were_not_done(
    project_directory, project, apply
):
    (project_directory / "b.jsonl").mkdir()
    supplied = [{"to": "a"}, {"to": "b"}, {"to": "a"}]
    ran = await apply("file.write", "path: '{{ $json.to }}.jsonl', append: true", supplied)
    assert ran.error.item == 1
    (project_directory / "b.jsonl").rmdir()

    result = await (await project.resume(ran.id)).result()

    assert result.status == "completed"
    assert [(project_directory / f"{to}.jsonl").read_text().count("\n") for to in "ab"] == [2, 1]


async def test_a_resume_does_not_take_a_write_of_other_items_as_done(
    project_directory, project, write_workflow, apply
):
    (project_directory / "b.jsonl").mkdir()
    result = await apply("file.write", "path: '{{ $json.to }}.jsonl'", [{"to": "a"}, {"to": "b"}])
    write_workflow("node: {type: file.write, config: {path: a.jsonl}}")

    stopped = await (await project.resume(result.id)).result()
    mended = await (await project.resume(result.id, start="node", yes=True)).result()

    assert "--from node" in stopped.error.message
    assert mended.status == "completed"
    assert (project_directory / "a.jsonl").read_text().count("\n") == 2


async def test_binary_data_is_stored_once_and_only_described_in_items(
    project_directory, project, run
):
    data = os.urandom(300_000)
    (project_directory / "in.png").write_bytes(data)
    result = await run(
        """
        read: {type: file.read, config: {path: in.png, format: binary}}
        name: {type: set, config: {fields: {size: =$binary.data.size}}}
        order: {type: sort, config: {by: n}}
        write: {type: file.write, config: {path: "out/{{ $json.n }}.png"}}
        """,
        [{"n": n} for n in range(3)],
    )
    assert result.json[0] == {"n": 0, "size": len(data)}
    assert result.items[0].binary["data"]["mimeType"] == "image/png"
    assert {file.read_bytes() for file in (project_directory / "out").iterdir()} == {data}
    with closing(sqlite3.connect(project.settings.history_file)) as db:
        assert db.execute("SELECT sum(length(data)) FROM payloads").fetchone()[0] < 310_000


async def test_an_upload_is_read_as_a_file_is_also_in_a_rerun(project, apply):
    upload = Item({}, {"data": Attachment(b"a;b\n" + b"1;2\n" * 99, "text/csv")})
    result = await apply("file.read", "binary: data", [upload])
    again = await project.rerun("main.flow.yaml", "node")
    assert (result.json, again.verdict) == ([{"a": "1", "b": "2"}] * 99, "same")


async def test_an_error_names_the_file_its_line_and_the_option(project_directory, apply):
    (project_directory / "a.csv").write_bytes(b"a\n\xe9\n")
    message = (await apply("file.read", "path: a.csv")).error.message
    assert message.startswith("a.csv:2:") and "`encoding: windows-1252`" in message
    assert (await apply("file.read", "path: a.csv, encoding: windows-1252")).json == [{"a": "é"}]


async def test_what_is_not_a_file_is_a_clear_error(project_directory, apply):
    os.mkfifo(project_directory / "pipe")
    assert "not a regular file" in (await apply("file.read", "path: pipe")).error.message
    assert "no such file" in (await apply("file.read", "path: gone")).error.message


@pytest.mark.parametrize("type", ["file.read", "file.write", "sql.open"])
@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("OUTSIDE/a.json", "outside the project"),
        ("link/a.json", "outside the project"),
        ("../a.json", "outside the project"),
        (".env", "settings, secrets or history"),
        ("dejarun.toml", "settings, secrets or history"),
        (".dejarun/history.db", "settings, secrets or history"),
        ("out/{{ $json.name }}", "leaves `out`"),
    ],
)
async def test_paths_stay_inside_the_project(
    project_directory, tmp_path_factory, apply, type, path, said
):
    outside = tmp_path_factory.mktemp("outside")
    (project_directory / "link").symlink_to(outside)
    path = path.replace("OUTSIDE", str(outside))
    result = await apply(type, f"path: '{path}'", {"name": "../main.flow.yaml"})
    assert said in result.error.message
    assert not list(outside.iterdir())


async def test_the_settings_can_allow_another_directory(
    project_directory, tmp_path_factory, write_workflow
):
    outside = tmp_path_factory.mktemp("outside")
    (project_directory / "dejarun.toml").write_text(f'[files]\nallow = ["{outside}"]\n')
    async with Project(project_directory) as project:
        await project.run(
            write_workflow(f"node: {{type: file.write, config: {{path: {outside}/a.json}}}}")
        )
    assert json.loads((outside / "a.json").read_text()) == [{}]
