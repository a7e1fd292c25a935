"""HTML, Markdown, workbooks, dates, HMACs and handled HTTP errors give n8n's output."""

import hmac
import io
from base64 import b64encode
from datetime import date

import openpyxl
import pytest

from tests.n8n.services.conftest import build_node, convert_chain
from tests.support.fake_http_server import Response

PAGE = (
    '<h1> Tea\n</h1><p>One <a href="/a">link</a></p><p>Two<img alt="leaf"></p><p></p>'
    "<noscript><p>Hidden</p></noscript>"
)


def build_extraction(type, version, options, **rules):
    values = [{"key": key, **rule} for key, rule in rules.items()]
    operation = {"operation": "extractHtmlContent"} if type == "html" else {}
    parameters = {"extractionValues": {"values": values}, "options": options}
    return build_node(type, version, operation | parameters)


@pytest.mark.parametrize(
    ("type", "version", "options", "expected"),
    [
        ("htmlExtract", 1, {}, {"title": "Tea", "text": "One linkTwo", "absent": ""}),
        ("html", 1.1, {}, {"title": " Tea\n", "text": "One linkTwo"}),
        ("html", 1.1, {"cleanUpText": True}, {"title": "Tea", "text": "One linkTwo"}),
        ("html", 1.2, {}, {"title": "Tea", "text": "One link [/a]", "absent": ""}),
    ],
)
async def test_extracted_text_depends_on_the_version(run_chain, type, version, options, expected):
    selectors = {"title": "h1", "text": "p", "absent": "table"}
    rules = {key: {"cssSelector": selector} for key, selector in selectors.items()}

    result = await run_chain(
        None, [{"data": PAGE}], build_extraction(type, version, options, **rules)
    )

    assert result.output == [expected]


async def test_extraction_gives_lists_and_an_item_for_each_document(run_chain):
    node = build_extraction(
        "html",
        1.2,
        {},
        html={"cssSelector": "p", "returnValue": "html", "returnArray": True},
        href={"cssSelector": "a", "returnValue": "attribute", "attribute": "href"},
        text={"cssSelector": "body", "skipSelectors": "img, a, noscript"},
    )

    result = await run_chain(None, [{"data": [PAGE, ""]}], node)

    inner_html = ['One <a href="/a">link</a>', 'Two<img alt="leaf">', None]
    assert result.output == [
        {"html": inner_html, "href": "/a", "text": "TEA\n\nOne\n\nTwo\n\n"},
        {"html": [], "text": ""},
    ]


def test_a_jquery_selector_is_opaque():
    node = build_extraction("html", 1.2, {}, a={"cssSelector": "p:contains(x)"})

    assert convert_chain(node).opaque_names == ["n1"]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        (
            {"mode": "markdownToHtml", "markdown": "=# {{ $json.v }}\n~~a~~"},
            '<h1 id="tea">Tea</h1>\n<p>~~a~~</p>',
        ),
        (
            {"mode": "markdownToHtml", "markdown": "~~a~~", "options": {"strikethrough": True}},
            "<p><del>a</del></p>",
        ),
        (
            {"html": "=<h1>{{ $json.v }}</h1><i>x</i><b>a</b>", "options": {"ignore": "i"}},
            "# Tea\n\n**a**",
        ),
    ],
)
async def test_markdown_converts_in_both_directions(run_chain, parameters, expected):
    node = build_node("markdown", 1, parameters | {"destinationKey": "a.b"})

    result = await run_chain(None, [{"v": "Tea"}], node)

    assert result.output == [{"v": "Tea", "a": {"b": expected}}]


async def test_a_workbook_gives_stored_values_under_its_first_row(run_chain):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["a", None, "a"], [date(2027, 1, 5), True, "007"], [], [None, None, 1.5]):
        workbook.active.append(row)
    workbook.save(file)
    to_file = build_node("convertToFile", 1.1, {"operation": "toBinary", "sourceProperty": "v"})
    extract = build_node("extractFromFile", 1, {"operation": "xlsx"})

    result = await run_chain(None, [{"v": b64encode(file.getvalue()).decode()}], to_file, extract)

    assert result.output == [{"a": 46392, "__EMPTY": True, "a_1": "007"}, {"a_1": 1.5}]


KEY = "signing-key-1"
VALUE = "={{ $json.v }}"
FORMAT = {"operation": "formatDate", "date": VALUE, "format": "custom", "customFormat": "dd HH:mm"}
ADD = {"operation": "addToDate", "magnitude": VALUE, "duration": 1}
LEGACY_FORMAT = {"value": VALUE, "custom": True, "toFormat": "ddd D MMM YYYY [at] HH:mm"}


@pytest.mark.parametrize(
    ("version", "parameters", "value", "expected"),
    [
        (2, FORMAT, "2027-01-05 10:30", "05 10:30"),
        (2, FORMAT, "Jan 5, 2027 10:30", "05 10:30"),
        (2, FORMAT, "2027-01-05T10:30:00+02:00", "05 10:30"),
        (2, FORMAT, "2027-01-05T10:30:00-02:00", "05 12:30"),
        (2, FORMAT, None, None),
        (2, FORMAT | {"options": {"timezone": True}}, "2027-01-05T10:30:00Z", "05 05:30"),
        (2, ADD, "2027-01-05", "2027-01-05T19:00:00.000-05:00"),
        (2, ADD, 1799145000.5, "2027-01-06T05:30:00.500-05:00"),
        (1, LEGACY_FORMAT, 1799145000, "Tue 5 Jan 2027 at 10:30"),
        (
            1,
            LEGACY_FORMAT | {"options": {"toTimezone": "Europe/Berlin"}},
            "2027-01-05 10:30",
            "Tue 5 Jan 2027 at 16:30",
        ),
        (
            1,
            {"action": "calculate", "value": VALUE, "duration": 1, "timeUnit": "months"},
            "2027-01-31T10:30:00+01:00",
            "2027-02-28T09:30:00.000Z",
        ),
    ],
)
async def test_a_date_is_read_as_in_n8n(run_chain, version, parameters, value, expected):
    name = {"outputFieldName" if version == 2 else "dataPropertyName": "v"}

    result = await run_chain(
        None, [{"v": value}], build_node("dateTime", version, parameters | name)
    )

    assert result.output == [{"v": expected}]


async def test_an_invalid_date_fails(run_chain):
    node = build_node("dateTime", 2, ADD)

    result = await run_chain(None, [{"v": "soon"}], node, status="failed")

    assert "not a valid date" in result.error.message


@pytest.mark.parametrize(
    ("version", "secret"),
    [(1, {"secret": KEY}), (1, {"secret": "=signing-{{ 'key' }}-1"}), (2, {})],
)
async def test_an_hmac_uses_a_credential_for_a_literal_key(run_chain, version, secret):
    parameters = {"action": "hmac", "type": "SHA256", "value": "=Hi {{ $json.v }}"}
    node = build_node("crypto", version, parameters | secret)

    result = await run_chain(None, [{"v": "There"}], node, value=KEY)

    digest = hmac.digest(KEY.encode(), b"Hi There", "sha256").hex()
    assert result.output == [{"v": "There", "data": digest}]
    assert KEY not in convert_chain(node).text


async def test_a_handled_http_error_has_n8ns_shape(run_chain, http_server):
    http_server.routes["/user"] = Response(404, {"a": 1})
    node = build_node("httpRequest", 4.2, {"url": "http://site.test/user"})

    result = await run_chain(http_server, [{}], node | {"onError": "continueRegularOutput"})

    error = {"message": r'404 - "{\"a\": 1}"', "name": "AxiosError", "code": "ERR_BAD_REQUEST"}
    assert result.output == [{"error": error | {"status": 404}}]


async def test_a_condition_without_type_validation_converts_and_is_reported(run_chain):
    operator = {"type": "number", "operation": "gt"}
    condition = {"leftValue": VALUE, "rightValue": 1, "operator": operator}
    group = {"options": {"caseSensitive": True}, "conditions": [condition]}
    node = build_node("filter", 2, {"conditions": group})

    result = await run_chain(None, [{"v": "2"}], node)

    assert result.output == [{"v": "2"}]
    assert ["typeValidation" in p.message for p in convert_chain(node).problems] == [True]


def test_a_weekly_schedule_takes_one_day_without_a_list():
    rule = {"interval": [{"field": "weeks", "triggerAtDay": 1, "triggerAtHour": 7}]}

    conversion = convert_chain(trigger=build_node("scheduleTrigger", 1.2, {"rule": rule}))

    assert "cron: 0 7 * * 1" in conversion.text
