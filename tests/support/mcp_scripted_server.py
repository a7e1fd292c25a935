"""A minimal MCP server with faulty tools. As a script, it serves stdio and logs to `server.log`."""

import json
import os
import sys
from pathlib import Path

READ_ONLY_TOOLS = ("environment", "lookup", "crash_reading")
WRITING_TOOLS = ("send", "crash", "hang", "reject", "internal_error")
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


def build_response(message):
    """Return the JSON-RPC response to `message`, or None if there is none."""
    if "id" not in message:
        return None
    body = _handle_request(message["method"], message.get("params") or {})
    return body and {"jsonrpc": "2.0", "id": message["id"], **body}


def _handle_request(method, parameters):
    if method == "initialize":
        info = {"name": "scripted", "version": "1"}
        capabilities = {"tools": {}}
        return {
            "result": {
                "protocolVersion": "2025-06-18",
                "capabilities": capabilities,
                "serverInfo": info,
            }
        }
    if method == "tools/list":
        if "cursor" in parameters:
            return {
                "result": {
                    "tools": [{"name": name, "inputSchema": SCHEMA} for name in WRITING_TOOLS]
                }
            }
        tools = [
            {"name": name, "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}
            for name in READ_ONLY_TOOLS
        ]
        return {"result": {"tools": tools, "nextCursor": "2"}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    tool = parameters["name"]
    if tool.startswith("crash"):
        print("fatal:", os.environ.get("DECLARED_VALUE"), file=sys.stderr, flush=True)
        os._exit(1)
    if tool == "hang":
        return None
    if tool in ("reject", "internal_error"):
        return {"error": {"code": -32602 if tool == "reject" else -32603, "message": "no"}}
    if tool == "environment":
        return {"result": {"content": [], "structuredContent": dict(os.environ)}}
    text = json.dumps(parameters.get("arguments"))
    return {"result": {"content": [{"type": "text", "text": text}]}}


def _append_log(line):
    with Path("server.log").open("a") as log:
        print(line, file=log)


if __name__ == "__main__":
    _append_log("start")
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("method") == "tools/call":
            _append_log(message["params"]["name"])
        if response := build_response(message):
            print(json.dumps(response), flush=True)
