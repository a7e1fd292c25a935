"""A truncated compressed body starts no run."""

import brotli
import zstandard


def test_truncated_body_is_refused(serve, hook):
    hook("answer: {type: respond}")
    server = serve()
    text = " ".join(map(str, range(500))).encode()
    for coding, body in [("br", brotli.compress(text)), ("zstd", zstandard.compress(text))]:
        headers = {"Content-Type": "text/plain", "Content-Encoding": coding}
        assert server.post_webhook("main", body[:-20], headers).status == 400
    assert server.list_runs() == []
