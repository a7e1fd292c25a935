"""n8n's side of the workloads that do not go through a webhook."""

import json
import subprocess
import time
from functools import partial

from benchmarks import deployments, workloads
from benchmarks.deployments import compute_median, time_call
from benchmarks.n8n.server import N8nDeployment, start_process, stop_process
from benchmarks.n8n.translation import translate_workflow
from benchmarks.workloads import check_rerun, require_condition

# A user pauses between edits, and n8n prepares its next sandbox meanwhile.
_EDIT_PAUSE_SECONDS = 0.3


def decode_flatted(text):
    """Decode JSON in which each nested string, array and object is an index into one array."""
    table = json.loads(text)

    def decode_value(value):
        if not isinstance(value, str):
            return value
        entry = table[int(value)]
        if isinstance(entry, dict):
            return {key: decode_value(member) for key, member in entry.items()}
        return list(map(decode_value, entry)) if isinstance(entry, list) else entry

    return decode_value("0")


def measure_rerun(count, directory):
    """Time "Execute step" after an edit: the save, which n8n requires, and the execution."""

    def translate_edit(offset):
        nodes = workloads.make_rerun_nodes(offset)
        source = nodes["generate"]["config"]["source"]
        body = json.dumps({"count": count, "salt": ""})
        nodes["generate"]["config"]["source"] = source.replace("$input.first().json.body", body)
        return translate_workflow(nodes)

    def execute_workflow(request):
        expected_count = n8n.count_completed_runs() + 1
        execution_id = n8n.call_rest_api("POST", f"{path}/run", request)["executionId"]
        n8n.wait_for_record(expected_count)
        return execution_id

    def fetch_run_data(execution_id):
        data = n8n.call_rest_api("GET", f"/executions/{execution_id}")["data"]
        return decode_flatted(data)["resultData"]["runData"]

    def save_and_execute(offset):
        n8n.call_rest_api("PATCH", path, {"nodes": translate_edit(offset)["nodes"]})
        return execute_workflow(step_request)

    with N8nDeployment(directory) as n8n:
        n8n.start_server()
        path = f"/workflows/{n8n.call_rest_api('POST', '/workflows', translate_edit(0))['id']}"
        recorded = fetch_run_data(execute_workflow({"triggerToStartFrom": {"name": "start"}}))
        del recorded["edit"]
        step_request = {
            "destinationNode": {"nodeName": "edit", "mode": "inclusive"},
            "dirtyNodeNames": ["edit"],
            "runData": recorded,
        }
        samples = []
        for offset in range(1, 8 if count == 1 else 5):
            elapsed, execution_id = time_call(partial(save_and_execute, offset))
            check_rerun(fetch_run_data(execution_id)["edit"][0]["data"]["main"][0], count, offset)
            samples.append(elapsed)
            time.sleep(_EDIT_PAUSE_SECONDS)
    return dict.fromkeys(("lsp_ms", "api_ms"), compute_median(samples[1:]))


def measure_cli(directory):
    """Time `n8n execute`. It has no re-run of one node, so its run stands for both."""
    with N8nDeployment(directory) as n8n:
        n8n.start_server()
        workflow = translate_workflow(workloads.make_counter_nodes("40", 2))
        workflow_id = n8n.call_rest_api("POST", "/workflows", workflow)["id"]

    def execute_workflow():
        process = start_process(directory, "execute", f"--id={workflow_id}", stdout=subprocess.PIPE)
        elapsed, (output, _) = time_call(process.communicate)
        stop_process(process)
        require_condition(b'"n": 42' in output, f"wrong output: {output[-300:]}")
        return elapsed

    return dict.fromkeys(
        ("run_ms", "rerun_ms"), compute_median(execute_workflow() for _ in range(3))
    )


MEASURES = {
    **deployments.create_measures(N8nDeployment),
    "rerun": partial(measure_rerun, 1),
    "rerun_10k": partial(measure_rerun, 10_000),
    "cli": measure_cli,
}
