"""A `Buffer` in `file.write`, and a database URL in `sql.open`."""

import pytest

BUFFER = """content: "={{ Buffer.from($json.data, 'base64') }}\""""


@pytest.mark.parametrize("config", ["path: a.png", "path: a.json", "path: a.txt, format: text", "path: a, format: binary"])  # fmt: skip
@pytest.mark.parametrize(("data", "expected"), [("iVBORwD/", b"\x89PNG\x00\xff"), ("", b"")])
async def test_buffer_is_written_as_bytes(apply, project_directory, config, data, expected):
    result = await apply("file.write", f"{config}, {BUFFER}", {"data": data})
    assert result.error is None
    assert [file.read_bytes() for file in project_directory.glob("a*")] == [expected]


async def test_two_buffers_for_one_file_are_refused(apply, project_directory):
    result = await apply("file.write", f"path: a.png, {BUFFER}", [{"data": "AA"}, {"data": "AQ"}])
    assert "own `path`" in result.error.message
    assert not (project_directory / "a.png").exists()


@pytest.mark.parametrize("url", ["postgresql://app@127.0.0.1/shop", "sqlite:///a.db", "file:a.db?mode=ro"])  # fmt: skip
async def test_database_url_is_refused(project, write_workflow, apply, url):
    [problem] = await project.check(
        [write_workflow(f"db: {{type: sql.open, config: {{path: '{url}'}}}}")]
    )
    assert "not a URL" in problem.message
    result = await apply("sql.open", "path: '={{ $json.url }}'", {"url": url})
    assert "not a URL" in result.error.message
