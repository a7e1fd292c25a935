"""`serve` follows dejarun.toml, and a webhook never stays open against its latest version."""

import pytest

from dejarun.serving import Catalog
from tests.support.polling import wait_until

TOKEN = "a-token-for-the-webhook"
CREDENTIAL = '[credentials.door]\ntype = "bearer"\nenv = "DOOR"\nhosts = []\n'
OPEN_WEBHOOK = """\
nodes:
  start:
    type: webhook
    config:
      path: main
  next: {type: set}
"""


def wait_for_status(server, expected, body=None, headers=None):
    wait_until(lambda: server.post_webhook("main", body or {}, headers).status == expected)


def test_a_credential_is_added_and_removed_while_serving(serve, hook, project_directory):
    hook()
    server, settings = serve(), project_directory / "dejarun.toml"
    authorization = {"Authorization": f"Bearer {TOKEN}"}

    hook(config="credential: door")
    wait_for_status(server, 503)

    (project_directory / ".env").write_text(f"DOOR={TOKEN}\n")
    settings.write_text(CREDENTIAL)
    wait_for_status(server, 401)
    assert server.post_webhook("main", {}, authorization).status == 202

    settings.write_text("")
    wait_for_status(server, 503, headers=authorization)


def test_settings_are_reloaded_unless_they_are_invalid(serve, hook, project_directory):
    hook()
    server, settings, body = serve(), project_directory / "dejarun.toml", {"text": "x" * 100}

    settings.write_text("[limits]\nrequest_bytes = 50\n[server]\nport = 1\n")
    wait_for_status(server, 413, body)
    assert "server.port has changed, and needs a restart" in server.log

    settings.write_text("[limits]\nrequest_bytes = 500\n[server]\nprot = 1\n")
    wait_until(lambda: server.send_request("GET", "/healthz").json["faulty"] == 1)
    assert server.post_webhook("main", body).status == 413


@pytest.mark.parametrize(
    ("old", "new", "is_suspended"),
    [
        ("path: main", "path: main\n      credential: door", True),
        ("path: main", "path: main\n      credentail: door", True),
        ("path: main", "path: main\n    credential: door", True),
        ("path: main", "path: main\n       credential: [door", True),
        ("  start:\n", "  renamed:\n    credential: door\n", True),
        ("{type: set}", "{type: http, config: {url: 'http://a.test', credential: door}}", False),
        ("{type: set}", "{type: set", False),
    ],
)
async def test_an_invalid_edit_suspends_a_webhook_if_it_may_add_a_credential(
    project, write_workflow, old, new, is_suspended
):
    write_workflow(OPEN_WEBHOOK)
    catalog = Catalog(project, lambda served: [])
    await catalog.load_workflows()
    write_workflow(OPEN_WEBHOOK.replace(old, new))
    await catalog.load_workflows()

    served = catalog.get_workflow("main")
    assert list(catalog.errors) == ["main.flow.yaml"]
    assert catalog.is_suspended(served, served.triggers[0]) == is_suspended


async def test_a_reloaded_credential_is_masked_before_its_first_use(project, project_directory):
    (project_directory / ".env").write_text(f"DOOR={TOKEN}\n")
    catalog = Catalog(project, lambda served: [])
    await catalog.load_workflows()
    (project_directory / "dejarun.toml").write_text(CREDENTIAL)
    await catalog.load_workflows()

    assert project.services.secrets.mask_text(TOKEN) == "[secret:door]"
