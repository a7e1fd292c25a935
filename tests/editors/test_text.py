"""Language server features that need no history."""

import json

import pytest

from tests.editors.editor import CODECS, Editor, run_dejarun
from tests.support.lsp_client import LspError
from tests.support.polling import wait_until

FILE = """\
variables:
  site: http://127.0.0.1:9
nodes:
  start:
    type: manual
  fresh:
    name: Is it new
    type: if
    config:
      condition: ={{ $json.new }}
  each:
    type: loop
    from: fresh.true
    output: title
    nodes:
      title:
        type: set
        save_as: last
        config:
          fields:
            title: "😀 {{ $('fresh').item.json.a }} {{ $vars.site }}"
  js:
    type: code
    from: [fresh.false, each]
    config:
      source: |
        // $('fresh') in a comment
        return { a: $("fresh").first(), b: $('Is it new').all(), c: $vars.last }
"""


@pytest.fixture
def buffer(editor, write_workflow):
    return editor.open(write_workflow(FILE))


def test_diagnostics_are_those_of_check_at_their_exact_ranges(buffer):
    buffer.replace("type: set", "type: sett").replace("fresh.true", "fresh.ture")
    buffer.replace('$("fresh")', '$("frish")').replace("save_as", "save_ass")
    buffer.file.write_text(buffer.text)
    checked = json.loads(run_dejarun("check", buffer.file, "--json").stdout)["problems"]
    found = buffer.wait_for_diagnostics()
    assert [each["message"] for each in found] == [each["message"] for each in checked]
    ranges = [buffer.get_text(each["range"]) for each in found]
    assert ranges == ["fresh.ture", "sett", "save_ass", "frish"]


def test_errors_that_involve_other_files_are_reported(buffer, write_workflow):
    write_workflow("name: taken\nnodes:\n  start: {type: manual}\n", "other")
    buffer.write(
        f"name: taken\n{FILE}  sub:\n    type: call\n    config: {{workflow: absent.flow.yaml}}\n"
    )
    assert buffer.get_text(buffer.wait_for_diagnostic("also named")["range"]) == "taken"
    assert buffer.get_text(buffer.wait_for_diagnostic("absent")["range"]) == "absent.flow.yaml"


def test_settings_are_read_again_when_they_change(editor, write_workflow, project_directory):
    (project_directory / "dejarun.toml").write_text("[credentials")
    buffer = editor.open(
        write_workflow("a:\n  type: http\n  config:\n    url: x\n    credential: blog\n")
    )
    assert buffer.wait_for_diagnostic("dejarun.toml")
    (project_directory / "dejarun.toml").write_text("")
    assert buffer.write(buffer.text).wait_for_diagnostic("blog")
    (project_directory / "dejarun.toml").write_text(
        '[credentials.blog]\ntype = "bearer"\nenv = "T"\nhosts = []'
    )
    wait_until(lambda: list(buffer.move_cursor("credential: $0").list_completions()) == ["blog"])


def test_other_yaml_files_are_left_alone(editor, project_directory):
    (project_directory / "compose.yaml").write_text("services: {}")
    assert editor.open(project_directory / "compose.yaml").request_feature("codeLens") is None


@pytest.mark.parametrize(
    ("old", "typed", "offered", "withheld"),
    [
        ("variables:", "ti$0\nvariables:", ["timezone"], ["nodes"]),
        ("    name: Is it new", "    on_$0", ["on_error", "retry"], ["type", "nodes"]),
        ("type: set", "type: $0", ["http", "file.read"], []),
        ("save_as: last", "on_error: r$0", ["route", "continue"], []),
        ("save_as: last", "retry:\n          $0", ["tries", "backoff"], ["type"]),
        ("          fields:", "          ke$0\n          fields:", ["keep"], ["url", "fields"]),
        ("start:\n    type: manual", "start: {type: code, config: {mode: $0}}", ["each"], []),
        ("fresh.true", "$0", ["fresh.true", "fresh.false", "start"], ["fresh", "js", "title"]),
        ("[fresh.false, each]", "[fresh.false, e$0", ["each"], ["title", "js"]),
        ("[fresh.false, each]", "\n    - $0", ["each"], ["title"]),
        ("output: title", "output: $0", ["title"], ["start"]),
        ("$json.new }}", "$$0", ["$json", "$vars", "$now"], ["$loop"]),
        ("$json.new }}", "$c$0", [], ["$credential"]),
        (
            "start:\n    type: manual",
            "start:\n    type: http\n    config:\n      url: a/{{ $$0",
            ["$credential"],
            [],
        ),
        ("$('fresh').item.json.a", "$('$0", ["fresh", "start", "each"], ["title", "js"]),
        ("$('fresh').item.json.a", "$('fresh').$0", ["item", "all()"], []),
        ("$vars.site", "$vars.$0", ["site", "last"], []),
        ('$("fresh").first()', "$('title').first().json.$0", ["title"], []),
        ("$vars.site }}", "$vars.site }} and $$0", [], ["$json"]),
        ("type: manual", "type: manual # ty$0", [], ["type", "http"]),
    ],
)
def test_completion_on_half_typed_text(buffer, old, typed, offered, withheld):
    labels = buffer.replace(old, typed).list_completions().keys()
    assert set(offered) <= labels
    assert not set(withheld) & labels


@pytest.mark.parametrize(
    ("marked", "told"),
    [
        ("save$0_as", "A variable that takes the result"),
        ("ty$0pe: set", "The node's type"),
        ("type: se$0t", "Adds, replaces, renames and removes fields"),
        ("fie$0lds", "The fields to add"),
        ("con$0fig:\n          fields", "The settings of the node's type"),
        ("$js$0on.new", "The current item's data"),
        ("$vars.si$0te", "127.0.0.1:9"),
        ("from: fre$0sh", "**fresh** · if"),
    ],
)
def test_hover_explains(buffer, marked, told):
    assert told in buffer.move_cursor(marked).get_hover()


@pytest.mark.parametrize(
    ("marked", "line"),
    [
        ("from: fre$0sh", "  fresh:"),
        ("$('Is i$0t new')", "  fresh:"),
        ("output: ti$0tle", "      title:"),
        ("$vars.si$0te", "  site: http://127.0.0.1:9"),
        ("$vars.la$0st", "        save_as: last"),
    ],
)
def test_definition(buffer, marked, line):
    [found] = buffer.move_cursor(marked).request_feature("definition")
    assert FILE.split("\n")[found["range"]["start"]["line"]] == line


def test_definition_opens_a_module_and_a_called_file(buffer, write_workflow, project_directory):
    (module := project_directory / "m.js").write_text("export function execute() {}")
    called = write_workflow("a: {type: set}\n", "sub")
    buffer.write(
        f"{FILE}  m: {{type: ./m.js}}\n  c: {{type: call, config: {{workflow: sub.flow.yaml}}}}\n"
    )
    assert buffer.move_cursor("./m$0.js").request_feature("definition")[0]["uri"] == module.as_uri()
    assert (
        buffer.move_cursor("sub.fl$0ow").request_feature("definition")[0]["uri"] == called.as_uri()
    )


def test_references_include_those_by_name_and_not_comments(buffer):
    found = buffer.move_cursor("  fre$0sh:").request_feature(
        "references", context={"includeDeclaration": False}
    )
    assert [buffer.get_text(each["range"]) for each in found] == [*["fresh"] * 4, "Is it new"]


@pytest.mark.parametrize("encoding", CODECS)
@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_ranges_are_right_with_emoji_line_separators_and_crlf(write_workflow, encoding, line_break):
    text = FILE.replace("😀", "😀é\u2028😀").replace("\n", line_break)
    file = write_workflow("")
    file.write_bytes(text.encode())
    with Editor(encoding=encoding) as editor:
        assert editor.capabilities["positionEncoding"] == encoding
        buffer = editor.open(file)
        edit = buffer.move_cursor("{{ $('fre$0sh')").request_feature("rename", newName="recent")
        renamed = text.replace("fresh", "recent").replace("// $('recent')", "// $('fresh')")
        assert buffer.apply_edits(edit["changes"][buffer.uri]).text == renamed
        assert buffer.wait_for_diagnostics() == []

        buffer.replace("$('recent').item", "$('recant').item")
        assert buffer.get_text(buffer.wait_for_diagnostic("recant")["range"]) == "recant"
        assert (
            buffer.get_text(buffer.move_cursor("$vars.si$0te").request_feature("hover")["range"])
            == "site"
        )
        assert buffer.get_text(buffer.list_completions()["site"]["textEdit"]["range"]) == "si"
        assert {
            ("$vars", "variable"),
            ("site", "property"),
            ("first", "method"),
            ("return", "keyword"),
        } <= set(iter_semantic_tokens(buffer))


def iter_semantic_tokens(buffer):
    kinds = buffer.editor.capabilities["semanticTokensProvider"]["legend"]["tokenTypes"]
    data = buffer.request_feature("semanticTokens/full")["data"]
    line = character = 0
    for index in range(0, len(data), 5):
        down, along, length, kind, _ = data[index : index + 5]
        line, character = line + down, along + (0 if down else character)
        start, end = ({"line": line, "character": character + n} for n in (0, length))
        yield buffer.get_text({"start": start, "end": end}), kinds[kind]


@pytest.mark.parametrize("name", ["each", "two words", "12", "true", "a.b"])
def test_rename_refuses_an_id_that_would_break_the_file(buffer, name):
    with pytest.raises(LspError, match=name):
        buffer.move_cursor("  fre$0sh:").request_feature("rename", newName=name)


@pytest.mark.parametrize(
    "line",
    ["    nam", "    name: 'open", "    from: [a,", "    name: ={{ a ? b : c }}", "\tname: x"],
)
def test_the_outline_keeps_the_nodes_below_a_broken_line(buffer, line):
    buffer.replace("    type: manual\n", f"    type: manual\n{line}\n")
    symbols = {each["name"]: each for each in buffer.request_feature("documentSymbol")}
    assert list(symbols) == ["site", "start", "fresh", "each", "js"]
    assert [inner["name"] for inner in symbols["each"]["children"]] == ["title"]
    assert buffer.wait_for_diagnostics()


@pytest.mark.parametrize(
    ("old", "typed", "title", "mended"),
    [
        ("save_as", "save_$0ass", "save_as", "save_as"),
        ("type: set", "type: se$0tt", "`set`", "type: set"),
        ("fresh.true", "fr$0ehs.true", "fresh.true", "fresh.true"),
        ('$("fresh")', '$("fr$0ehs")', "fresh", '$("fresh")'),
        (
            "={{ $json.new }}",
            "={{ $json.new$0 == ' #1' }}",
            "quotes",
            "'={{ $json.new == '' #1'' }}'",
        ),
        ("={{ $json.new }}", "{{ $json$0.new }}", "quotes", "'{{ $json.new }}'"),
        (
            "={{ $json.new }}",
            "={{ $json$0.a ? 'x' : 0 }}",
            "quotes",
            "'={{ $json.a ? ''x'' : 0 }}'",
        ),
    ],
)
def test_quick_fixes_leave_a_valid_file(buffer, old, typed, title, mended):
    assert buffer.replace(old, typed).apply_fix(title).text == FILE.replace(old, mended)
    assert buffer.wait_for_diagnostics() == []


@pytest.mark.parametrize("scalar", ["02134", "Order #{{ 7 }} shipped"])
def test_quick_fix_quotes_an_ambiguous_scalar(buffer, scalar):
    buffer.replace("variables:\n", f"variables:\n  value: $0{scalar}\n").apply_fix("quotes")
    assert f"  value: '{scalar}'\n" in buffer.text
    assert buffer.wait_for_diagnostics() == []
