"""Our side of the comparison: each workload through the interface that users call.

    python -m benchmarks.interfaces [NAME...]

Prints one JSON object of medians. Settings are the defaults, and every output is checked.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import deployments, editor, workloads
from benchmarks.deployments import Deployment, compute_median, time_call
from benchmarks.workloads import check_rerun, require_condition, write_workflow
from dejarun import Project
from tests.support.server import Server
from tests.support.tools import DEJARUN


class DejarunDeployment(Deployment):
    database = Path(".dejarun/history.db")
    completed_count_query = "SELECT count(*) FROM runs WHERE status = 'completed'"

    def start_server(self):
        self._server = Server(self.directory)
        self.process, self.port = self._server.process, self._server.port
        require_condition(self._server.send_request("GET", "/healthz").status == 200, "not healthy")

    def stop_server(self):
        self._server.__exit__()

    def deploy_workflow(self, nodes, request_body):
        write_workflow(self.directory, "job", nodes, webhook=True)
        self.start_server()
        self._server.post_webhook("job", request_body)


def measure_rerun(count, directory):
    edits = range(1, 16 if count == 1 else 8)
    file = write_workflow(directory, "job", workloads.make_rerun_nodes(0))
    start = {"body": {"count": count, "salt": ""}}

    async def time_python_api():
        async with Project(directory) as project:
            run, samples = await project.run(file, start), []
            for offset in edits:
                draft = workloads.render_workflow("job", workloads.make_rerun_nodes(offset))
                started_at = time.perf_counter()
                result = await project.rerun(file, "edit", draft=draft)
                samples.append((time.perf_counter() - started_at) * 1000)
                check_rerun([{"json": i.json} for i in result.outputs["main"]], count, offset)
            return run.run, samples

    def time_http_api(server, run):
        for offset in edits:
            body = {"config": workloads.make_rerun_nodes(offset)["edit"]["config"]}
            path = f"/executions/{run}/nodes/edit/rerun"
            elapsed, reply = time_call(
                lambda path=path, body=body: server.call_api("POST", path, body).json
            )
            check_rerun(reply["results"][0]["outputs"]["main"], count, offset)
            yield elapsed

    run, python = asyncio.run(time_python_api())
    with Server(directory) as server:
        api = list(time_http_api(server, run))
    return {
        "python_ms": compute_median(python[1:]),
        "api_ms": compute_median(api[1:]),
        "lsp_ms": editor.time_rerun(directory / "editor", count, len(edits))["reply"],
    }


def measure_cli(directory):
    """A trigger and two nodes, each time in a new process."""
    file = write_workflow(directory, "job", workloads.make_counter_nodes("40", 2))

    def time_cold_command(*arguments):
        command = [DEJARUN, *arguments, "--json"]
        elapsed, result = time_call(
            lambda: subprocess.run(command, capture_output=True, check=True)
        )
        require_condition(b'"n":42' in result.stdout, f"wrong output: {result.stdout}")
        return elapsed

    return {
        "run_ms": compute_median(time_cold_command("run", file) for _ in range(9)),
        "rerun_ms": compute_median(time_cold_command("rerun", file, "step1") for _ in range(9)),
    }


MEASURES = {
    **deployments.create_measures(DejarunDeployment),
    "rerun": partial(measure_rerun, 1),
    "rerun_10k": partial(measure_rerun, 10_000),
    "cli": measure_cli,
}


def run_measure(measures, name):
    with tempfile.TemporaryDirectory() as directory:
        result = measures[name](Path(directory))
    print(name, json.dumps(result), file=sys.stderr)
    return result


if __name__ == "__main__":
    print(json.dumps({name: run_measure(MEASURES, name) for name in sys.argv[1:] or MEASURES}))
