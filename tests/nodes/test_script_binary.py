"""JavaScript that reads an item's bytes and returns new binary data."""

import json

import pytest

DATA = bytes(range(256))


def make_workflow(source, keys=""):
    return f"""
        read: {{type: file.read, config: {{path: in.bin, format: binary}}}}
        edit: {{type: code, config: {{mode: each, source: {json.dumps(source)}}}, {keys}}}
        save: {{type: file.write, config: {{path: out.bin}}}}"""


@pytest.fixture(autouse=True)
def _write_input(project_directory):
    (project_directory / "in.bin").write_bytes(DATA)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("{data: $bytes($binary.data).reverse()}", DATA[::-1]),
        ("{...$binary.data, data: $bytes($input.item.binary.data).subarray(3, 5)}", DATA[3:5]),
        ("{data: $bytes($binary.data).toString('base64url')}", DATA),
        ("{data: 'data:text/plain;base64,aG\\nk='}", b"hi"),
        ("new Uint8Array([1, 2]).buffer", b"\1\2"),
        ("Buffer.from('')", b""),
    ],
)
async def test_returned_bytes_are_stored(run, project, project_directory, entry, expected):
    result = await run(make_workflow(f"return {{json: {{}}, binary: {{data: {entry}}}}}"))
    assert result.error is None, result.error.message
    assert (project_directory / "out.bin").read_bytes() == expected
    assert (await project.rerun("main.flow.yaml", "edit")).verdict == "same"
    assert (await project.replay("main.flow.yaml", run=result.id)).ok


async def test_expressions_and_modules_read_bytes(run, project_directory):
    (project_directory / "copy.js").write_text(
        "export const sideEffects = 'pure';\nexport const execute = () => "
        "({json: {}, binary: {copy: {data: $bytes($binary.data), fileName: 'a.png'}}})"
    )
    result = await run("""
        read: {type: file.read, config: {path: in.bin, format: binary}}
        copy: {type: ./copy.js}
        measure: {type: set, config: {fields: {last: "=$bytes($binary.copy)[255]", type: =$binary.copy.mimeType}}}""")
    assert result.json == [{"last": 255, "type": "image/png"}]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("return {json: {}, binary: {data: {data: 'a,b'}}}", "`binary.data` needs `data`"),
        ("return {json: {}, binary: {data: {data: 1}}}", "`binary.data` needs `data`"),
        ("return {json: {}, binary: 'text'}", "`binary` must be an object"),
        ("return {n: $bytes('data').length}", "`$bytes($binary.data)`"),
    ],
)
async def test_invalid_binary_data_is_an_error(run, source, expected):
    assert expected in (await run(make_workflow(source))).error.message
