import textwrap

import pytest


@pytest.fixture
def module(project_directory, write_workflow, http_server):
    """Writes `nodes/own.js`, and a workflow whose node `own` is of that type.

    `SITE` in the module is the loopback server's address, and `keys` are more keys of the node.
    """

    def write_module(source, keys="", before=""):
        (project_directory / "nodes").mkdir(exist_ok=True)
        text = textwrap.dedent(source).lstrip("\n").replace("SITE", http_server.url)
        (project_directory / "nodes" / "own.js").write_text(text, encoding="utf-8")
        return write_workflow(f"{before}own: {{type: ./nodes/own.js, {keys}}}\n")

    return write_module
