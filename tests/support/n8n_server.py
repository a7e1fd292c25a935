"""A loopback stand-in for the executions and workflows of n8n's public API, as of n8n 2.41."""

import base64
import json
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from tests.support.fake_http_server import FakeHttpServer, Response

API_KEY = "n8n-api-key-for-tests"
_SUMMARY_KEYS = ("id", "mode", "status", "startedAt", "stoppedAt", "workflowId", "waitTill")


class FakeN8n(FakeHttpServer):
    """`routes` overrides the API's response for a path. `outage` is the response to all paths."""

    def __init__(self, prefix=""):
        super().__init__()
        self.url += prefix
        self.executions = {}
        self.oversized_ids = set()
        self.outage = None
        self._api_path = f"{prefix}/api/v1/"

    def add_execution(self, builder, id, *, age_seconds=0, **fields):
        """Store the execution of `builder`, as stopped `age_seconds` ago."""
        stopped = datetime.fromtimestamp(time.time() - age_seconds, UTC).isoformat()
        times = {"startedAt": stopped, "stoppedAt": stopped}
        document = builder.document | {"id": str(id), "mode": "webhook"} | times | fields
        self.executions = self.executions | {str(id): document}

    def count_lists(self, status):
        return sum(f"status={status}" in request.path for request in self.requests)

    def handle_request(self, request):
        url = urlsplit(request.path)
        if url.path in self.routes and not self.outage:
            return super().handle_request(request)
        self.requests.append(request)
        if self.outage:
            return self.outage
        if not url.path.startswith(self._api_path):
            return Response(200, b"<!DOCTYPE html>")  # the editor
        if request.headers.get("x-n8n-api-key") != API_KEY:
            return Response(401, {"message": "unauthorized"})
        query, documents = dict(parse_qsl(url.query)), list(self.executions.values())
        match url.path.removeprefix(self._api_path).split("/"):
            case ["workflows"]:
                workflows = {d["workflowId"]: d["workflowData"] for d in documents}
                return Response(200, {"data": list(workflows.values()), "nextCursor": None})
            case ["executions"]:
                return Response(200, _build_page(documents, query))
            case ["executions", id] if id in self.executions:
                return Response(200, self._build_execution(id, query))
        return Response(404, {"message": "Not Found"})

    def _build_execution(self, id, query):
        document = self.executions[id]
        if query.get("includeData") != "true":
            return _summarize_execution(document)
        if id in self.oversized_ids and query.get("ignoreDataSizeLimit") != "true":
            return _summarize_execution(document) | {"dataTooLargeToDisplay": True}
        return document

    def __exit__(self, *arguments):
        super().__exit__(*arguments)
        assert {request.method for request in self.requests} <= {"GET"}


def _summarize_execution(document):
    return {key: document.get(key) for key in _SUMMARY_KEYS}


def _build_page(documents, query):
    cursor = json.loads(base64.b64decode(query["cursor"])) if "cursor" in query else {}
    limit = min(int(cursor.get("limit") or query.get("limit", 100)), 250)
    matches = [
        _summarize_execution(document)
        for document in sorted(documents, key=lambda document: -int(document["id"]))
        if int(document["id"]) < int(cursor.get("lastId", 2**62))
        and all(query.get(key, document[key]) == document[key] for key in ("status", "workflowId"))
        and (document["status"] != "running" or "status" in query)
    ]
    next_cursor = None
    if matches[limit:]:
        position = {"lastId": matches[limit - 1]["id"], "limit": limit}
        next_cursor = base64.b64encode(json.dumps(position).encode()).decode()
    return {"data": matches[:limit], "nextCursor": next_cursor}
