"""Diagnostics, hints and completions from recorded data, during editing."""

import json

import pytest

from tests.editors.editor import run_dejarun
from tests.editors.incident import BROKEN, MENDED
from tests.support.fake_http_server import Response


@pytest.fixture
def recorded(editor, write_workflow):
    """Runs nodes on some items, and opens their file."""

    def record_run(nodes, items):
        file = write_workflow(nodes)
        file.with_name("in.json").write_text(json.dumps(items))
        done = run_dejarun("run", file, "--input", file.with_name("in.json"))
        assert done.returncode in (0, 1), done.stderr
        return editor.open(file)

    return record_run


def set_node(expression):
    return f"a:\n  type: set\n  config:\n    fields:\n      x: ={{{{ {expression} }}}}\n"


def test_a_missing_path_names_the_iteration_and_the_nearest_key(blog):
    found = blog.wait_for_diagnostic("is missing")
    missing, _, shape = found["message"].partition("? ")
    assert missing == "`topic.name` is missing in iteration 3; did you mean `topic.title`"
    assert "`topic.name` is gone, `topic.title` is new" in shape
    assert blog.get_text(found["range"]) == "$json.topic.name"


def test_a_draft_that_fixes_the_failure_shows_as_fixed_and_its_guard_is_quiet(blog):
    blog.replace(BROKEN, MENDED)
    found = blog.wait_for_diagnostics(lambda found: any(each["code"] == "mended" for each in found))
    assert [(each["severity"], blog.get_text(each["range"])) for each in found] == [(3, "title")]


def test_a_draft_that_breaks_another_iteration_is_flagged_there(blog):
    found = blog.replace(BROKEN, "$json.topic.title.trim()").wait_for_diagnostic("is missing")
    assert "`topic.title` is missing in iteration 0; did you mean `topic.name`?" in found["message"]


def test_a_failure_far_into_a_large_step_is_found(recorded):
    buffer = recorded(set_node("1"), [{"a": {"b": n}} for n in range(7000)] + [{"a": {"c": 1}}])
    found = buffer.replace("{{ 1 }}", "{{ $json.a.b.toFixed() }}").wait_for_diagnostic("is missing")
    assert "`a.b` is missing in item 7000" in found["message"]


def test_only_data_that_reaches_the_node_counts(recorded):
    gate = "gate:\n  type: filter\n  config:\n    condition: ={{ !!$json.a }}\n"
    buffer = recorded(gate + set_node("1"), [{"z": 1}, {"a": {"b": 1}}])
    buffer.replace("x: ={{ 1 }}", "x: ={{ $json.a.b }}\n        y: ={{ $json.a.nope }}")
    found = buffer.wait_for_diagnostics(lambda found: found)
    assert [buffer.get_text(each["range"]) for each in found] == ["$json.a.nope"]


def test_a_path_in_no_item_is_a_warning_and_one_in_some_items_is_not(recorded):
    buffer = recorded(set_node("1"), [{"status": "ok"}, {"status": "no", "rare": 1}])
    both = "x: ={{ $json.rare === 1 }}\n        y: ={{ $json.stauts === 'ok' }}"
    [found] = buffer.replace("x: ={{ 1 }}", both).wait_for_diagnostics(lambda found: found)
    assert (found["severity"], buffer.get_text(found["range"])) == (2, "$json.stauts")
    assert "did you mean `status`?" in found["message"]


def test_a_field_that_an_unverified_node_above_may_add_is_only_a_warning(recorded, http_server):
    read = f"a:\n  type: http\n  config:\n    url: {http_server.url}/old\n"
    http_server.routes["/old"] = {}
    buffer = recorded(read + set_node("2").replace("a:", "b:"), [{}])
    buffer.replace("/old", "/new").replace("{{ 2 }}", "{{ $json.fresh }}")
    found = buffer.wait_for_diagnostic("`a` has been edited since")
    assert found["severity"] == 2


def test_a_script_that_throws_on_the_recorded_input_is_flagged_on_its_line(recorded):
    script = "a:\n  type: code\n  config:\n    source: |\n      const n = 1\n      return {n}\n"
    buffer = recorded(script, [{"id": 1}])
    found = buffer.replace("return {n}", "return n.go()").wait_for_diagnostic("not a function")
    assert found["range"]["start"]["line"] == buffer.to_position(buffer.text.index("n.go"))["line"]


def test_a_refused_request_stays_flagged_since_no_preview_can_fix_it(recorded, http_server):
    http_server.routes["/a"] = Response(500)
    buffer = recorded(f"a:\n  type: http\n  config:\n    url: {http_server.url}/a\n", [{}])
    assert buffer.wait_for_diagnostic("500")["severity"] == 1
    assert buffer.replace("/a\n", "/b\n").wait_for_diagnostic("re-run it to check")["severity"] == 2
    assert len(http_server.requests) == 1


def test_hints_give_each_value_for_the_chosen_step_and_follow_the_typing(blog):
    def get_hint_labels():
        return {
            blog.text[: blog.to_offset(h["position"])].split("{{")[-1]: h["label"]
            for h in blog.list_hints()
        }

    assert " $('topics').item.json.author }}" not in get_hint_labels()
    assert f" {BROKEN} }}}}" not in get_hint_labels()
    blog.replace(BROKEN, MENDED)
    assert get_hint_labels()[f" {MENDED} }}}}"] == '→ "Time travel"'


def test_a_half_typed_line_leaves_the_hints_of_the_rest(blog):
    blog.execute_command("goToStep", step="each/2/publish")
    blog.replace("    type: manual\n", "    type: manual\n    nam\n").replace(
        "$json.title", "$json."
    )
    labels = [hint["label"] for hint in blog.list_hints()]
    assert '→ "Cy"' in labels


@pytest.mark.parametrize(
    ("typed", "field", "sample"),
    [
        ("={{ $json.$0 }}", "author", '"Di"'),
        ("={{ $json.topic.$0", "title", '" Time travel "'),
        ("={{ $json.topic?.na$0", "name", '" Loops "'),
        ("=$('topics').first().json.$0", "author", '"Ada"'),
        ("=$('topics').item.json.$0", "author", '"Di"'),
        ('"Dear {{ $input.item.json.$0', "author", '"Di"'),
        ("'{{ $(''topics'').last().json.$0 }}'", "author", '"Eve"'),
        ("={{ $('topics').all().map(t => t.json.$0", "author", '"Ada"'),
        ("={{ $loop.$0 }}", "index", "3"),
    ],
)
def test_fields_complete_with_a_recorded_sample(blog, typed, field, sample):
    assert blog.replace(f"={{{{ {BROKEN} }}}}", typed).list_completions()[field]["detail"] == sample


def test_fields_complete_inside_a_code_node_that_has_never_run(blog):
    script = "for (const row of $input.all()) {\n" + " " * 14 + "row.json.topic.$0"
    node = "      js:\n        type: code\n        from: each\n        config:\n"
    node += f"          source: |\n            {script}\n"
    assert "title" in blog.write(blog.text + node).list_completions()


def test_a_non_identifier_field_name_is_inserted_as_a_string(recorded):
    buffer = recorded(set_node("1"), [{"first name": "Ada", "it's: #1": 2}])
    for name, label in [("first name", '→ "Ada"'), ("it's: #1", "→ 2")]:
        buffer.write(buffer.file.read_text().replace("{{ 1 }}", "{{ $json.$0 }}"))
        buffer.apply_edits([buffer.list_completions()[name]["textEdit"]])
        assert [hint["label"] for hint in buffer.list_hints()] == [label]


def test_hover_gives_recorded_values(blog):
    assert '"title": " Time travel "' in blog.move_cursor("$json.to$0pic").get_hover()
    assert "iteration 3" in blog.get_hover()
    assert "Loops" not in blog.move_cursor("topic.na$0me").get_hover()
    assert "5 items" in blog.move_cursor("$('top$0ics')").get_hover()


@pytest.mark.parametrize(
    ("title", "mended", "value"),
    [
        ("Change to `title`", "$json.topic.title.trim()", '→ "Time travel"'),
        ("?? null", "$json.topic.name?.trim() ?? null", "→ null"),
    ],
)
def test_a_missing_field_has_quick_fixes(blog, title, mended, value):
    blog.move_cursor("topic.na$0me").apply_fix(title)
    assert f"title: ={{{{ {mended} }}}}\n" in blog.text
    assert value in [hint["label"] for hint in blog.list_hints()]


def test_null_is_added_in_brackets_where_javascript_needs_them(recorded):
    buffer = recorded(set_node("$json.a || $json.b.c"), [{"a": 0}])
    buffer.move_cursor("$json.b$0").apply_fix("?? null")
    assert "{{ ($json.a || $json.b?.c) ?? null }}" in buffer.text
