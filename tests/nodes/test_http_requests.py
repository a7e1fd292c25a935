"""The bytes that the `http` node sends for a config."""

import json
from email import message_from_bytes
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.fake_http_server import Response

JSON_TYPE = {"Content-Type": "application/json"}
MULTIPART_TYPE = {"Content-Type": "multipart/form-data"}
SPECIAL_TEXT = 'say "hi"\\\n\t\0é", "admin": "1'


@pytest.fixture
def send(run, http_server):
    """Runs one `http` node, by default a POST to the site."""

    def send_request(config, items=None, **options):
        config = {"method": "POST", "url": http_server.url, "response": "none", **config}
        node = {"type": "http", "config": config, **options}
        return run(f"send: {json.dumps(node)}".replace("SITE", http_server.url), items)

    return send_request


@pytest.mark.parametrize("key", ["json", "body"])
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ('{"a": 1}', {"a": 1}),
        ("={{ JSON.stringify([$json.text]) }}", [SPECIAL_TEXT]),
        ('{"a\\"": "<{{ $json.text }}>"}', {'a"': f"<{SPECIAL_TEXT}>"}),
        ('{"a": {{ JSON.stringify($json.text) }}, "b": {{ null }} }', {"a": SPECIAL_TEXT, "b": None}),
        ('{"a": "{{ JSON.stringify($json.text).slice(1, -1) }}"}', {"a": SPECIAL_TEXT}),
        ('{"a": [{{ $json.ids.join() }}], "b": {{ $json.ids }} }', {"a": [1, 2], "b": [1, 2]}),
    ],
)  # fmt: skip
async def test_json_text_is_encoded_once(send, http_server, key, template, expected):
    http_server.routes["/"] = {}
    result = await send(
        {key: template, "headers": JSON_TYPE}, {"text": SPECIAL_TEXT, "ids": [1, 2]}
    )
    assert (result.error, http_server.posted) == (None, [expected])


async def test_json_lines_body_is_escaped(send, http_server):
    await send({"body": '{"index": 1}\n{"a": "{{ $json.text }}"}\n'}, {"text": SPECIAL_TEXT})
    assert json.loads(http_server.requests[0].body.splitlines()[1]) == {"a": SPECIAL_TEXT}


@pytest.mark.parametrize("text", ["hello", "[urgent] hello", "42"])
async def test_other_text_is_a_json_string(send, http_server, text):
    await send({"json": "={{ $json.text }}"}, {"text": text})
    assert http_server.posted == [text]


@pytest.mark.parametrize(
    ("config", "value", "expected"),
    [
        ({"body": '{"a": {{ $json.v }} }'}, '1, "admin": true', "outside quotes"),
        ({"json": '{"a": {{ $json.v }} }'}, "Ann", "outside quotes"),
        ({"json": """={{ '{"a": "' + $json.v + '"}' }}"""}, '"', "not valid JSON"),
        ({"body": "={{ $json.v }}", "headers": JSON_TYPE}, "{", "`body` is not"),
        ({"form": {"a": 1}, "headers": JSON_TYPE}, "1", "needs `json`"),
        ({"json": {"a": 1}, "headers": MULTIPART_TYPE}, "1", "needs `form`"),
        ({"body": "a", "headers": MULTIPART_TYPE}, "1", "no `boundary`"),
        ({"url": "SITE/users/{{ $json.v }}"}, None, "`{{ $json.v }}` is null"),
        ({"url": "SITE/users/{{ $json.v }}/posts"}, "", "is empty"),
        ({"url": "SITE/users/{{ $json.v }}.json?a=1"}, "", "is empty"),
        ({"url": "SITE/user-{{ $json.v }}"}, None, "is null"),
    ],
)
async def test_invalid_request_fails_before_any_write(send, http_server, config, value, expected):
    result = await send(config, [{"v": "1"}, {"v": value}])
    assert expected in result.error.message
    assert http_server.requests == []


async def test_null_segment_fails_only_its_item(send, http_server):
    items = [{"id": None}, {"id": 0}]
    result = await send({"url": "SITE/users/{{ $json.id }}"}, items, on_error="continue")
    assert ["error" in item for item in result.json] == [True, False]
    assert [request.path for request in http_server.requests] == ["/users/0"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"url": "SITE/?q={{ encodeURIComponent($json.v) }}"}, "/?q=a%40%2541"),
        ({"url": "SITE/{{ encodeURI($json.v) }}"}, "/a%40%2541"),
        ({"url": "SITE/?q={{ $json.v }}"}, "/?q=a%40%2541"),
        ({"url": "SITE/?{{ new URLSearchParams({q: $json.v, r: 1}).toString() }}"}, "/?q=a%40%2541&r=1"),
        ({"url": "SITE/?q={{ encodeURIComponent('1+ ' + $json.v).replace(/%20/g, '+') }}"}, "/?q=1%2B+a%40%2541"),
        ({"url": "SITE/?{{ ['q', 'r'].map(k => `${k}=${encodeURIComponent('&')}`).join('&') }}"}, "/?q=%26&r=%26"),
        ({"url": "SITE/?q={{ encodeURIComponent($json.v) + String.fromCharCode(38) }}"}, "/?q=a%40%2541%26"),
        ({"query": {"q": "={{ encodeURIComponent($json.v) }}"}}, "/?q=a@%2541"),
        ({"url": "SITE/users{{ '' }}?q={{ null }}"}, "/users?q="),
        ({"url": "http://{{ $json.host }}/status"}, "/status"),
    ],
)  # fmt: skip
async def test_url_value_is_encoded_once(send, http_server, config, expected):
    await send(config, {"v": "a@%41", "host": urlsplit(http_server.url).netloc})
    assert http_server.requests[0].path == expected


async def test_nested_form_uses_bracket_keys(send, http_server):
    form = {"meta": {"order": 7, "tags": ["a"], "none": None}, "items": [{"n": 1}], "ids": [1, 2]}
    await send({"form": form})
    assert parse_qsl(http_server.requests[0].body.decode()) == [
        ("meta[order]", "7"),
        ("meta[tags][0]", "a"),
        ("items[0][n]", "1"),
        ("ids", "1"),
        ("ids", "2"),
    ]


@pytest.mark.parametrize(
    "config",
    [
        {"form": {"a": {"b": "c"}}},
        {"body": '--B\r\nContent-Disposition: form-data; name="a[b]"\r\n\r\nc\r\n--B--\r\n'},
    ],
)
async def test_multipart_type_gets_its_boundary(send, http_server, config):
    await send({"headers": MULTIPART_TYPE, **config})
    [request] = http_server.requests
    header = f"Content-Type: {request.headers['content-type']}\n\n".encode()
    [part] = message_from_bytes(header + request.body).get_payload()
    assert (part.get_param("name", header="content-disposition"), part.get_payload()) == (
        "a[b]",
        "c",
    )


async def test_buffer_body_is_sent_as_bytes(send, http_server):
    await send({"body": "={{ Buffer.from('iVBORwD/', 'base64') }}"})
    [request] = http_server.requests
    assert request.body == b"\x89PNG\x00\xff"
    assert request.headers["content-type"] == "application/octet-stream"


def get_page_number(request):
    return int(dict(parse_qsl(urlsplit(request.path).query)).get("page", 1))


def build_paging_config(**pages):
    return {
        "method": "GET",
        "response": "auto",
        "pages": pages or {"query": {"page": "={{ $page + 1 }}"}},
    }


@pytest.mark.parametrize("failure", [Response(429, {}), Response(200, b"[", JSON_TYPE)])
async def test_retry_continues_at_failed_page_with_fresh_tries(send, http_server, failure):
    def build_reply(request):
        page = get_page_number(request)
        return failure if len(http_server.requests) % 2 else [{"page": page}] * (page < 4)

    http_server.routes["/"] = build_reply
    result = await send(build_paging_config(), [{}, {}], retry={"tries": 2, "delay": 0})
    assert [item["page"] for item in result.json] == [1, 2, 3] * 2
    assert list(map(get_page_number, http_server.requests)) == [1, 1, 2, 2, 3, 3, 4, 4] * 2


async def test_tries_of_one_page_are_limited(send, http_server):
    http_server.routes["/"] = lambda request: Response(
        500 if get_page_number(request) > 1 else 200, [1]
    )
    result = await send(build_paging_config(), retry={"tries": 3, "delay": 0})
    assert (result.error.summary, len(http_server.requests)) == ("HTTP 500", 4)


async def test_paging_ends_on_repeated_page(send, http_server):
    http_server.routes["/"] = lambda request: {"page": min(get_page_number(request), 2)}
    result = await send(build_paging_config())
    assert result.json == [{"page": 1}, {"page": 2}]
    assert "Page 3 repeats" in result.warnings


async def test_equal_bodies_with_different_links_are_not_repeats(send, http_server):
    def build_reply(request):
        page = get_page_number(request)
        link = {"Link": f'</?page={page + 1}>; rel="next"'}
        return Response(200, [], link) if page < 3 else [{"page": page}]

    http_server.routes["/"] = build_reply
    assert (await send(build_paging_config(next="link"))).json == [{"page": 3}]


@pytest.mark.parametrize(
    "template",
    [
        "a={{ $json.text }}&b=1",
        "a={{ encodeURIComponent($json.text) }}&b=1",
        "{{ $json.name }}={{ $json.text }}&{{ 'b=1' }}",
    ],
)
async def test_data_cannot_add_a_field_to_a_form_body(send, http_server, template):
    text = 'a "b" &admin=1+é'
    headers = {"content-type": "application/x-www-form-urlencoded; charset=UTF-8"}
    await send({"body": template, "headers": headers}, {"name": "a", "text": text})
    assert parse_qsl(http_server.requests[0].body.decode()) == [("a", text), ("b", "1")]
