"""Records tests/n8n/fixtures/NAME.execution.json from NAME.workflow.json on a real n8n.

    python -m benchmarks.n8n.record_fixtures [NAME...]

A workflow with a webhook receives its `meta.requestBody`, and any other is started manually.
NAME-child.workflow.json is the sub-workflow or error workflow of NAME, whose id is `CHILD_ID`.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.n8n.server import N8nDeployment
from benchmarks.workloads import require_condition
from tests.n8n.recordings import FIXTURES_DIRECTORY, PLACEHOLDER_URL, ShopServer
from tests.support.polling import wait_until
from tests.support.server import send_request

_PRIVATE_KEYS = {"stack", "shared", "activeVersion"}


class Recorder:
    def __init__(self, n8n, shop_url):
        self._n8n, self._shop_url = n8n, shop_url
        key = {"label": f"fixtures {shop_url[-5:]}", "expiresAt": None}
        key["scopes"] = ["execution:read", "execution:list"]
        self._api_key = n8n.call_rest_api("POST", "/api-keys", key)["rawApiKey"]
        data = {"apiKey": "dummy", "url": f"{shop_url}/v1"}
        credential = {"name": "Model", "type": "openAiApi", "data": data}
        self._credential_id = n8n.call_rest_api("POST", "/credentials", credential)["id"]

    def record_workflow(self, name):
        child_id = None
        if (FIXTURES_DIRECTORY / f"{name}-child.workflow.json").exists():
            child_id = self._create_workflow(f"{name}-child")["id"]
        workflow = self._create_workflow(name, child_id)
        self._start_workflow(workflow)
        self._save_execution(name, *self._wait_for_executions(workflow["id"]))
        for index, execution in enumerate(self._wait_for_executions(child_id) if child_id else ()):
            self._save_execution(f"{name}-child{index + 1}", execution)

    def _create_workflow(self, name, child_id=None):
        text = (FIXTURES_DIRECTORY / f"{name}.workflow.json").read_text()
        text = text.replace(PLACEHOLDER_URL, self._shop_url).replace("CHILD_ID", child_id or "")
        source = json.loads(text.replace("CREDENTIAL_ID", self._credential_id))
        workflow = self._n8n.call_rest_api("POST", "/workflows", source)
        if source["nodes"][0]["type"] != "n8n-nodes-base.manualTrigger":
            version = {"versionId": workflow["versionId"]}
            self._n8n.call_rest_api("POST", f"/workflows/{workflow['id']}/activate", version)
        return {**source, "id": workflow["id"]}

    def _start_workflow(self, workflow):
        trigger = workflow["nodes"][0]
        if trigger["type"] == "n8n-nodes-base.webhook":
            path = f"/webhook/{trigger['parameters']['path']}?source=shop"
            body = workflow["meta"]["requestBody"]
            wait_until(lambda: send_request(self._n8n.port, "POST", path, body).status != 404)
        else:
            request = {"triggerToStartFrom": {"name": trigger["name"]}}
            self._n8n.call_rest_api("POST", f"/workflows/{workflow['id']}/run", request)

    def _wait_for_executions(self, workflow_id):
        def fetch_finished_executions():
            page = self._call_public_api(f"/executions?workflowId={workflow_id}")["data"]
            return all(execution["stoppedAt"] for execution in page) and page

        return [
            self._call_public_api(f"/executions/{execution['id']}?includeData=true")
            for execution in reversed(wait_until(fetch_finished_executions, 120))
        ]

    def _call_public_api(self, path):
        headers = {"X-N8N-API-KEY": self._api_key}
        response = send_request(self._n8n.port, "GET", f"/api/v1{path}", None, headers)
        require_condition(response.status == 200, f"n8n: GET {path}: {response.body[:300]}")
        return response.json

    def _save_execution(self, name, execution):
        text = json.dumps(remove_private_keys(execution), ensure_ascii=False, separators=(",", ":"))
        text = text.replace(self._shop_url, PLACEHOLDER_URL)
        (FIXTURES_DIRECTORY / f"{name}.execution.json").write_text(f"{text}\n")
        error = execution["data"]["resultData"].get("error") or {}
        print(name, execution["status"], error.get("message", ""), flush=True)


def remove_private_keys(value):
    """Remove stack traces, which contain local paths, and the workflow's ownership records."""
    if isinstance(value, dict):
        return {k: remove_private_keys(v) for k, v in value.items() if k not in _PRIVATE_KEYS}
    return list(map(remove_private_keys, value)) if isinstance(value, list) else value


def list_workflow_names():
    names = (file.name.partition(".")[0] for file in FIXTURES_DIRECTORY.glob("*.workflow.json"))
    return sorted(name for name in names if not name.endswith("-child"))


def main():
    with tempfile.TemporaryDirectory() as directory, N8nDeployment(Path(directory)) as n8n:
        n8n.start_server()
        with ShopServer() as shop:
            recorder = Recorder(n8n, shop.url)
            for name in sys.argv[1:] or list_workflow_names():
                recorder.record_workflow(name)


if __name__ == "__main__":
    main()
