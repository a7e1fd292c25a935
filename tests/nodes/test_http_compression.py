"""A compressed reply is decoded completely or refused."""

import gzip
import json
import zlib

import brotli
import pytest
import zstandard

from dejarun import Project
from tests.support.fake_http_server import Response
from tests.support.runs import run_to_failure, run_to_output

COMPRESSORS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-zlib.MAX_WBITS)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstandard.compress),
    ("deflate, GZIP", lambda data: gzip.compress(zlib.compress(data))),
]
DOCUMENT = {"values": list(range(100_000))}


@pytest.mark.parametrize(("coding", "compress"), COMPRESSORS)
async def test_response_is_complete_or_fails(
    project_directory, write_workflow, http_server, coding, compress
):
    (project_directory / "dejarun.toml").write_text("[limits]\nreply_bytes = 1000000")
    file = write_workflow(f"fetch: {{type: http, config: {{url: '{http_server.url}/'}}}}")
    headers = {"Content-Type": "application/json", "Content-Encoding": coding}
    body = compress(json.dumps(DOCUMENT).encode())
    async with Project(project_directory) as project:
        http_server.routes["/"] = Response(200, body, headers)
        assert await run_to_output(project, file) == [DOCUMENT]
        for length in (5, len(body) // 2, len(body) - 1):
            http_server.routes["/"] = Response(200, body[:length], headers)
            assert "truncated" in (await run_to_failure(project, file)).message
        http_server.routes["/"] = Response(200, compress(bytes(10**7)), headers)
        assert "`limits.reply_bytes`" in (await run_to_failure(project, file)).message
