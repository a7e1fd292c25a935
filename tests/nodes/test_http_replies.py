"""Replies are decoded as browsers decode them."""

import brotli
import pytest

from tests.support.fake_http_server import Response

XML = '<?xml version="1.0" encoding="windows-1251"?><a>Привет</a>'
HTML = '<meta charset="shift_jis"><p>①'
META_TAG_AS_DATA = 'é <meta charset="koi8-r">'


@pytest.fixture
def fetch(apply, http_server):
    def fetch_reply(body, content_type, headers=None):
        http_server.routes["/download"] = Response(
            200, body, {"Content-Type": content_type, **(headers or {})}
        )
        return apply("http", f"url: '{http_server.url}/download'")

    return fetch_reply


@pytest.mark.parametrize(
    ("content_type", "text", "encoding"),
    [
        ("application/rss+xml", XML, "cp1251"),
        ("application/xml; charset=utf-8", XML, "utf-8"),
        ("text/html", HTML, "cp932"),
        ("text/plain; charset=gb2312", "镕", "gbk"),
        ("text/plain; charset=iso-2022-jp", "日本", "iso-2022-jp"),
        ("text/plain; charset=utf-16le", "ab", "utf-16-le"),
        ("text/plain; charset=us-ascii", "€", "cp1252"),
        ("text/plain; charset=unknown", "é", "utf-8"),
        ("text/plain; charset=iso-8859-1", "é", "utf-8-sig"),
        ("text/plain", META_TAG_AS_DATA, "utf-8"),
        ("text/calendar", "A\r\nB\rC\n", "utf-8"),
    ],
)
async def test_text_is_decoded_exactly(fetch, content_type, text, encoding):
    result = await fetch(text.encode(encoding), content_type)
    assert (result.json, result.warnings) == ([{"text": text}], "")


@pytest.mark.parametrize(
    ("body", "content_type", "expected", "warning"),
    [
        (rb'{"a": "\ud83d \ud83d\ude00 \\ud83d \uDE00"}', "application/json", {"a": "\ufffd 😀 \\ud83d \ufffd"}, "lone surrogate"),
        (b'{"a": "\xc3"}', "application/json", {"a": "\ufffd"}, "U+FFFD"),
        (b'{"a": 9007199254740993.0}', "application/json", {"a": 2.0**53}, "rounded"),
        (b'{"a": 1234567890123456.7}', "application/json", {"a": 1234567890123456.8}, "rounded"),
        (b"Un caf\xe9 tr\xe8s fort", "text/plain", {"text": "Un café très fort"}, "cp1252"),
    ],
)  # fmt: skip
async def test_inexact_reading_warns(fetch, body, content_type, expected, warning):
    result = await fetch(body, content_type)
    assert result.json == [expected]
    assert warning in result.warnings


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("br", brotli.compress(b'{"a": 1}')),
        ("zstd", b'\x28\xb5\x2f\xfd\x20\x08\x41\x00\x00{"a": 1}'),
    ],
)
async def test_compressed_response(fetch, coding, body):
    result = await fetch(body, "application/json", {"Content-Encoding": coding})
    assert result.json == [{"a": 1}]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("attachment; filename=Q3 report (1).pdf", "Q3 report (1).pdf"),
        ('attachment; filename="a;b;c.pdf";', "a;b;c.pdf"),
        ("filename=a.pdf", "a.pdf"),
        ('attachment; FileName="caf%C3%A9 100%.pdf"', "café 100%.pdf"),
        ("attachment; filename*=UTF-8''%E2%82%AC%2541.pdf; filename=euro.pdf", "€%41.pdf"),
        ('attachment; filename="é.pdf"'.encode().decode("latin-1"), "é.pdf"),
        ("inline", "download"),
    ],
)
async def test_download_name(fetch, header, expected):
    result = await fetch(b"%PDF", "application/pdf", {"Content-Disposition": header})
    assert result.items[0].binary["data"]["fileName"] == expected
