"""The executions in `fixtures/`, and the loopback service that their workflows call.

`python -m benchmarks.n8n.record_fixtures` records them on a real n8n.
"""

import json
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.fake_http_server import Response
from tests.support.model_server import ModelServer, call_tool

FIXTURES_DIRECTORY = Path(__file__).with_name("fixtures")
PLACEHOLDER_URL = "http://shop.invalid"
"""Stands for the URL of `ShopServer` in the fixtures."""

_USERS = [
    {"id": 1, "name": "Zoë Müller", "email": "ZOE@example.com ", "tags": ["vip"], "age": "34"},
    {"id": 2, "name": "李雷", "email": None, "tags": [], "age": 28},
    {"id": 3, "name": "O'Brien", "email": "ob@example.org", "address": {"city": "Cork"}},
]


class ShopServer(ModelServer):
    def __init__(self):
        super().__init__()
        self._poll_counts = Counter()
        self.respond = _answer_prompt
        self.routes |= {
            "/users": _USERS,
            "/empty": [],
            "/user": _find_user,
            "/pages": _get_page,
            "/jobs": self._get_job_status,
            "/orders": _create_order,
            "/down": Response(503, {"message": "maintenance"}),
            "/ping": Response(200, b"pong", {"Content-Type": "text/plain"}),
            "/stock.csv": Response(
                200,
                'sku,name,qty\r\nA1,"Tea, green",007\r\nB2,Café,\r\n'.encode(),
                {"Content-Type": "text/csv; charset=utf-8"},
            ),
        }

    def _get_job_status(self, request):
        job_id = _parse_query(request)["id"]
        self._poll_counts[job_id] += 1
        is_done = self._poll_counts[job_id] % 3 == 0
        return {"id": job_id, "status": "done" if is_done else "running"}


def _parse_query(request):
    return dict(parse_qsl(urlsplit(request.path).query))


def _find_user(request):
    users = (user for user in _USERS if str(user["id"]) == _parse_query(request).get("id"))
    return next(users, Response(404, {"message": "no such user"}))


def _get_page(request):
    page = int(_parse_query(request).get("page", 1))
    return {"results": [{"n": page * 10}, {"n": page * 10 + 1}], "next": (page + 1) % 4 or None}


def _create_order(request):
    if not request.json.get("sku"):
        return Response(422, {"message": "sku is required"})
    return Response(201, {"created": request.json})


def _answer_prompt(body):
    last_message = body["messages"][-1]
    if last_message["role"] == "tool":
        return "The customer is Zoë Müller."
    if body.get("tools"):
        return call_tool(body["tools"][0]["function"]["name"], {"user_id": "1"})
    return "negative" if "broken" in json.dumps(last_message) else "positive"
