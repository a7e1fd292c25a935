"""Variables and credentials for each environment, and the environment that a run records."""

import pytest

from dejarun import Conflict, Project, UsageError

SETTINGS = """
[variables]
path = "shared"
team = "shop"

[credentials.api]
type = "bearer"
hosts = ["127.0.0.1"]

[environments.staging]
variables.path = "staging"
credentials.api.env = "STAGING_API"

[environments.production]
variables.path = "production"
credentials.api.env = "PRODUCTION_API"
"""
STAGING_REQUEST = ("/staging", "Bearer staging-value")


@pytest.fixture(autouse=True)
def _write_settings(project_directory, monkeypatch):
    (project_directory / "dejarun.toml").write_text(SETTINGS)
    monkeypatch.setenv("STAGING_API", "staging-value")
    monkeypatch.setenv("PRODUCTION_API", "production-value")


@pytest.fixture
def file(write_workflow, http_server):
    return write_workflow(f"""
        gate: {{type: set, config: {{fields: {{path: "={{{{ $vars.path + $vars.suffix.trim() }}}}"}}}}}}
        send:
          type: http
          config: {{method: POST, credential: api, url: "{http_server.url}/{{{{ $vars.path }}}}"}}
    """)


def list_requests(http_server):
    return [(request.path, request.headers["authorization"]) for request in http_server.requests]


async def run_in_staging(file, **variables):
    async with Project(file, environment="staging") as project:
        return await project.run(file, variables=variables)


@pytest.mark.parametrize(
    ("environment", "variables", "expected"),
    [(None, {}, "own"), ("staging", {}, "staging"), ("staging", {"path": "typed"}, "typed")],
)
async def test_variable_precedence(write_workflow, environment, variables, expected):
    file = write_workflow("""
        variables: {path: own}
        nodes:
          start: {type: manual}
          read: {type: set, config: {fields: {text: "{{ $vars.team }} {{ $vars.path }}"}}}
    """)
    async with Project(file, environment=environment) as project:
        result = await project.run(file, variables=variables)
    assert result.output[0].json == {"text": f"shop {expected}"}


async def test_resume_uses_the_recorded_environment(file, http_server, monkeypatch):
    failed = await run_in_staging(file)
    async with Project(file, environment="production") as project:
        with pytest.raises(Conflict, match="used the environment `staging`"):
            await project.resume(failed.run, variables={"suffix": ""})
    monkeypatch.setenv("DEJARUN_ENV", "production")
    async with Project(file) as project:
        await (await project.resume(failed.run, variables={"suffix": ""})).result()
        assert (await project.find_run(failed.run)).environment == "staging"
    assert list_requests(http_server) == [STAGING_REQUEST]


async def test_writing_rerun_uses_the_recorded_environment(file, http_server, monkeypatch):
    await run_in_staging(file, suffix="")
    monkeypatch.setenv("DEJARUN_ENV", "production")
    async with Project(file) as project, Project(file, environment="production") as explicit:
        token = (await project.rerun(file, "send")).confirmation.token
        for confirm in (None, token):
            with pytest.raises(Conflict, match="cannot write with the environment `production`"):
                await explicit.rerun(file, "send", confirm=confirm)
        await project.rerun(file, "send", confirm=token)
    assert list_requests(http_server) == [STAGING_REQUEST] * 2


async def test_replay_uses_the_recorded_environment(file):
    await run_in_staging(file, suffix="")
    async with Project(file) as project, Project(file, environment="production") as explicit:
        assert (await project.replay(file)).verdict_counts["same"] == 1
        assert (await explicit.replay(file)).verdict_counts["same"] == 0


async def test_record_and_paused_run_keep_their_variables(write_workflow, project_directory):
    file = write_workflow("""
        ask: {type: approval}
        read: {type: set, config: {fields: {path: "{{ $vars.path }}"}}}
    """)
    paused = await run_in_staging(file)
    (project_directory / "dejarun.toml").write_text(SETTINGS.replace('"staging"', '"edited"'))
    async with Project(file) as project:
        result = await (await project.decide(paused.run, True)).result()
        record = await project.record(paused.run)
        assert await record.variables(record.step("read")) == {"path": "staging", "team": "shop"}
    assert result.output[0].json == {"path": "staging"}


async def test_credential_of_environments_needs_an_environment(file):
    async with Project(file) as project:
        assert [p for p in await project.check() if p.severity == "error"] == []
        with pytest.raises(UsageError, match="`api` is declared only for environments"):
            await project.run(file)


async def test_credentials_of_other_environments_are_masked(write_workflow):
    file = write_workflow("nodes: {start: {type: manual}}")
    async with Project(file, environment="staging") as project:
        result = await project.run(file, {"text": "production-value"})
    assert result.output[0].json == {"text": "[secret:api]"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[environments.prod]", r"no \[environments.prd\].*prod"),
        ("[environments.prd.variable]", "not `variable`"),
        ("environments = 1", "write each environment as a table"),
        ("variables = 1", r"\[variables\]"),
    ],
)
def test_invalid_settings_are_reported(project_directory, text, message):
    (project_directory / "dejarun.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        Project(project_directory, environment="prd")


def test_env_option_selects_the_environment(file, http_server, dejarun, monkeypatch):
    monkeypatch.setenv("DEJARUN_ENV", "production")
    assert "env staging" in dejarun("run", file, "--env", "staging", "--var", "suffix=x")
    assert list_requests(http_server) == [STAGING_REQUEST]
