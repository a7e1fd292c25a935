"""The nodes that write rows. Each batch is one atomic request, and one entry in the ledger."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from dejarun import encode_json
from dejarun.formats.xlsx_writer import convert_spreadsheet_value
from dejarun.nodes import Batch, BatchNode, FieldOption, Item, Json, KeyPath, RawConfig, StepContext
from dejarun_nodes.sheets import n8n_compat, updates
from dejarun_nodes.sheets.table import (
    SheetConfig,
    Table,
    create_client,
    create_table_error,
    format_key,
)
from dejarun_nodes.sheets.updates import Record

_MAX_TEXT_LENGTH = 50_000
_EXAMPLE = "credential: google\nspreadsheet: 1BxiMVs0XRA5nFMdKvBdBZjgm\nsheet: Orders"


class SheetsAppendConfig(SheetConfig):
    values: dict[str, Any] | None = Field(default=None, min_length=1)
    """The cells to write, by column name. Default: the item's fields."""
    new_columns: Literal["error", "add", "ignore"] = "error"
    """What to do with a name that is not in the header. An empty sheet always gets a header."""
    parse_text: Annotated[bool, FieldOption.STATIC] = False
    """With `compat: n8n`: Sheets parses text as if it were typed, into numbers, dates and
    formulas, even where it comes from data."""
    batch: Annotated[int, FieldOption.STATIC] = Field(default=1000, ge=1, le=50_000)
    """The most items in one request."""


class SheetsUpsertConfig(SheetsAppendConfig):
    key: Annotated[str | Annotated[list[str], Field(min_length=1)], FieldOption.STATIC]
    """The column, or columns, whose values identify a row."""


class SheetsUpdateConfig(SheetsUpsertConfig):
    missing: Literal["error", "skip"] = "error"
    """What to do with an item whose key is in no row. `skip` gives a warning."""


C = TypeVar("C", bound=SheetsAppendConfig)


class _SheetsWrite(BatchNode[C]):
    def preserves_fields(self, config: RawConfig) -> bool:
        return not ("compat" in config and "values" in config)

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if config.get("parse_text") and "compat" not in config:
            yield ("parse_text",), "`parse_text` needs `compat: n8n`."

    def build_item(self, config: C, item: Item) -> Item:
        if not config.compat or config.values is None:
            return item
        return Item(
            n8n_compat.fill_nulls(config.values) if _get_key_columns(config) else config.values
        )

    def get_destination(self, request: Json) -> Json:
        return {key: request.get(key) for key in ("spreadsheet", "sheet")}

    def get_target(self, config: C, step: StepContext) -> Hashable:
        target = config.model_dump_json(exclude={"values"})
        position = step.cache[target] = step.cache.get(target, -1) + 1
        return target, position // config.batch

    def batch(self, parts: Sequence[tuple[C, Item]], step: StepContext) -> Batch:
        config = parts[0][0]
        records = [_build_record(*part) for part in parts]
        step.services.secrets.reject_markers(encode_json(records), "A cell")
        request = {
            "operation": self.name,
            **config.model_dump(exclude={"values", "batch"}, exclude_defaults=True),
            "rows": records,
        }
        write_records = _write_n8n_records if config.compat else _write_records
        return Batch(request, partial(write_records, config, records, step))


class SheetsAppend(_SheetsWrite[SheetsAppendConfig]):
    """Adds a row to a [Google sheet](sheets.md) for each item, and passes the items on."""

    config = SheetsAppendConfig
    example = _EXAMPLE


class SheetsUpdate(_SheetsWrite[SheetsUpdateConfig]):
    """Updates the row of a [Google sheet](sheets.md) that has each item's key.

    It passes the items on. Cells that an item does not name are not changed.
    """

    config = SheetsUpdateConfig
    example = f"{_EXAMPLE}\nkey: id\nvalues:\n  id: =$json.id\n  status: shipped"


class SheetsUpsert(_SheetsWrite[SheetsUpsertConfig]):
    """Updates the row of a [Google sheet](sheets.md) that has each item's key, or adds one.

    It passes the items on. Cells that an item does not name are not changed.
    """

    config = SheetsUpsertConfig
    example = f"{_EXAMPLE}\nkey: id"


def _get_key_columns(config: SheetsAppendConfig) -> list[str]:
    if not isinstance(config, SheetsUpsertConfig):
        return []
    names = [config.key] if isinstance(config.key, str) else config.key
    return names if config.compat else [name.strip() for name in names]


def _build_record(config: SheetsAppendConfig, item: Item) -> Record:
    source = item.json if config.values is None else config.values
    if config.compat and config.values is not None and _get_key_columns(config):
        source = n8n_compat.fill_nulls(source)
    record = {
        name if config.compat else name.strip(): convert_spreadsheet_value(value)
        for name, value in source.items()
    }
    if not config.compat and ("" in record or len(record) < len(source)):
        message = "A column name is empty, or differs from another only by surrounding spaces."
        raise create_table_error(message, "an invalid column name", "values")
    for name, cell in record.items():
        if isinstance(cell, str) and len(cell) > _MAX_TEXT_LENGTH:
            message = f"`{name}` has {len(cell):,} characters; a cell holds {_MAX_TEXT_LENGTH:,}."
            raise create_table_error(message, "the text is too long", "values")
    is_key_optional = config.compat and config.values is None
    for name in () if is_key_optional else _get_key_columns(config):
        if not format_key(record.get(name)):
            location = "an item" if config.values is None else "`values`"
            message = f"The key `{name}` is missing or empty in {location}."
            raise create_table_error(message, "an item has no key", "key")
    return record


async def _write_n8n_records(
    config: SheetsAppendConfig, records: list[Record], step: StepContext
) -> bool:
    """Write `records`, and return whether the items are passed on."""
    client, key = create_client(config, step), next(iter(_get_key_columns(config)), None)
    is_update = isinstance(config, SheetsUpdateConfig)
    sheet = await client.find_sheet(config.sheet)
    rows = await client.fetch_values(sheet.title, is_formatted=True)
    writer = n8n_compat.SheetWriter(sheet, rows, config.header_row)
    writer.extend_header(records, config.new_columns)
    unmatched = writer.update_rows(records, key) if key else records
    if is_update and unmatched:
        step.warn(f"{len(unmatched):,} items have a `{key}` that no row of `{sheet.title}` has.")
    await writer.send_changes(client, [] if is_update else unmatched, config.parse_text)
    return not is_update or config.values is None or bool(writer.cells)


async def _write_records(
    config: SheetsAppendConfig, records: list[Record], step: StepContext
) -> None:
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        return
    client, key = create_client(config, step), _get_key_columns(config)
    sheet = await client.find_sheet(config.sheet)
    rows = [] if key else await client.fetch_values(sheet.title, row=config.header_row)
    # A header is created or extended only after all rows were read, so that it names no old data.
    if not rows or (config.new_columns == "add" and set(names) - set(map(format_key, rows[0]))):
        rows = (await client.fetch_values(sheet.title))[config.header_row - 1 :]
    table = Table(sheet.title, rows, config.header_row)
    requests: list[Json] = []
    if table.columns:
        table.check_columns(key, "key")
    if new_names := [name for name in names if name not in table.columns]:
        if config.new_columns == "add" or not table.columns:
            requests += updates.add_columns(table, sheet, new_names)
        elif config.new_columns == "error" or new_names == names:
            advice = " Nothing of this batch was written. Set `values`, or `new_columns`."
            table.check_columns(new_names, "values", advice)
        else:
            records = [{n: v for n, v in r.items() if n in table.columns} for r in records]
    if key:
        changed, records = updates.match_rows(table, records, key)
        requests += updates.build_update_requests(table, sheet, changed)
    if records and isinstance(config, SheetsUpdateConfig):
        message = (
            f"No row of the sheet `{sheet.title}` has {updates.describe_key(records[0], key)} "
            f"({len(records):,} of this batch's keys are missing)"
        )
        if config.missing == "error":
            advice = "so the batch was not written. Use `sheets.upsert`, or set `missing: skip`."
            raise create_table_error(f"{message}, {advice}", "no row has the key", "key")
        step.warn(f"{message}.")
    elif records:
        requests.append(updates.build_append_request(table, sheet, records))
    if requests:
        await client.apply_updates(requests)
