"""Handlers of the `dejarun/runView/*` requests."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from dejarun import DejarunError, NotFound, RecordedRun, Step, UsageError
from dejarun.inspection import (
    ItemTable,
    build_run_graph,
    format_expression,
    format_variable_expression,
    load_item_table,
    load_section_table,
    load_value_preview,
    trace_item,
)
from dejarun_lsp import notifications
from dejarun_lsp.client.protocol import Json, RawJson
from dejarun_lsp.commands.context import CommandArguments, CommandContext
from dejarun_lsp.run_view import graph, rows
from dejarun_lsp.session import Session

_MAX_PAGE_SIZE = 500


class ViewArguments(CommandArguments, rename="camel"):
    selected_steps: list[str] = []
    """The addresses that the user selected in the view, the most recent last."""
    port: str | None = None
    """An output port of `step`, or None for its input."""
    is_rerun: bool = False
    """Whether `port` is of the latest re-run instead of the record."""
    section: Literal["config", "variables"] | None = None
    """Selects the resolved config or the variables of `step` instead of `port`."""
    query: str = ""
    layout: Literal["table", "tree"] = "table"
    expanded_paths: list[rows.TablePath] = []
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=_MAX_PAGE_SIZE)] = 100
    path: rows.TablePath = ()
    """An item's index, followed by the keys inside the item."""


class RunViewHandlers:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._cached_table: tuple[object, ItemTable] | None = None

    async def get_graph(self, context: CommandContext, arguments: ViewArguments) -> Json | None:
        if context.snapshot.run_selection is None:
            if context.document.history_error:
                raise UsageError(context.document.history_error)
            return None
        record = await context.project.record(context.run_selection.record.id)
        # The view's selections apply only to the run in which they were made.
        is_same_run = arguments.run in (None, record.id)
        selected = [*context.document.selected_steps, *arguments.selected_steps * is_same_run]
        return graph.serialize_graph(record, await build_run_graph(record, selected), selected)

    async def find_step(self, context: CommandContext, _: ViewArguments) -> str | None:
        """Return the address of the step at `position`, or None outside a node."""
        try:
            return context.step
        except UsageError:
            return None

    async def select_step(self, context: CommandContext, arguments: ViewArguments) -> Json | None:
        """Select `step` for lenses and hints too, and return its location in the draft."""
        record = await _load_record(context)
        document, line = await notifications.select_step(
            self._session, record, arguments.step, notify_view=False
        )
        return {"uri": document.uri, "line": line}

    async def list_rows(self, context: CommandContext, arguments: ViewArguments) -> Json:
        table = await self._load_table(context, arguments)
        if arguments.layout == "table":
            return rows.serialize_table_page(table, arguments.offset, arguments.limit)
        expanded_paths = set(arguments.expanded_paths)
        return rows.serialize_tree_page(table, expanded_paths, arguments.offset, arguments.limit)

    async def find_row(self, context: CommandContext, arguments: ViewArguments) -> int | None:
        """Return the table row index of the item `arguments.path[0]`, or None if it has no row."""
        indexes = (await self._load_table(context, arguments)).indexes
        index = arguments.path[0] if arguments.path else None
        return indexes.index(index) if index in indexes else None

    async def get_value(self, context: CommandContext, arguments: ViewArguments) -> Json:
        table = await self._load_table(context, arguments)
        record = None if arguments.is_rerun else await _load_record(context)
        preview = await load_value_preview(record, table, arguments.path)
        return {
            "text": preview.text,
            "omittedLength": preview.omitted_length,
            "image": preview.image,
        }

    async def get_expression(self, context: CommandContext, arguments: ViewArguments) -> str:
        table = await self._load_table(context, arguments)
        table.get_value(arguments.path)
        if arguments.section == "config":
            raise UsageError("An expression cannot read a node's config.")
        if arguments.section == "variables":
            return format_variable_expression(arguments.path)
        node = context.draft_step.rpartition("/")[2] if arguments.port else None
        return format_expression(table, arguments.path, node)

    async def trace_value(self, context: CommandContext, arguments: ViewArguments) -> Json:
        if arguments.is_rerun or arguments.section:
            raise UsageError("Only a recorded input or output item can be traced.")
        record, step = await _load_step(context)
        return rows.serialize_trace(await trace_item(record, step, arguments.port, arguments.path))

    async def _load_table(self, context: CommandContext, arguments: ViewArguments) -> ItemTable:
        """Return the requested table. The latest is kept, so that a search runs once."""
        if arguments.is_rerun:
            result = self._session.displayed_rerun
            if result is None or result.step != arguments.step:
                raise NotFound(f"The re-run of `{arguments.step}` is gone. Re-run the node again.")
            items = result.outputs.get(arguments.port or "", [])
            # The cached table references `items`, so their id is not reused.
            key: object = id(items), arguments.query
            if not self._cached_table or self._cached_table[0] != key:
                self._cached_table = key, ItemTable(items, None, arguments.query)
        else:
            record, step = await _load_step(context)
            key = (
                record.id,
                step.id,
                step.status,
                arguments.section or [arguments.port],
                arguments.query,
            )
            if not self._cached_table or self._cached_table[0] != key:
                table = await (
                    load_section_table(
                        context.project, record, step, arguments.section, arguments.query
                    )
                    if arguments.section
                    else load_item_table(record, step, arguments.port, arguments.query)
                )
                self._cached_table = key, table
        return self._cached_table[1]


async def _load_record(context: CommandContext) -> RecordedRun:
    return await context.project.record(context.run or context.run_selection.record.id)


async def _load_step(context: CommandContext) -> tuple[RecordedRun, Step]:
    record = await _load_record(context)
    if (step := record.find_step_at(context.step)) is None:
        raise NotFound(f"Run {record.info.short_id} has no step `{context.step}`.")
    return record, step


def add_run_view_requests(server: LanguageServer, session: Session) -> None:
    def add_request(
        name: str, handler: Callable[[CommandContext, ViewArguments], Awaitable[Any]]
    ) -> None:
        @server.feature(f"dejarun/runView/{name}")
        async def handle_request(params: Json) -> RawJson:
            try:
                arguments = msgspec.convert(params, ViewArguments)
                document = session.get_document(arguments.uri)
                context = CommandContext(
                    session, document, await document.get_snapshot(), arguments
                )
                with session.prioritize_command():
                    return RawJson(await handler(context, arguments))
            except msgspec.ValidationError as error:
                raise JsonRpcInvalidParams(str(error)) from None
            except DejarunError as error:
                code = types.LSPErrorCodes.RequestFailed.value
                raise JsonRpcException(error.message, code) from None

    handlers = RunViewHandlers(session)
    add_request("graph", handlers.get_graph)
    add_request("findStep", handlers.find_step)
    add_request("selectStep", handlers.select_step)
    add_request("rows", handlers.list_rows)
    add_request("findRow", handlers.find_row)
    add_request("value", handlers.get_value)
    add_request("expression", handlers.get_expression)
    add_request("trace", handlers.trace_value)
