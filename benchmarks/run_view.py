"""The run view on a run of 100,000 steps, and on a step of 100,000 items.

python -m benchmarks.run_view [--vscode]

Times the view's requests on the language server. With --vscode, also times real VS Code from the
key press to the first row.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.workloads import require_condition
from tests.editors import run_view_workflows as workflows
from tests.editors.editor import Editor

COUNT = 100_000
SAMPLE_COUNT = 5


def write_runs(directory):
    """Return the files of a loop that failed in its last iteration, and of one large step."""
    items = [{"id": n, "name": f"Customer {n}", "address": {"city": "Oslo"}} for n in range(COUNT)]
    node = workflows.make_set_node(city="$json.address.city")
    loop = {"type": "loop", "nodes": {"city": node}}
    loop_file = workflows.write_workflow(directory, "loop", {"each": loop})
    result = workflows.run_workflow(loop_file, [*items[:-1], {}])
    require_condition(result.error.step == f"each/{COUNT - 1}/city", result.error)
    items_file = workflows.write_workflow(directory, "items", {})
    workflows.run_workflow(items_file, items)
    return loop_file, items_file


def measure_server(loop_file, items_file):
    """Return milliseconds by operation, on a new server that has read neither run."""
    times = {}
    with Editor() as editor:

        def time_request(name, file, **params):
            started_at = time.perf_counter()
            editor.send_request(f"dejarun/runView/{name}", {"uri": file.as_uri(), **params})
            return (time.perf_counter() - started_at) * 1000

        # An editor has shown a file's lenses before the user can open the view.
        editor.open(loop_file).list_lenses()
        times["open: the graph and the first page"] = time_request(
            "graph", loop_file
        ) + time_request("rows", loop_file, step=f"each/{COUNT - 1}/city")
        times["select another iteration"] = time_request(
            "graph", loop_file, selectedSteps=["each/50000/city"]
        ) + time_request("rows", loop_file, step="each/50000/city")
        source = {"step": "start", "port": "main"}
        editor.open(items_file).list_lenses()
        times["first page of a step"] = time_request("rows", items_file, **source)
        for layout in ("table", "tree"):
            times[f"last page of the {layout}"] = time_request(
                "rows", items_file, **source, layout=layout, offset=COUNT - 100
            )
        times["search"] = time_request("rows", items_file, **source, query="customer 7654")
    return times


def measure_vscode(loop_file, home):
    """Return the milliseconds from accepting the palette command to the first row.

    Each sample is an upper bound, because it includes Playwright's polling interval.
    """
    from playwright.sync_api import expect

    from tests.support.vscode import open_vscode

    samples = []
    with open_vscode(loop_file.parent, home) as window:
        page = window.page
        page.evaluate("addEventListener('keydown', () => (window.keyAt = Date.now()), true)")
        window.open(loop_file.name)
        expect(window.find_lens("failed")).to_be_visible()
        for _ in range(SAMPLE_COUNT):
            page.keyboard.press("F1")
            page.locator(".quick-input-box input").fill(">dejarun: Show the Run View")
            expect(page.locator(".quick-input-list .focused")).to_contain_text("Show the Run View")
            page.keyboard.press("Enter")
            first_row_at = window.run_view.locator("#active-cell").evaluate("() => Date.now()")
            samples.append(first_row_at - page.evaluate("keyAt"))
            window.execute_command("View: Close Editor")
            expect(page.locator("iframe.webview")).to_have_count(0)
    return samples


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vscode", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as home:
        files = write_runs(Path(scratch))
        results = [measure_server(*files) for _ in range(SAMPLE_COUNT)]
        for name in results[0]:
            print(f"{name}: {median(result[name] for result in results):.1f} ms")
        if arguments.vscode:
            print(f"open in VS Code: {measure_vscode(files[0], Path(home))} ms")
