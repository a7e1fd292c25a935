from __future__ import annotations

from typing import Any, Literal

from dejarun.nodes import ActionNode, Effects, Item, Json, RawConfig, StepContext
from dejarun_nodes.sheets import n8n_compat
from dejarun_nodes.sheets.table import SheetConfig, Table, create_client, format_key


class SheetsReadConfig(SheetConfig):
    where: dict[str, Any] = {}
    """Give only the rows whose cells equal these values, by column name."""
    match: Literal["all", "any"] = "all"
    """Whether a row must equal all values of `where`, or any of them."""
    first: bool = False
    """Give only the first matching row."""
    formatted: bool = False
    """Give each cell as the text that the sheet displays, such as `$1,200.00`."""
    into: str | None = None
    """Keep the item, and put the list of rows in this field."""


class SheetsRead(ActionNode[SheetsReadConfig]):
    """Reads a [Google sheet](sheets.md), and gives one item for each row.

    The sheet is fetched once for the step, however many items look up rows in it.
    """

    config = SheetsReadConfig
    example = "credential: google\nspreadsheet: 1BxiMVs0XRA5nFMdKvBdBZjgm\nwhere:\n  status: new"

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    async def execute(self, config: SheetsReadConfig, item: Item, step: StepContext) -> Json:
        source = config.model_dump_json(exclude={"where", "into", "match", "first"})
        if source not in step.cache:
            fetch = _fetch_n8n_table if config.compat else _fetch_table
            step.cache[source] = await fetch(config, step)
        table = step.cache[source]
        if table.columns:
            table.check_columns(config.where, "where")
        format_cell = n8n_compat.format_cell if config.compat else format_key
        is_any = config.match == "any" and config.where
        matches: dict[int, Json] = {}
        for names in [(name,) for name in config.where] if is_any else [tuple(config.where)]:
            if (source, names) not in step.cache:
                index = step.cache[source, names] = {}
                for number, record in table.iter_records():
                    key = tuple(format_cell(record[name]) for name in names)
                    index.setdefault(key, {})[number] = record
            key = tuple(format_cell(config.where[name]) for name in names)
            matches |= step.cache[source, names].get(key, {})
        return list(matches.values())[: 1 if config.first else None]

    def parse_response(
        self, config: SheetsReadConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        if config.into:
            return [Item({**item.json, config.into: response}, item.binary)]
        return super().parse_response(config, item, response, step)


async def _fetch_table(config: SheetsReadConfig, step: StepContext) -> Table:
    client = create_client(config, step)
    title = (await client.find_sheet(config.sheet)).title
    rows = await client.fetch_values(title, is_formatted=config.formatted)
    rows = step.services.secrets.mask_json(rows[config.header_row - 1 :])
    table = Table(title, rows, config.header_row)
    named = set(table.columns.values())
    unnamed = [index for index in range(table.width) if index not in named]
    for index in unnamed:
        if any(index < len(row) and row[index] != "" for row in table.rows):
            step.warn(
                f"Column {index + 1} of the sheet `{title}` has no name in row "
                f"{config.header_row}, so its values were left out. Name it, or set `header_row`."
            )
            break
    return table


async def _fetch_n8n_table(config: SheetsReadConfig, step: StepContext) -> Table:
    client = create_client(config, step)
    title = (await client.find_sheet(config.sheet)).title
    rows = await client.fetch_values(title, is_formatted=config.formatted)
    return n8n_compat.N8nTable(title, step.services.secrets.mask_json(rows), config.header_row)
