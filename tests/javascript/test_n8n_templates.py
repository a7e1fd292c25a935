"""The template syntax of `expressions: n8n`."""

import json

import pytest

from tests.support.runs import run_to_output

ITEM = {"n": 2, "object": {"a": 1}, "list": [1, [2, None]], "nothing": None, "path": "a/b?c=d"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ $json.n }}", "{{ $json.n }}"),
        ("{{ unclosed", "{{ unclosed"),
        ("=1 + 1", "1 + 1"),
        ("==1", "=1"),
        ("=", ""),
        ("={{ $json.n }}", 2),
        ("={{ $json.n", 2),
        ("= {{ $json.n }}", " 2"),
        ("={{ $json.n }}\n", "2\n"),
        ("={{ $json.object }} {{ $json.list }} {{ $json.nothing }}", "[object Object] 1,2, "),
        (r"=\{{ text }}", r"\{{ text }}"),
    ],
)
async def test_template_syntax(project, write_workflow, text, expected):
    file = write_workflow(f"""
        expressions: n8n
        nodes:
          start: {{type: manual}}
          it: {{type: set, config: {{fields: {{value: {json.dumps(text)}}}}}}}
    """)
    assert (await run_to_output(project, file, [ITEM]))[0]["value"] == expected


async def test_values_are_not_escaped_in_a_url(project, write_workflow, http_server):
    http_server.routes["/a/b"] = {"found": True}
    file = write_workflow(f"""
        expressions: n8n
        nodes:
          start: {{type: manual}}
          it: {{type: http, config: {{method: =GET, url: "={http_server.url}/{{{{ $json.path }}}}"}}}}
    """)
    assert await run_to_output(project, file, [ITEM]) == [{"found": True}]
