"""Named API tokens: what each role may call, and which name the history records."""

import pytest

from dejarun import Project, UsageError
from dejarun.serving import ServerSettings, generate_token
from tests.support.polling import wait_until

ROLES = {"rita": ["read"], "dana": ["approve"], "omar": ["operate"], "eve": ["edit"]}


def test_each_role_permits_only_its_calls(serve, write_workflow, project_directory):
    write_workflow("ask: {type: approval}\nafter: {type: set, config: {fields: {a: 1}}}")
    generated = {name: generate_token(name, roles) for name, roles in ROLES.items()}
    declarations = {name: new.declaration for name, new in generated.items()}
    server = serve(
        "\n".join(declarations.values()),
        env={"DEJARUN_API_TOKEN": None, "DEJARUN_READ_TOKEN": None},
    )

    def post(name, path, **body):
        return server.call_api("POST", f"/executions{path}", body, generated[name].token)

    def list_permitted(path, **body):
        return [name for name in ROLES if post(name, path, **body).status != 403]

    run = post("omar", "", workflow="main", wait=True).json["run"]
    assert post("omar", f"/{run}/approve").status == 403
    assert post("dana", f"/{run}/approve", wait=True).json["status"] == "completed"
    legs = server.call_api("GET", f"/executions/{run}", token=generated["rita"].token).json["legs"]
    assert [leg["by"] for leg in legs] == ["omar", "dana"]
    assert legs[1]["decision"]["by"] == "dana"

    assert list_permitted(f"/{run}/reject") == ["dana", "eve"]
    for action in ("resume", "pause", "step", "continue", "cancel", "nodes/after/rerun"):
        assert list_permitted(f"/{run}/{action}") == ["omar", "eve"]
    assert list_permitted("", workflow="main") == ["omar", "eve"]
    assert list_permitted(f"/{run}/nodes/after/rerun-all", config={}) == ["eve"]
    for body in ({"config": {}}, {"input": {}}, {"confirm": "token"}):
        assert list_permitted(f"/{run}/nodes/after/rerun", **body) == ["eve"]

    (project_directory / "dejarun.toml").write_text(declarations["eve"])
    wait_until(lambda: post("dana", f"/{run}/approve").status == 401)
    assert server.call_api("GET", "/executions", token="").status == 401


def test_the_token_command_prints_a_valid_declaration(dejarun, project_directory):
    output = dejarun("token", "Dana Ölz", "--role", "operate", "--role", "approve")
    (project_directory / "dejarun.toml").write_text(output[output.index("[server") :])

    tokens = Project(project_directory).settings.parse_section("server", ServerSettings).tokens
    assert tokens["Dana Ölz"].roles == ("operate", "approve")


@pytest.mark.parametrize("name", ["api", "", "a\nb"])
def test_an_invalid_token_name_is_rejected(name):
    with pytest.raises(UsageError, match="cannot be named"):
        generate_token(name, ["read"])
