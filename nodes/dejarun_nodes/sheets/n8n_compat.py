"""The rules of `compat: n8n`: rows are read, matched and written as by n8n's Sheets node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dejarun.nodes import Json, convert_to_text
from dejarun_nodes.sheets import updates
from dejarun_nodes.sheets.table import Table, create_table_error
from dejarun_nodes.sheets.updates import Record

if TYPE_CHECKING:
    from dejarun_nodes.sheets.client import SheetProperties, SheetsClient

ROW_NUMBER = "row_number"


def format_cell(value: Json) -> str | None:
    """Return the text by which cells are compared. A null matches no cell."""
    return None if value is None else convert_to_text(value)


def fill_nulls(record: Record) -> Record:
    return {name: "" if value is None else value for name, value in record.items()}


class N8nTable(Table):
    """A table whose records have `row_number`, `""` for an empty cell, and `col_N` for no name.

    The header is the first non-empty one of `rows` at or below `header_row`.
    """

    def __init__(self, title: str, rows: list[list[Json]], header_row: int) -> None:
        filled = [
            (number, row)
            for number, row in enumerate(rows, 1)
            if number >= header_row and any(cell != "" for cell in row)
        ]
        self.title = title
        self.header_row, header = filled[0] if filled else (header_row, [])
        self._numbered_rows = filled[1:]
        used = {i for _, row in filled for i, cell in enumerate(row) if cell != ""}
        self.columns = {ROW_NUMBER: -1} if filled else {}
        for position, index in enumerate(sorted(used), 1):
            name = convert_to_text(header[index]) if index < len(header) else ""
            self.columns[name or f"col_{position}"] = index

    def iter_records(self) -> Iterator[tuple[int, Record]]:
        for number, row in self._numbered_rows:
            cells = {
                name: number if index < 0 else row[index] if index < len(row) else ""
                for name, index in self.columns.items()
            }
            yield number, cells


class SheetWriter:
    """Collects the changes to one sheet, whose displayed cells are `rows`, and sends them."""

    def __init__(self, sheet: SheetProperties, rows: list[list[Json]], header_row: int) -> None:
        self._sheet = sheet
        self._rows = rows
        self._header_row = header_row
        header = rows[header_row - 1] if len(rows) >= header_row else []
        self._names = list(map(convert_to_text, header))
        self._header_requests: list[Json] = []
        self.cells: dict[tuple[int, int], Json] = {}
        """The cells to change, by row number and column index."""

    def extend_header(self, records: Sequence[Record], new_columns: str) -> None:
        """Apply the config value `new_columns` to the names that the header lacks."""
        known = {*self._names, ROW_NUMBER}
        names = list({name: None for record in records for name in record if name not in known})
        if names and (new_columns == "add" or not self._rows):
            table = Table(self._sheet.title, [], self._header_row)
            table.width = len(self._names)
            self._header_requests += updates.add_columns(table, self._sheet, names)
            self._names += names
        elif names and (new_columns == "error" or not self._names):
            raise self._create_column_error(names[0], "values")

    def update_rows(self, records: Sequence[Record], key: str) -> list[Record]:
        """Change the first row that has each record's `key`, and return the unmatched records."""
        numbers: dict[str | None, int] = {}
        if key != ROW_NUMBER:
            if key not in self._names:
                raise self._create_column_error(key, "key")
            index = self._names.index(key)
            for number, row in enumerate(self._rows[self._header_row :], self._header_row + 1):
                if index < len(row):
                    numbers.setdefault(format_cell(row[index]), number)
        unmatched = []
        for record in records:
            text = format_cell(record.get(key))
            is_row_number = key == ROW_NUMBER and text and text.isdecimal()
            if not (number := int(text or 0) if is_row_number else numbers.get(text, 0)):
                unmatched.append(record)
                continue
            for name in self._names:
                if name != key and record.get(name) is not None:
                    self.cells[number, self._names.index(name)] = record[name]
        return unmatched

    async def send_changes(
        self, client: SheetsClient, new_records: Sequence[Record], parse_text: bool
    ) -> None:
        """Send the header, the changed cells, and a row for each of `new_records`.

        With `parse_text` that takes several requests. Only the last is not idempotent.
        """
        sheet, requests = self._sheet, list(self._header_requests)
        rows = [[fill_nulls(r).get(name, "") for name in self._names] for r in new_records]
        if not parse_text:
            requests += [
                updates.build_update_request(sheet, number, index, [value])
                for (number, index), value in self.cells.items()
            ]
            requests += [updates.build_append_rows_request(sheet, rows)] if rows else []
        if requests:
            await client.apply_updates(requests)
        if parse_text and self.cells:
            await client.enter_cells(sheet.title, self.cells)
        if parse_text and rows:
            await client.enter_rows(sheet.title, max(len(self._rows), self._header_row) + 1, rows)

    def _create_column_error(self, name: str, config_key: str) -> Exception:
        location = f"Row {self._header_row} of the sheet `{self._sheet.title}`"
        message = f"{location} has no column `{name}`, so this batch was not written."
        return create_table_error(message, f"no column `{name}`", config_key)
