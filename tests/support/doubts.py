"""A run with a write in doubt, for the tests of each front end's questions."""

from tests.support.fake_http_server import DISCONNECT


def write_workflow_with_doubt(write_workflow, http_server):
    """Return a workflow whose run writes `/a`, and leaves the first write to `/b` in doubt."""
    replies = iter([DISCONNECT])
    http_server.routes["/b"] = lambda _: next(replies, {})
    return write_workflow(f"""
        a: {{type: http, config: {{method: POST, url: '{http_server.url}/a', json: a}}}}
        b: {{type: http, config: {{method: POST, url: '{http_server.url}/b', json: b}}}}
    """)


def append_comment(file):
    file.write_text(file.read_text() + "# edited\n")
