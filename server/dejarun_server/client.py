"""Fetching a run from a server, for `dejarun pull`."""

from __future__ import annotations

from urllib.parse import quote

import msgspec

from dejarun import NotFound, Project, UsageError
from dejarun.exports import ImportResult, import_run
from dejarun.http import download_document, parse_server_url
from dejarun.serving import ServerSettings


async def pull_run(
    project: Project, run: str, server: str | None, *, allow_http: bool
) -> ImportResult:
    """Download and import `run` from `server`, which defaults to `url` under `[server]`."""
    if not (url := server or project.settings.parse_section("server", ServerSettings).url):
        raise UsageError(
            "Name the server with `url` under [server] in dejarun.toml, or with --server. For an "
            "n8n server, use [n8n], or add --n8n.",
            hint="dejarun pull RUN --server https://flows.example.com",
        )
    base_url = parse_server_url(url, allow_http=allow_http, http_option="--allow-http")
    secrets = project.secrets
    token = (
        secrets.get_variable("DEJARUN_READ_TOKEN")
        or secrets.get_variable("DEJARUN_API_TOKEN")
        or ""
    ).strip()
    if not (token and token.isprintable()):
        raise UsageError(
            "Set DEJARUN_READ_TOKEN or DEJARUN_API_TOKEN to the server's, in the environment or "
            "in .env."
        )
    path = f"/api/v1/executions/{quote(run, '')}/export"
    headers = {"Authorization": f"Bearer {token}"}
    response = await download_document(project, base_url, path, headers)
    if response.status != 200:
        error_type = NotFound if response.status == 404 else UsageError
        raise error_type(f"{base_url} answered {response.status}. {_read_message(response.body)}")
    return await import_run(project, response.body, f"The answer of {base_url}")


def _read_message(body: bytes) -> str:
    try:
        return str(msgspec.json.decode(body)["error"]["message"])
    except (msgspec.DecodeError, UnicodeError, RecursionError, LookupError, TypeError):
        return "Is that a dejarun server? Redirects are not followed."
