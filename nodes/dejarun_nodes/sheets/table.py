"""The config keys of all Sheets nodes, and a sheet's cells as a table with named columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from dejarun.common.suggestions import format_suggestion
from dejarun.nodes import Config, FieldOption, Json, NodeError, StepContext, convert_to_text

if TYPE_CHECKING:
    from dejarun_nodes.sheets.client import SheetsClient

_SPREADSHEET = re.compile(
    r"(?:https://docs\.google\.com/spreadsheets/(?:u/\d+/)?d/)?([\w-]+)"
    r"(?:[/?#](?:.*?\bgid=(\d+))?.*)?",
    re.ASCII,
)


def _normalize_spreadsheet(text: str) -> str:
    match = _SPREADSHEET.fullmatch(text.strip())
    if not match or not (text.strip().startswith("https://") or match[0] == match[1]):
        raise ValueError("write a spreadsheet's id, or its docs.google.com URL")
    return f"{match[1]}#{match[2]}" if match[2] else match[1]


class SheetConfig(Config):
    credential: Annotated[str, FieldOption.CREDENTIAL]
    """The name of a `google` or `oauth2` credential in `dejarun.toml`."""
    spreadsheet: Annotated[str, AfterValidator(_normalize_spreadsheet)]
    """The spreadsheet's id or URL."""
    sheet: str | None = None
    """The name of the sheet. Default: the one in the URL, else the first visible one."""
    header_row: int = Field(default=1, ge=1)
    """The number of the row that has the names of the columns."""
    compat: Annotated[Literal["n8n"] | None, FieldOption.STATIC] = None
    """Match rows and build the items [as n8n does](coming-from-n8n.md#services)."""


def create_client(config: SheetConfig, step: StepContext) -> SheetsClient:
    from dejarun_nodes.sheets.client import SheetsClient, SpreadsheetAddress

    spreadsheet_id, _, sheet_id = config.spreadsheet.partition("#")
    address = SpreadsheetAddress(spreadsheet_id, int(sheet_id) if sheet_id else None)
    return SheetsClient(step.services, config.credential, address)


def create_table_error(message: str, summary: str, key: str) -> NodeError:
    return NodeError(message, kind="sheets", summary=summary, field=(key,), retryable=False)


def format_key(value: Json) -> str:
    """Return the text by which cells are compared, so that the number 7 matches the text `7`."""
    if type(value) is str:
        return value.strip()
    if type(value) is float and value.is_integer():
        value = int(value)
    return "" if value is None else convert_to_text(value).strip()


class Table:
    """A sheet's cells as a table whose columns are named by a header row.

    The first of the constructor's `rows` is the header, and `header_row` is its row number in the
    sheet.
    """

    def __init__(self, title: str, rows: list[list[Json]], header_row: int) -> None:
        names = [format_key(cell) for cell in rows[0]] if rows else []
        self.title = title
        self.header_row = header_row
        self.rows = rows[1:]
        self.width = max(map(len, rows), default=0)
        self.columns = {name: index for index, name in enumerate(names) if name}
        if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
            message = f"Two columns of the sheet `{title}` are named `{duplicates[0]}`. Rename one."
            raise create_table_error(message, "a duplicate column name", "sheet")
        if not self.columns and any(self.rows):
            message = f"Row {header_row} of the sheet `{title}` is empty. Set `header_row`."
            raise create_table_error(message, "no header", "header_row")

    def check_columns(self, names: Iterable[str], key: str, advice: str = "") -> None:
        """Raise NodeError at the config key `key` if one of `names` is not a column."""
        for name in names:
            if name not in self.columns:
                raise create_table_error(
                    f"Row {self.header_row} of the sheet `{self.title}` has no column "
                    f"`{name}`{format_suggestion(name, self.columns)}{advice}",
                    f"no column `{name}`",
                    key,
                )

    def build_record(self, row: list[Json]) -> dict[str, Json]:
        """Return the cells of `row` by column name. An empty cell is None."""
        return {
            name: row[index] if index < len(row) and row[index] != "" else None
            for name, index in self.columns.items()
        }

    def iter_records(self) -> Iterator[tuple[int, dict[str, Json]]]:
        """Yield the number and the cells of each non-empty row."""
        for number, row in enumerate(self.rows, self.header_row + 1):
            record = self.build_record(row)
            if any(cell is not None for cell in record.values()):
                yield number, record
