"""Each case of `recorded.json` has the requests and the output of n8n 2.41.1 for a chain."""

import json
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.n8n.services.conftest import build_node
from tests.support.fake_http_server import Response

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())


def normalize_request(method, path, headers, body):
    """Return what a server understands, without the choices of escaping and whitespace."""
    url, content_type = urlsplit(path), headers.get("content-type", "").partition(";")[0]
    if body and "json" in content_type:
        body = json.loads(body)
    elif "urlencoded" in content_type:
        body = parse_qsl(body, True)
    selected = [headers.get("x-number"), content_type if body else None]
    return method, url.path, parse_qsl(url.query, True), selected, body


def remove_transport_headers(fields):
    return (
        {**fields, "headers": fields["headers"]["content-type"]} if "headers" in fields else fields
    )


@pytest.mark.parametrize("name", RECORDED["cases"])
async def test_a_converted_node_sends_and_gives_what_n8n_did(run_chain, http_server, name):
    case = RECORDED["cases"][name]
    for path, (status, content_type, body) in RECORDED["routes"].items():
        http_server.routes[path] = Response(status, body.encode(), {"Content-Type": content_type})
    nodes = json.loads(json.dumps(case["nodes"]).replace("SITE", "http://site.test"))

    result = await run_chain(http_server, [RECORDED["item"]], *(build_node(*n) for n in nodes))

    assert [normalize_request(*r[:3], r.body.decode()) for r in http_server.requests] == [
        normalize_request(**request) for request in case["requests"]
    ]
    if case["nodes"][0][0] == "httpRequest":
        assert http_server.requests[0].headers["accept"] == case["requests"][0]["headers"]["accept"]
    assert list(map(remove_transport_headers, result.output)) == list(
        map(remove_transport_headers, case["output"])
    )
