"""Unquoted scalars, trailing comments, and the characters on which YAML 1.1 and 1.2 differ."""

import json
import random

import pytest

from dejarun import InvalidWorkflow
from dejarun.config.settings import Limits
from dejarun.workflow.edit import replace_config
from dejarun.workflow.yaml_reader import read_yaml


def build_set_node(scalar):
    return f"edit:\n  type: set\n  config:\n    fields:\n      value: {scalar}\n"


@pytest.mark.parametrize(
    ("scalar", "code"),
    [
        *(
            (text, "lossy-number")
            for text in ("02134", "+1555", "3.10", "12e3", "0x52908400098527", "1.")
        ),
        ("0.12345678901234567890", "lossy-number"),
        ("#ff0000", "comment-in-value"),
        ("Order #{{ 7 }} shipped", "comment-in-value"),
        ("Order # {{ 7 }}", "comment-in-value"),
        ("It's issue #42", "comment-in-value"),
    ],
)
async def test_ambiguous_scalar_is_an_error_with_a_fix(project, write_workflow, scalar, code):
    file = write_workflow(build_set_node(scalar))
    [problem] = (await project.load(file)).errors
    assert (problem.code, problem.node) == (code, "edit")
    with pytest.raises(InvalidWorkflow):
        await project.run(file)
    line = problem.quote
    fixed_line = line[: problem.column - 1] + problem.suggestion + line[problem.end_column - 1 :]
    fixed = await project.load(file, file.read_text().replace(line, fixed_line))
    assert (fixed.problems, fixed.get_node("edit").config) == ([], {"fields": {"value": scalar}})


@pytest.mark.parametrize(
    "scalar",
    [
        *(
            "0",
            "-3",
            "1.0",
            "3.1",
            ".5",
            "0.00001",
            "1e-07",
            "1e6",
            "0x1F",
            "True",
            "'007'",
            "!!str 007",
        ),
        *("a # note", "a  # was {{ b }}", "3 #note", "'a' #note", "a#b", "# note"),
    ],
)
async def test_unambiguous_scalar_is_not_reported(project, write_workflow, scalar):
    assert (await project.load(write_workflow(build_set_node(scalar)))).problems == []


async def test_text_destinations_receive_the_source_text(project, write_workflow, http_server):
    await project.run(
        write_workflow(f"""
        send:
          type: http
          timeout: 30.50
          config:
            url: {http_server.url}/send
            method: POST
            query: {{version: 3.10, ids: [007, 1.0]}}
            headers: {{x-account: 0042}}
            form: {{To: +15550100, address: {{zip: 02134}}}}
        """)
    )
    [request] = http_server.requests
    assert request.path == "/send?version=3.10&ids=007&ids=1.0"
    assert request.headers["x-account"] == "0042"
    assert request.body == b"To=%2B15550100&address%5Bzip%5D=02134"


async def test_alias_is_resolved_for_each_destination(project, write_workflow):
    file = write_workflow("""
        x-shared: &shared {ZIP: 02134}
        nodes:
          start: {type: manual}
          print:
            type: command
            name: 007
            config: {argv: [echo, 3.10, true], stdin: +1, env: {<<: *shared}}
          edit: {type: set, config: {fields: *shared}}
        """)
    workflow = await project.load(file)
    node = workflow.get_node("007")
    assert node.config == {"argv": ["echo", "3.10", "true"], "stdin": "+1", "env": {"ZIP": "02134"}}
    assert [(p.code, p.node, p.line) for p in workflow.errors] == [("lossy-number", "edit", 1)]


async def test_config_edit_of_flow_style_node_keeps_the_source_text(project, write_workflow):
    file = write_workflow("print: {type: command, config: {argv: [echo]}}")
    draft = replace_config((await project.load(file)).get_node("print"), "argv: [echo, 007]")
    assert (await project.load(file, draft)).get_node("print").config == {"argv": ["echo", "007"]}


async def test_recorded_text_stays_runnable(project, write_workflow):
    file = write_workflow(build_set_node("02134") + "      color: #fff\n")
    library = project.services.loader
    recorded = await library.load_workflow(file, file.read_text(), modules={})
    assert await library.load_runnable(recorded) == {file: recorded}
    assert recorded.get_node("edit").config == {"fields": {"value": 2134, "color": None}}
    assert len((await project.load(file)).errors) == 2


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_json_strings_round_trip(ensure_ascii):
    generator = random.Random(15)
    parts = ["😀", "\x85", "\u2028", "\u2029", "\\", r"\ud83d\ude00", "\U000f0000", " ", "a", '"']
    for _ in range(200):
        text = "".join(generator.choices(parts, k=6))
        source = read_yaml(json.dumps({text: text}, ensure_ascii=ensure_ascii), "", Limits())
        assert (source.problems, source.data) == ([], {text: text})


def test_only_double_quotes_decode_escapes_and_offsets_are_unchanged():
    text = "a: x\u2028y\x85z\nb: '\\ud83d\\ude00'\nc: \"\\ud83d\\ude00\"\nd: 1"
    source = read_yaml(text, "", Limits())
    assert source.data == {"a": "x\u2028y\x85z", "b": r"\ud83d\ude00", "c": "😀", "d": 1}
    assert source.get_position(source.get_span(("d",)).start) == (4, 4)
