"""The `[n8n]` table of dejarun.toml, and a read-only client of n8n's public API."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Generic, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Meta, Struct

from dejarun import NodeError, Project, UsageError
from dejarun.http.downloads import Download, download_document, parse_server_url
from dejarun.secrets.hosts import Origin
from dejarun.secrets.store import N8N_KEY_VARIABLE

T = TypeVar("T")

FAILURE_STATUSES = ("error", "crashed")
MAX_PAGE_SIZE = 250
_API_PATH = "/api/v1"
_PAGE_PATH = re.compile(
    r"(?<=[^/])/(api/v1(/docs)?|settings/api|workflow/\w{16}(/executions(/\d+)?)?"
    r"|(home|projects/\w{16})/(workflows|executions|credentials))$"
)
"""The path of the API, or of an editor page whose URL was copied from the browser."""
_RATE_LIMIT_TRIES = 4
_MAX_RETRY_DELAY_SECONDS = 60
_STATUS_EXPLANATIONS = {
    401: "The API key is invalid or has expired. Create one under Settings, n8n API.",
    403: "The API key needs the scopes execution:list and execution:read, and workflow:list to "
    "find a workflow by its name.",
    404: "Is `url` under [n8n] the address of n8n's editor, and is its public API enabled?",
    429: "It limits the rate of requests. Try again later.",
}


class N8nSettings(Struct, frozen=True):
    url: str = ""
    credential: str | None = None
    allow_http: bool = False
    poll_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 15


class ApiError(UsageError):
    """n8n responded with a status other than 200."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.http_status = status


class ExecutionSummary(Struct, rename="camel"):
    id: str | int
    workflow_id: str | int | None = None
    mode: str | None = None
    status: str | None = None
    started_at: datetime | None = None
    stopped_at: datetime | None = None
    wait_till: str | None = None

    @property
    def start_seconds(self) -> float:
        return self.started_at.timestamp() if self.started_at else 0

    @property
    def is_called(self) -> bool:
        """Whether a node of another execution started this one."""
        return self.mode == "integrated"

    @property
    def stop_seconds(self) -> float:
        """The Unix time of the stop or, for a crash without one, of the start."""
        time = self.stopped_at or self.started_at
        return time.timestamp() if time else 0

    @property
    def is_attended(self) -> bool:
        """Whether a user started the execution in n8n's editor."""
        return self.mode in ("manual", "evaluation")


class WorkflowSummary(Struct):
    id: str | int
    name: str = ""


class _Page(Struct, Generic[T], rename="camel"):
    data: list[T]
    next_cursor: str | None = None


class N8nClient:
    def __init__(
        self, project: Project, url: str | None = None, *, allow_http: bool = False
    ) -> None:
        """Create a client of `url`, by default that of `[n8n]`. Raises UsageError without a key."""
        self._project = project
        self.settings = project.settings.parse_section("n8n", N8nSettings)
        if not (url := url or self.settings.url):
            raise UsageError(
                "Name the n8n server with `url` under [n8n] in dejarun.toml, or with --server."
            )
        self.url = parse_server_url(
            _PAGE_PATH.sub("", url.strip().rstrip("/")),
            allow_http=allow_http or self.settings.allow_http,
            http_option="`allow_http = true` under [n8n]",
        )
        self._read_key()

    async def fetch_execution(self, execution_id: str) -> bytes:
        """Return the execution with its data. It is redacted if n8n's policy requires that."""
        path = f"/executions/{quote(execution_id, '')}"
        try:
            try:
                return await self._fetch(path, includeData="true", ignoreDataSizeLimit="true")
            except ApiError as error:
                if error.http_status != 400:
                    raise
            # An older n8n rejects the parameter, and has no size limit.
            return await self._fetch(path, includeData="true")
        except ApiError as error:
            if error.http_status != 404:
                raise
            message = (
                f"{self.url} has no execution {execution_id}: it was deleted or not saved, or the "
                "API key's user cannot read its workflow."
            )
            raise ApiError(message, 404) from None

    async def fetch_summary(self, execution_id: str) -> ExecutionSummary:
        body = await self._fetch(f"/executions/{quote(execution_id, '')}")
        return self._decode_response(body, ExecutionSummary)

    async def iterate_executions(
        self, status: str | None, workflow_id: str | None = None, page_size: int = MAX_PAGE_SIZE
    ) -> AsyncIterator[list[ExecutionSummary]]:
        """Yield pages of executions, without their data, in descending order of id."""
        filters = {"status": status, "workflowId": workflow_id}
        try:
            async for page in self._iterate_pages(
                "/executions", ExecutionSummary, page_size, filters
            ):
                yield page
        except ApiError as error:
            if (error.http_status, status) != (400, "crashed"):  # an older n8n lacks this filter
                raise

    async def check_access(self) -> None:
        """Raise UsageError unless the server is up and the key may list executions."""
        await anext(self.iterate_executions("error", None, 1))

    async def list_workflows(self) -> list[WorkflowSummary]:
        pages = self._iterate_pages("/workflows", WorkflowSummary, MAX_PAGE_SIZE, {})
        return [workflow async for page in pages for workflow in page]

    async def _iterate_pages(
        self, path: str, entry_type: type[T], page_size: int, filters: dict[str, str | None]
    ) -> AsyncIterator[list[T]]:
        cursor, used_cursors = None, set()
        while True:
            limit = str(min(page_size, MAX_PAGE_SIZE))
            body = await self._fetch(path, limit=limit, cursor=cursor, **filters)
            page = self._decode_response(body, _Page[entry_type])  # type: ignore[valid-type]
            yield page.data
            if not (cursor := page.next_cursor):
                return
            if cursor in used_cursors:
                raise UsageError(f"{self.url} repeats a page. Does a proxy drop the query string?")
            used_cursors.add(cursor)

    def _decode_response(self, body: bytes, response_type: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=response_type)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise self._create_format_error() from None

    def _create_format_error(self) -> UsageError:
        return UsageError(
            f"{self.url} did not answer as n8n's API does. {_STATUS_EXPLANATIONS[404]} "
            f"A proxy with a login page must pass {_API_PATH}/ through."
        )

    async def _fetch(self, path: str, **parameters: str | None) -> bytes:
        query = urlencode({name: value for name, value in parameters.items() if value})
        headers = {"X-N8N-API-KEY": self._read_key(), "Accept": "application/json"}
        for attempt in range(1, _RATE_LIMIT_TRIES + 1):
            response = await download_document(
                self._project, self.url, f"{_API_PATH}{path}?{query}", headers
            )
            if response.status == 200:
                if re.match(rb"\s*<", response.body):
                    raise self._create_format_error()
                return response.body
            if response.status != 429 or attempt == _RATE_LIMIT_TRIES:
                break
            retry_after = response.headers.get("Retry-After", "")
            delay = float(retry_after) if retry_after.isdecimal() else 2**attempt
            await asyncio.sleep(min(delay, _MAX_RETRY_DELAY_SECONDS))
        raise self._create_error(response)

    def _create_error(self, response: Download) -> ApiError:
        explanation = _STATUS_EXPLANATIONS.get(response.status, "")
        if 300 <= response.status < 400:
            explanation = "Redirects are not followed: set `url` under [n8n] to the final address."
        message = f"{self.url} answered {response.status}. {explanation}".rstrip()
        return ApiError(message, response.status)

    def _read_key(self) -> str:
        """Read the API key. It is read for each request, so that it can be rotated."""
        secrets = self._project.secrets
        if name := self.settings.credential:
            try:
                credential = secrets.get_credential(name)
                key = secrets.read_credential_value(credential).strip()
            except NodeError as error:
                raise UsageError(error.message) from None
            origin = Origin(self.url.scheme, self.url.raw_host or "", self.url.port or 0)
            if not credential.is_origin_allowed(origin, origin):
                raise UsageError(f"The `hosts` of the credential `{name}` do not allow {origin}.")
        else:
            key = (secrets.get_variable(N8N_KEY_VARIABLE) or "").strip()
            secrets.register_secret(N8N_KEY_VARIABLE, key)
        if not (key and key.isascii() and key.isprintable()):
            raise UsageError(
                f"Set {N8N_KEY_VARIABLE}, in the environment or in .env, to a key that you create "
                "in n8n under Settings, n8n API."
            )
        return key
