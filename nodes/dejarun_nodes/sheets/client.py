"""Requests to the Sheets API v4, within its per-minute quotas."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from typing import NamedTuple, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from dejarun import encode_json, http
from dejarun.nodes import Json, NodeError, ProjectServices, RateLimiter
from dejarun_nodes.sheets.settings import SheetsSettings

T = TypeVar("T")

_BACKOFF_SECONDS = (1, 2, 4, 8, 16, 32)
"""The delays after a 429. Together they exceed the minute after which a quota is refilled."""
_MAX_RETRY_AFTER_SECONDS = 120
_SHEET_FIELDS = "sheets.properties(sheetId,title,hidden,gridProperties.columnCount)"


class _GridProperties(msgspec.Struct, rename="camel"):
    column_count: int = 0


class SheetProperties(msgspec.Struct, rename="camel"):
    title: str
    sheet_id: int = 0
    hidden: bool = False
    grid_properties: _GridProperties = msgspec.field(default_factory=_GridProperties)


class _Sheet(msgspec.Struct):
    properties: SheetProperties


class _Spreadsheet(msgspec.Struct):
    sheets: list[_Sheet]


class _ValueRange(msgspec.Struct):
    range: str
    values: list[list[str | bool | int | float]] = []


class SpreadsheetAddress(NamedTuple):
    id: str
    sheet_id: int | None
    """The `gid` of a pasted URL."""


class SheetsClient:
    def __init__(
        self, services: ProjectServices, credential: str, address: SpreadsheetAddress
    ) -> None:
        self._services = services
        self._credential = credential
        self._address = address
        self._settings = services.settings.parse_section("sheets", SheetsSettings)
        self._url = f"{self._settings.api_url.rstrip('/')}/v4/spreadsheets/{address.id}"

    async def find_sheet(self, title: str | None) -> SheetProperties:
        """Return the sheet `title`, else that of the URL's `gid`, else the first visible one."""
        body = await self._send_request(f"?{urlencode({'fields': _SHEET_FIELDS})}")
        sheets = [sheet.properties for sheet in _decode_response(body, _Spreadsheet).sheets]
        sheet_id = self._address.sheet_id
        if title is not None:
            matches = [sheet for sheet in sheets if sheet.title.lower() == title.lower()]
        elif sheet_id is not None:
            matches = [sheet for sheet in sheets if sheet.sheet_id == sheet_id]
        else:
            matches = [sheet for sheet in sheets if not sheet.hidden]
        if not matches:
            titles = ", ".join(f"`{sheet.title}`" for sheet in sheets)
            raise NodeError(
                f"The spreadsheet has no sheet `{title or f'gid={sheet_id}'}`. It has {titles}.",
                kind="sheets",
                summary="no such sheet",
                field=("sheet",),
                retryable=False,
            )
        return matches[0]

    async def fetch_values(
        self, title: str, *, row: int | None = None, is_formatted: bool = False
    ) -> list[list[Json]]:
        """Return the rows of the sheet `title`, or only `row`, without trailing empty cells."""
        a1_range = _quote_title(title) + (f"!{row}:{row}" if row else "")
        query = {
            "valueRenderOption": "FORMATTED_VALUE" if is_formatted else "UNFORMATTED_VALUE",
            "dateTimeRenderOption": "FORMATTED_STRING",
        }
        body = await self._send_request(f"/values/{quote(a1_range, safe='')}?{urlencode(query)}")
        rows: list[list[Json]] = _decode_response(body, _ValueRange).values
        return rows

    async def apply_updates(self, requests: list[Json]) -> None:
        """Send `requests` as one `batchUpdate`, which applies all of them or none."""
        await self._send_request(":batchUpdate", encode_json({"requests": requests}))

    async def enter_cells(self, title: str, cells: Mapping[tuple[int, int], Json]) -> None:
        """Set `cells`, by row number and column index, as if a user typed them."""
        data = [
            {"range": f"{_quote_title(title)}!{_format_column(index)}{row}", "values": [[value]]}
            for (row, index), value in cells.items()
        ]
        body = {"valueInputOption": "USER_ENTERED", "data": data}
        await self._send_request("/values:batchUpdate", encode_json(body))

    async def enter_rows(self, title: str, first_row: int, rows: list[list[Json]]) -> None:
        """Append `rows` as if a user typed them, at `first_row` or below any data there."""
        a1_range = quote(f"{_quote_title(title)}!{first_row}:{first_row}", safe="")
        suffix = f"/values/{a1_range}:append?valueInputOption=USER_ENTERED"
        await self._send_request(suffix, encode_json({"values": rows}))

    async def _send_request(self, suffix: str, body: bytes | None = None) -> bytes:
        services, is_write = self._services, body is not None
        request = http.Request(
            "POST" if is_write else "GET",
            self._url + suffix,
            headers={"Content-Type": "application/json"} if is_write else {},
            body=body,
            credential=self._credential,
            redirects=0,
        )
        limiter = await services.resources.get_or_open(
            ("sheets", self._credential, is_write), lambda: nullcontext(RateLimiter())
        )
        # The burst and one minute at the steady rate add up to the quota.
        quota = self._settings.requests_per_minute
        burst = max(1, quota // 3)
        for backoff in (*_BACKOFF_SECONDS, None):
            await limiter.wait_for_slot(60 / (quota - burst), burst)
            response = await http.send_request(services, request, writes=is_write)
            delay = backoff if response.retry_after is None else response.retry_after
            if response.status != 429 or not backoff or (delay or 0) > _MAX_RETRY_AFTER_SECONDS:
                break
            await asyncio.sleep(delay or 0)
        if response.status == 200:
            return response.body
        # Google does not promise that a write was not applied after a 5xx status.
        in_doubt = is_write and (response.status >= 500 or not response.is_refusal)
        error = http.create_status_error(services.secrets, request, response, in_doubt=in_doubt)
        error.field = ("spreadsheet",)
        if response.status in (403, 404):
            error.message += (
                " Check the id, and that the spreadsheet is shared with the account of the "
                f"credential `{self._credential}`."
            )
        raise error


def _quote_title(title: str) -> str:
    return "'{}'".format(title.replace("'", "''"))


def _format_column(index: int) -> str:
    """Return the letters of the column `index`, where 0 is `A`."""
    return (_format_column(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _decode_response(body: bytes, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=schema)
    except msgspec.DecodeError as error:
        message = f"The Sheets API gave an unexpected response: {error}."
        raise NodeError(message, kind="sheets", summary="an unexpected response") from None
