"""Recorded steps as tests."""

import random
import shutil
from pathlib import Path

import pytest

from dejarun import Project, UsageError
from dejarun.pins import find_pins, make_pin, run_pin
from tests.analysis.conftest import edit_file, make_topics

FIXTURES = Path(__file__).parent / "fixtures"


async def write_pin(project, file, step, **options):
    pin = await make_pin(project, file, step, **options)
    pin.write_file()
    return pin


async def get_pin_status(project, pin, **options):
    return (await run_pin(project, pin.file, **options)).status


async def test_a_pin_of_a_failure_fails_with_the_old_config_and_passes_with_the_fix(
    project, titles
):
    await project.run(titles, make_topics(" a ", key="title"))
    edit_file(titles, "topic.name", "topic.title")
    pin = await write_pin(project, titles, "title")
    assert pin.file == titles.with_name("main.title.pin.yaml")
    assert await get_pin_status(project, pin) == "passed"
    edit_file(titles, "topic.title", "topic.name")
    result = await run_pin(project, pin.file, update=True)
    assert (result.status, pin.file.read_text()) == ("failed", pin.text)
    assert "`topic.name` is missing" in result.message


async def test_a_pin_made_before_the_fix_fails_until_the_fix(project, titles):
    await project.run(titles, make_topics(" a ", key="title"))
    pin = await write_pin(project, titles, "title")
    assert "example.com" not in pin.text
    assert await get_pin_status(project, pin) == "failed"
    edit_file(titles, "topic.name", "topic.title")
    assert await get_pin_status(project, pin) == "passed"
    assert await get_pin_status(project, pin, update=True) == "updated"
    edit_file(titles, ".trim()", "")
    assert await get_pin_status(project, pin) == "failed"


async def test_what_only_the_old_config_read_is_kept_so_that_it_still_fails(
    project, write_workflow
):
    file = write_workflow(
        'n: {type: set, config: {fields: {n: "={{ ($json.nick ?? $json.name).trim() }}"}}}'
    )
    await project.run(file, {"nick": 7, "name": "a", "other": 1})
    pin = await write_pin(project, file, "n", draft=file.read_text().replace("$json.nick ?? ", ""))
    assert pin.fields == ["nick", "name"]
    assert await get_pin_status(project, pin) == "failed"


async def test_it_holds_look_ups_variables_the_loop_the_clock_and_the_seed(project, write_workflow):
    file = write_workflow("""
        variables: {site: a, unused: b}
        nodes:
          start: {type: manual}
          each:
            type: loop
            nodes:
              bare: {type: set, config: {keep: false, fields: {n: 1}}}
              line:
                type: set
                config:
                  fields:
                    who: ={{ $('start').item.json.who + $('start').first().json.who }}
                    rest: ={{ [$vars.site, $loop.index, $now.toISO(), Math.random(), $run.id] }}
                    key: ={{ $step.key }}
    """)
    items = [{"who": who, "card": "PRIVATE"} for who in ("ann", "MIDDLE", "cy")]
    run = await project.run(file, items, variables={"site": "given", "unused": "PRIVATE"})
    pin = await write_pin(project, file, "line")
    assert "PRIVATE" not in pin.text
    assert "MIDDLE" not in pin.text
    made = run.output[-1].json
    assert all(str(value) in pin.text for value in [made["who"], made["key"], *made["rest"]])
    assert await get_pin_status(project, pin) == "passed"


@pytest.mark.parametrize(
    ("source", "fields"),
    [
        ("return $input.all().map(i => ({...i.json, m: i.json.a.b}))", ["a.b"]),
        ("return $input.all().map(i => ({m: i.json['x' + 'y']}))", ["xy"]),
        ("return [{m: Object.keys($input.first().json).length}]", ["a.b", "a.c", "xy", "z"]),
    ],
)
async def test_a_script_keeps_the_fields_that_its_result_depends_on(
    project, write_workflow, source, fields
):
    file = write_workflow(f'run: {{type: code, config: {{source: "{source}"}}}}')
    await project.run(file, [{"a": {"b": 1, "c": 2}, "xy": 3, "z": 4}])
    pin = await write_pin(project, file, "run")
    assert pin.fields == fields
    assert await get_pin_status(project, pin) == "passed"


async def test_all_fields_keeps_the_rest_and_no_pin_replaces_another(project, titles):
    await project.run(titles, make_topics("a"))
    first = await write_pin(project, titles, "title")
    assert (await write_pin(project, titles, "title")).file == first.file
    whole = await write_pin(project, titles, "title", all_fields=True)
    assert whole.file.name == "main.title.2.pin.yaml"
    assert (first.fields, whole.fields) == (["topic.name"], ["topic.name", "email"])
    assert "contains recorded data" in whole.notice
    assert find_pins(project, [titles]) == sorted([first.file, whole.file])


async def test_any_value_comes_back_from_the_file_as_it_went_in(project, write_workflow):
    file = write_workflow("copy: {type: set, config: {fields: {seen: true}}}")
    texts = [
        "1e3",
        "0o7",
        "no",
        "null",
        "~",
        "",
        " a",
        "a ",
        "a\nb\r\n",
        "<<",
        "é😀\x00\x1b\x85\u2028",
        "=x",
        "09",
    ]
    values = [*texts, 2**70, -(2**63), 1.0, 1e21, 1e-7, -0.0, None, True, {}, [[]], "k" * 2000]
    item = {"values": values, **dict.fromkeys([*texts, "k" * 2000], 1)}
    await project.run(file, item)
    pin = await write_pin(project, file, "copy", all_fields=True)
    edit_file(file, "fields: {seen: true}", "keep: false, fields: {seen: true}")
    lost = {change.path[-1]: change.before for change in (await run_pin(project, pin.file)).changes}
    assert repr(lost) == repr(item)


async def test_update_accepts_a_change_and_keeps_comments(project, titles):
    await project.run(titles, make_topics("a"))
    pin = await write_pin(project, titles, "title")
    edit_file(pin.file, "input:", "# the incident\ninput:")
    edit_file(titles, ".trim()", ".toUpperCase()")
    [change] = (await run_pin(project, pin.file)).changes
    assert (change.before, change.after) == ("a", "A")
    assert await get_pin_status(project, pin, update=True) == "updated"
    assert await get_pin_status(project, pin) == "passed"
    assert "# the incident" in pin.file.read_text()


async def test_a_pin_whose_node_or_workflow_is_gone_fails(project, titles):
    await project.run(titles, make_topics("a"))
    pin = await write_pin(project, titles, "title")
    edit_file(titles, "    title:\n", "    titles:\n")
    result = await run_pin(project, pin.file, update=True)
    assert not result.ok
    assert "`title` is gone" in result.message
    titles.unlink()
    assert "main.flow.yaml is gone" in (await run_pin(project, pin.file)).message


async def test_a_node_that_reads_more_than_was_pinned_says_so(project, titles):
    await project.run(titles, make_topics("a"))
    pin = await write_pin(project, titles, "title")
    edit_file(titles, "$json.topic.name", "$('start').item.json.email")
    result = await run_pin(project, pin.file)
    assert "does not hold `$('start').item`" in result.message
    assert "pin the step again" in result.notes[0]


async def test_a_step_without_input_is_not_pinned(project, write_workflow):
    file = write_workflow("""
        none: {type: filter, config: {condition: "={{ false }}"}}
        end: {type: set, config: {fields: {a: 1}}}
    """)
    await project.run(file)
    with pytest.raises(UsageError, match="nothing to pin"):
        await make_pin(project, file, "end")


@pytest.mark.parametrize("all_fields", [False, True])
async def test_a_credential_declared_after_the_run_does_not_enter_a_pin(
    project_directory, titles, monkeypatch, all_fields
):
    token = "s3cr3t-t0ken-value"
    async with Project(project_directory) as project:
        await project.run(titles, make_topics(token))
    (project_directory / "dejarun.toml").write_text(
        '[credentials.blog]\ntype = "bearer"\nenv = "BLOG_TOKEN"\nhosts = ["127.0.0.1"]\n'
    )
    monkeypatch.setenv("BLOG_TOKEN", token)
    edit_file(titles, ".trim()", ".toUpperCase()")
    async with Project(project_directory) as project:
        pin = await write_pin(project, titles, "title", all_fields=all_fields)
    assert token not in pin.text.lower()
    monkeypatch.delenv("BLOG_TOKEN")
    async with Project(project_directory) as project:
        assert await get_pin_status(project, pin) == "passed"


@pytest.fixture
def kept(project_directory):
    """The format 1 pin fixture, which every later version must run unchanged."""
    shutil.copytree(FIXTURES / "format-1", project_directory, dirs_exist_ok=True)
    return project_directory / "blog.title.pin.yaml"


async def test_a_pin_of_format_1_still_passes(project, kept):
    assert (await run_pin(project, kept)).status == "passed"


async def test_a_pin_saved_with_a_bom_and_crlf_passes(project, kept):
    kept.write_bytes(b"\xef\xbb\xbf" + kept.read_bytes().replace(b"\n", b"\r\n"))
    assert (await run_pin(project, kept)).status == "passed"


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("format: 1", "format: 2\nlater: thing", "format 2, from a newer dejarun"),
        ("format: 1", "", r":1: this pin is damaged"),
        ("clock: ", "clock: x", "damaged. Expected `int`, got `str` - at `clock`"),
        ("input:", "<<<<<<< HEAD\ninput:", "damaged"),
        ("  outputs:", "  outpts:", "unknown field `outpts`"),
    ],
)
async def test_a_newer_or_damaged_pin_is_refused_and_left_as_it_was(project, kept, old, new, told):
    edit_file(kept, old, new)
    before = kept.read_bytes()
    result = await run_pin(project, kept, update=True)
    assert (result.status, kept.read_bytes()) == ("unreadable", before)
    assert told in result.message


async def test_a_pin_cut_short_never_passes_and_no_damage_raises(project, kept):
    text = kept.read_text()
    lines = text.splitlines(keepends=True)
    for length in range(len(lines)):
        kept.write_text("".join(lines[:length]))
        assert not (await run_pin(project, kept)).ok, length
    generator = random.Random(8)
    for _ in range(200):
        index = generator.randrange(len(text))
        junk = generator.choice(["", "[", "null", "-", "\n", ": ", "9" * 30, '"\\0"', "/", "{}"])
        kept.write_text(text[:index] + junk + text[index + generator.randrange(12) :])
        result = await run_pin(project, kept)
        assert result.ok or result.message
