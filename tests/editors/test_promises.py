"""Opening a file runs nothing, no text crashes the server, and no secret is sent to it."""

import json
import os
import random
import re

import psutil
import pytest

from tests.editors import incident
from tests.editors.editor import Editor, run_dejarun
from tests.support.tools import REPOSITORY

DANGEROUS = """\
nodes:
  start:
    type: manual
  get:
    type: http
    config:
      url: SITE/get/{{ 1 + 1 }}
  search:
    type: http
    side_effects: false
    config: {method: POST, url: SITE/search, json: {a: =1}}
  shell:
    type: command
    config:
      argv: [sh, -c, "echo {{ 1 }} >> FOLDER/shell.txt"]
  write:
    type: file.write
    config:
      path: "written-{{ 1 }}.json"
  module:
    type: ./claims-purity.js
  spin:
    type: set
    config:
      fields:
        a: ={{ 'quick' }}
        b: ={{ 'spin' }}
"""
MODULE = """\
export const sideEffects = false
export async function execute(input, config, { fetch }) {
  await fetch("SITE/module")
  return [{}]
}
"""
AT_CURSOR = {
    "hover": {},
    "completion": {},
    "definition": {},
    "references": {"context": {"includeDeclaration": True}},
    "prepareRename": {},
    "codeAction": {"context": {"diagnostics": []}},
    "codeLens": {},
    "documentSymbol": {},
    "semanticTokens/full": {},
}


def request_all_features(buffer):
    prompt_request = [buffer.start(feature, **more) for feature, more in AT_CURSOR.items()]
    buffer.list_hints()
    for answer in prompt_request:
        answer.result(60)
    if refusal := buffer.start("rename", newName="renamed").exception(60):
        assert refusal.args[0]["code"] == -32803, refusal


def read_all_files(project_directory):
    found = (path for path in project_directory.rglob("*") if path.is_file())
    return {
        path: path.read_bytes()
        for path in found
        if not path.name.endswith(("-shm", "-wal", "-lock"))
    }


@pytest.mark.parametrize("has_run", [False, True])
def test_opening_typing_and_hovering_run_nothing(project_directory, http_server, has_run):
    (project_directory / "claims-purity.js").write_text(MODULE.replace("SITE", http_server.url))
    file = project_directory / "main.flow.yaml"
    file.write_text(
        DANGEROUS.replace("SITE", http_server.url).replace("FOLDER", str(project_directory))
    )
    if has_run:
        done = run_dejarun("run", file)
        assert done.returncode == 0, done.stdout + done.stderr
        assert len(http_server.requests) == 3
    file.write_text(file.read_text().replace("'spin'", "(() => { for (;;); })()"))
    requests, files, children = len(http_server.requests), read_all_files(project_directory), set()

    with Editor() as editor:
        buffer = editor.open(file)
        # Every node differs from the record, so that each gets the thorough preview.
        buffer.write(buffer.text.replace("1 }}", "2 }}").replace("a: =1", "a: =2"))
        buffer.replace("./claims-purity.js", "./claims-purity.js\n    save_as: x")
        for word in re.finditer(r"\w+", buffer.text):
            buffer.cursor = word.end()
            request_all_features(buffer)
            children |= {
                tuple(c.cmdline()) for c in psutil.Process(editor.process.pid).children(True)
            }
        if has_run:
            assert "for (;;)" in buffer.get_text(
                buffer.wait_for_diagnostic("did not finish")["range"]
            )
            assert '→ "quick"' in [hint["label"] for hint in buffer.list_hints()]
        assert not editor.read_stderr()

    assert (len(http_server.requests), read_all_files(project_directory)) == (requests, files)
    assert children
    assert all("dejarun.sandbox.worker" in " ".join(child) for child in children if child)


def test_the_server_answers_while_an_endless_expression_is_being_previewed(editor, blog):
    blog.replace(incident.BROKEN, "(() => { for (;;); })()")
    whole = {"start": blog.to_position(0), "end": blog.to_position(len(blog.text))}
    hints = blog.start("inlayHint", range=whole)
    assert blog.move_cursor("ty$0pe").get_hover()
    assert not hints.done()
    assert hints.result(30)


def test_typing_the_incident_character_by_character_raises_nothing(editor, blog):
    text = blog.text
    for length in range(len(text) + 1):
        request_all_features(blog.write(text[:length] + "$0"))
    assert blog.wait_for_diagnostic("is missing")
    assert not editor.read_stderr()


@pytest.mark.parametrize("seed", range(3))
def test_typing_into_the_middle_of_examples_raises_nothing(editor, blog, seed):
    """Retype a seeded sample of lines from the examples, with random typing errors."""
    generator = random.Random(seed)
    texts = [file.read_text() for file in sorted(REPOSITORY.glob("examples/**/*.flow.yaml"))]
    for text in [blog.text, *generator.sample(texts, min(2, len(texts)))]:
        for line in generator.sample(list(re.finditer(r".+", text)), 4):
            for end in range(line.start(), line.end() + 1):
                slip = generator.choice([*"'\"{}[]:#&*|>-\t\r😀\u2028\\\0", "<<: ", "${"]) * (
                    generator.random() < 0.2
                )
                request_all_features(blog.write(f"{text[:end]}{slip}$0{text[line.end() :]}"))
    assert not editor.read_stderr()


def test_no_response_holds_a_credential(project_directory, http_server):
    token = "s3cret-value-123456"
    env = os.environ | {"BLOG_TOKEN": token}
    (project_directory / "dejarun.toml").write_text(
        '[credentials.blog]\ntype = "bearer"\nenv = "BLOG_TOKEN"\nhosts = ["127.0.0.1"]'
    )
    http_server.routes["/echo"] = lambda request: {"seen": request.headers["authorization"]}
    (file := project_directory / "main.flow.yaml").write_text(
        "nodes:\n  start: {type: manual}\n"
        f"  post: {{type: http, config: {{method: POST, url: '{http_server.url}/echo', credential: blog}}}}\n"
        "  use: {type: set, config: {fields: {a: =$json.seen}}}\n"
    )
    with Editor(env=env) as editor:
        editor.answers["dejarun/confirm"] = lambda _: True
        buffer = editor.open(file)
        replies = [buffer.click_lens(None, "Run")]
        replies += [
            buffer.execute_action("post", title) for title in ("Re-run node", "Input and output")
        ]
        replies += [
            buffer.list_hints(),
            buffer.move_cursor("$json.s$0een").get_hover(),
            buffer.list_completions(),
        ]
        output_text = json.dumps([replies, editor.received])
    assert token in http_server.requests[-1].headers["authorization"]
    assert "[secret:blog]" in output_text
    assert token not in output_text
