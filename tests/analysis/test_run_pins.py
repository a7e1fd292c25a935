"""Whole runs as tests."""

import shutil

import pytest

from dejarun import Project
from dejarun.pins import list_pin_edits, make_run_pin, run_pin
from tests.support.fake_http_server import Response
from tests.support.runs import edit_file

SETTINGS = '[credentials.shop]\ntype = "bearer"\nenv = "SHOP_TOKEN"\nhosts = ["127.0.0.1"]\n'


@pytest.fixture
async def pinned_run(project_directory, write_workflow, http_server):
    """A workflow and the pin of its run. The history and the credential's value are deleted."""
    (project_directory / "dejarun.toml").write_text(SETTINGS)
    (project_directory / ".env").write_text("SHOP_TOKEN=token-12345678\n")
    http_server.routes["/orders"] = [{"id": 1}, {"id": 2}]
    http_server.routes["/logo"] = Response(200, bytes(range(256)), {"Content-Type": "image/png"})
    url = http_server.url
    file = write_workflow(f"""
        logo: {{type: http, config: {{url: '{url}/logo'}}}}
        upload: {{type: http, config: {{method: PUT, url: '{url}/upload', binary: data}}}}
        orders: {{type: http, config: {{url: '{url}/orders', credential: shop}}}}
        each:
          type: loop
          config: {{concurrency: 2}}
          nodes:
            stamp: {{type: set, config: {{fields: {{nonce: '={{{{ Math.random() }}}}'}}}}}}
            charge: {{type: http, config: {{method: POST, url: '{url}', credential: shop, json: =$json}}}}
        total: {{type: summarize, config: {{fields: {{n: {{sum: id}}}}}}}}
    """)
    async with Project(project_directory) as project:
        assert (await project.run(file)).error is None
        pin = await make_run_pin(project, file)
    pin.write_file()
    shutil.rmtree(project_directory / ".dejarun")
    (project_directory / ".env").unlink()
    http_server.requests.clear()
    return file, pin.file


async def test_it_passes_with_no_history_network_or_credential(pinned_run, project, http_server):
    file, pin_file = pinned_run
    edit_file(file, "charge:", "bill:")
    result = await run_pin(project, pin_file)
    assert (result.status, http_server.requests) == ("passed", []), result
    assert "token-12345678" not in pin_file.read_text()


@pytest.mark.parametrize(
    ("old", "new", "first_key"),
    [
        ("json: =$json}", "json: =$json.id}", "writes"),
        ("/orders", "/invoices", "writes"),
        ("{sum: id}", "{max: id}", "outputs"),
    ],
)
async def test_a_change_fails_until_it_is_accepted(pinned_run, project, old, new, first_key):
    file, pin_file = pinned_run
    edit_file(file, old, new)
    result = await run_pin(project, pin_file)
    assert (result.status, result.changes[0].path[0]) == ("failed", first_key)
    assert (await run_pin(project, pin_file, update=True)).status == "updated"
    assert (await run_pin(project, pin_file)).status == "passed"


async def test_a_failure_cannot_be_accepted(pinned_run, project):
    file, pin_file = pinned_run
    edit_file(file, "Math.random()", "$json.gone.a")
    result = await run_pin(project, pin_file, update=True)
    assert (result.status, result.error.step.rpartition("/")[2]) == ("failed", "stamp")


async def test_a_renamed_node_keeps_its_random_values(pinned_run, project):
    file, pin_file = pinned_run
    [(_, source, edits)] = list_pin_edits(project, file, "stamp", "mark")
    text = source.text
    for span, replacement in sorted(edits, reverse=True):
        text = text[: span.start] + replacement + text[span.end :]
    pin_file.write_text(text)
    edit_file(file, "stamp:", "mark:")
    assert (await run_pin(project, pin_file)).status == "passed"


async def test_a_pin_keeps_the_environment_of_its_run(
    project_directory, write_workflow, http_server
):
    (project_directory / "dejarun.toml").write_text(
        f"[variables]\nsite = '{http_server.url}/staging'\n"
        f"[environments.production.variables]\nsite = '{http_server.url}/production'\n"
    )
    file = write_workflow("""
        get: {type: http, config: {url: =$vars.site}}
        post: {type: http, config: {method: POST, url: =$vars.site, json: old}}
    """)
    async with Project(project_directory, environment="production") as production:
        assert (await production.run(file)).status == "completed"
    async with Project(project_directory) as project:
        pin = await make_run_pin(project, file)
        pin.write_file()
        assert (await run_pin(project, pin.file)).status == "passed"
        edit_file(file, "json: old", "json: new")
        assert (await run_pin(project, pin.file)).status == "failed"
        [note] = (await run_pin(project, pin.file, update=True)).notes
        assert "`post` has no recorded response" in note
