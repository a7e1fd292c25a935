"""XML, RSS and Atom, and extraction from HTML."""

import pytest

from tests.support.fake_http_server import Response

ORDERS = """<?xml version="1.0" encoding="{}"?>
<orders xmlns="urn:x" xmlns:p="urn:p">
  <order id="007"><name>Zoë &amp; <![CDATA[<Bo>]]></name><tag>a</tag><tag>b</tag></order>
  <order id="8"><p:total currency="EUR">1.50</p:total><tag/><note>a <b>bold</b> word</note></order>
</orders>"""
ORDER_VALUES = [
    {"@id": "007", "name": "Zoë & <Bo>", "tag": ["a", "b"]},
    {"@id": "8", "p:total": {"@currency": "EUR", "#text": "1.50"}, "tag": "", "note": {"b": "bold", "#text": "a bold word"}},
]  # fmt: skip
RSS = b"""<rss version="2.0"><channel><title>News</title><item><title>One</title><guid>urn:1</guid>
<link>/one</link><pubDate>Sun, 10 Mar 2024 14:30:00 +0200</pubDate><category>a</category>
<description>Text</description></item></channel></rss>"""
ATOM = b"""<feed xmlns="http://www.w3.org/2005/Atom"><entry><title>One</title><id>urn:1</id>
<link href="/one"/><published>2024-03-10T12:30:00Z</published><category term="a"/>
<summary>Text</summary></entry></feed>"""
PAGE = """<h1> Caf&eacute; <b>menu</b>s<script>x()</script></h1>
<div class=dish><h2>Soup</h2><a href="soup?a=1&amp;b=2">more</a><ul><li>hot<li>vegan</ul></div>
<div class=dish><h2>Pie<br>slice</h2></div>"""


@pytest.fixture
def read_xml(apply, project_directory):
    async def read_data(data, config=""):
        (project_directory / "a.xml").write_bytes(data)
        return await apply("file.read", f"path: a.xml, format: xml, {config}")

    return read_data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "gb18030"])
async def test_xml_is_read_in_its_declared_encoding(read_xml, encoding):
    result = await read_xml(ORDERS.format(encoding).encode(encoding))
    assert result.json == [{"orders": {"order": ORDER_VALUES}}]


async def test_element_gives_items_and_lists_keeps_their_shape(read_xml):
    result = await read_xml(ORDERS.format("utf-8").encode(), "element: order, lists: [tag]")
    assert result.json == [ORDER_VALUES[0], {**ORDER_VALUES[1], "tag": [""]}]
    result = await read_xml(b"<orders/>", "element: order")
    assert result.json == [] and "no element `order`" in result.warnings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<a>\n<b></a>", "a.xml:3: this is not valid XML: mismatched tag"),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "SITE">]><a>&x;</a>', "`x` is external"),
        ('<!DOCTYPE a SYSTEM "SITE"><a>&x;</a>', "No external DTD is read"),
        ('<!DOCTYPE a [<!ENTITY x "1"><!ENTITY y "&x;&x;">]><a>&y;</a>', "`y` is not allowed"),
        ("<a>" * 101, "`limits.nesting`"),
        ("", "no element found"),
    ],
)
async def test_invalid_xml_and_external_entities_are_errors(read_xml, http_server, text, expected):
    result = await read_xml(text.replace("SITE", http_server.url).encode())
    assert expected in result.error.message
    assert http_server.requests == []


async def test_an_xml_file_is_text_unless_the_format_is_set(apply, project_directory):
    (project_directory / "a.xml").write_text("<a/>")
    assert (await apply("file.read", "path: a.xml")).json == [{"text": "<a/>"}]


async def test_the_charset_of_an_xml_response_overrides_its_declaration(apply, http_server):
    headers = {"Content-Type": "text/xml; charset=windows-1252"}
    http_server.routes["/"] = Response(200, ORDERS.format("utf-8").encode("cp1252"), headers)
    result = await apply("http", f"url: {http_server.url}, response: xml")
    assert result.json == [{"orders": {"order": ORDER_VALUES}}]


@pytest.mark.parametrize("body", [RSS, ATOM], ids=["rss", "atom"])
async def test_rss_and_atom_give_equal_entries(apply, http_server, body):
    http_server.routes["/"] = Response(200, body)
    assert (await apply("http", f"url: {http_server.url}, response: feed")).json == [
        {"id": "urn:1", "title": "One", "link": f"{http_server.url}/one", "published": "2024-03-10T12:30:00Z", "updated": None, "author": None, "summary": "Text", "content": None, "categories": ["a"], "enclosures": []}
    ]  # fmt: skip


async def test_a_body_that_is_not_a_feed_is_an_error_and_is_not_opened(apply, http_server):
    http_server.routes["/"] = Response(200, f"{http_server.url}/other".encode())
    result = await apply("http", f"url: {http_server.url}, response: feed")
    assert "not an RSS or Atom feed" in result.error.message
    assert len(http_server.requests) == 1


async def test_html_fields_are_extracted_for_each_element(apply):
    fields = "name: h2, link: {selector: a, attribute: href, optional: true}, tags: {selector: 'li, ul > li', all: true}"
    config = f"html: =$json.page, each: .dish, base_url: 'https://example.test/menu/', fields: {{{fields}}}"
    assert (await apply("html.extract", config, [{"page": PAGE}])).json == [
        {
            "name": "Soup",
            "link": "https://example.test/menu/soup?a=1&b=2",
            "tags": ["hot", "vegan"],
        },
        {"name": "Pie slice", "link": None, "tags": []},
    ]


async def test_html_text_omits_scripts_unless_they_are_selected(apply):
    config = "html: =$json.page, into: out, fields: {title: h1, code: script, markup: {selector: b, html: true}}"
    expected = {"title": "Café menus", "code": "x()", "markup": "<b>menu</b>"}
    assert (await apply("html.extract", config, [{"page": PAGE}])).json[0]["out"] == expected


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("h3", "No element matches `h3`"), ("a[", "not a valid CSS selector")],
)
async def test_a_missing_element_or_invalid_selector_is_an_error(apply, selector, expected):
    result = await apply("html.extract", f"html: <p>, fields: {{a: '{selector}'}}")
    assert expected in result.error.message
