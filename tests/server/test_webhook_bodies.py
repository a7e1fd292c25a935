"""Webhook bodies are decoded like replies."""

import brotli

ECHO = "answer: {type: respond, config: {json: {item: =$json, files: '=Object.values($binary ?? {}).map(f => f.fileName)'}}}"
XML = '<?xml version="1.0" encoding="windows-1251"?>\r\n<a>Привет</a>'


def test_bodies_are_decoded_as_browsers_do(serve, hook):
    hook(ECHO)
    server = serve()

    def post_body(content_type, data, headers=None):
        answer = server.post_webhook(
            "main", data, {"Content-Type": content_type, **(headers or {})}
        )
        assert answer.status == 200, answer.body
        assert list(answer.json["item"]) == ["body", "query", "headers"]
        server.wait_for(run := answer.headers["Dejarun-Run"], "completed")
        step = server.call_api("GET", f"/executions/{run}/steps/start").json
        return answer.json["item"]["body"], answer.json["files"], " ".join(step.get("warnings", []))

    assert post_body("application/xml", XML.encode("cp1251")) == (XML, [], "")
    assert post_body("text/plain; charset=gb2312", "镕".encode("gbk")) == ("镕", [], "")
    form_type = "application/x-www-form-urlencoded; charset=iso-8859-1"
    assert post_body(form_type, b"a=%80+%E9") == ({"a": "€ é"}, [], "")
    compressed = brotli.compress(b"[1]")
    assert post_body("application/json", compressed, {"Content-Encoding": "br"}) == ([1], [], "")
    for name in ("a;b;c.txt", "résumé (1).pdf"):
        part = f'--B\r\nContent-Disposition: form-data; name="f"; filename="{name}"\r\n\r\nx\r\n--B--\r\n'
        assert post_body("multipart/form-data; boundary=B", part.encode()) == ({}, [name], "")

    body, _, warnings = post_body(
        "application/json", rb'{"a": "\ud83d", "b": 0.12345678901234567890123}'
    )
    assert body["a"] == "\ufffd"
    assert "lone surrogate" in warnings and "rounded" in warnings


def test_respond_encodes_json_text_once(serve, hook):
    hook("""answer: {type: respond, config: {json: '{"echo": "{{ $json.body.text }}"}'}}""")
    assert serve().post_webhook("main", {"text": 'a "b"\n'}).json == {"echo": 'a "b"\n'}
