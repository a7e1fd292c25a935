"""The language server's entry point and the registration of its handlers."""

import asyncio
import gc
import inspect
import logging
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

import msgspec
from lsprotocol import converters, types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.io_ import StdoutWriter, run_async
from pygls.lsp.server import LanguageServer

from dejarun import DejarunError, reports
from dejarun.editing import SUFFIXES
from dejarun_lsp.client.protocol import Json, Protocol, RawJson
from dejarun_lsp.commands import (
    analysis,
    environment,
    inspection,
    menu,
    n8n_edits,
    pins,
    replay,
    rerun,
    run,
    run_input,
)
from dejarun_lsp.commands.context import CommandArguments, CommandContext
from dejarun_lsp.features import completion, fixes, hints, hover, lenses, navigation, tokens, tree
from dejarun_lsp.positions import Point
from dejarun_lsp.run_view.requests import add_run_view_requests
from dejarun_lsp.session import Session, uri_to_path
from dejarun_lsp.snapshot import Snapshot

COMMANDS: dict[str, menu.CommandHandler] = {
    "showMenu": lambda context: menu.show_menu(context, COMMANDS),
    "run": run.run_workflow,
    "runUpTo": run.run_up_to_node,
    "runWithInput": run.run_with_input,
    "resume": run.resume_run,
    "cancel": run.cancel_task,
    "debugRun": run.debug_run,
    "rerun": rerun.rerun_node,
    "replay": replay.replay_draft,
    "showN8nEdits": n8n_edits.show_n8n_edits,
    "rerunAll": analysis.rerun_all,
    "rerunRuns": analysis.rerun_runs,
    "trace": analysis.trace_value,
    "pin": pins.pin_step,
    "pinRun": pins.pin_run,
    "runPins": pins.run_pins,
    "chooseEnvironment": environment.select_environment,
    "chooseRun": inspection.select_run,
    "chooseIteration": inspection.select_iteration,
    "chooseItem": inspection.select_item,
    "chooseInput": run_input.select_debug_input,
    "followDebugger": inspection.follow_debugger,
    "openRun": inspection.open_run,
    "cancelRun": run.cancel_run,
    "showStep": inspection.show_step,
    "goToStep": inspection.reveal_step,
}
_REQUEST_FAILED = types.LSPErrorCodes.RequestFailed.value


def _convert_position_to_point(snapshot: Snapshot, position: types.Position) -> Point:
    return snapshot.text.to_point(position.line, position.character)


def _adapt_position_feature(
    feature: Callable[[Snapshot, Point], Any],
) -> Callable[[Snapshot, Any], Any]:
    return lambda snapshot, params: feature(
        snapshot, _convert_position_to_point(snapshot, params.position)
    )


def _adapt_range_feature(
    feature: Callable[[Snapshot, Point, Point], Any],
) -> Callable[[Snapshot, Any], Any]:
    return lambda s, params: feature(
        s,
        _convert_position_to_point(s, params.range.start),
        _convert_position_to_point(s, params.range.end),
    )


def _register_features(server: LanguageServer, session: Session) -> None:
    def add_feature(
        method: str, feature: Callable[[Snapshot, Any], Any], options: object = None
    ) -> None:
        async def handle_request(params: Any) -> RawJson | None:
            session.record_request_time()
            if (document := session.documents.get(params.text_document.uri)) is None:
                return None
            try:
                snapshot = await document.get_snapshot()
            except DejarunError:
                return None  # the error is published as a diagnostic
            try:
                result = feature(snapshot, params)
                return RawJson(await result if inspect.isawaitable(result) else result)
            except DejarunError as error:
                raise JsonRpcException(error.message, _REQUEST_FAILED) from None

        server.feature(method, options)(handle_request)

    async def list_code_actions(snapshot: Snapshot, params: types.CodeActionParams) -> list[Json]:
        start, end = (
            _convert_position_to_point(snapshot, p) for p in (params.range.start, params.range.end)
        )
        actions = await fixes.list_code_actions(session, snapshot, start, end)
        # An automatic request only decides on the light bulb, which would be on every line.
        if params.context.trigger_kind != types.CodeActionTriggerKind.Automatic:
            actions += fixes.list_command_actions(session, snapshot, start)
        return actions

    def find_references(snapshot: Snapshot, params: types.ReferenceParams) -> list[Json]:
        point, include_declaration = (
            _convert_position_to_point(snapshot, params.position),
            params.context.include_declaration,
        )
        return navigation.find_references(snapshot, point, with_definition=include_declaration)

    def rename_symbol(snapshot: Snapshot, params: types.RenameParams) -> Json:
        return navigation.rename_symbol(
            snapshot, _convert_position_to_point(snapshot, params.position), params.new_name
        )

    triggers = types.CompletionOptions(trigger_characters=completion.TRIGGER_CHARACTERS)
    quick_fixes = types.CodeActionOptions(
        code_action_kinds=[types.CodeActionKind.QuickFix, types.CodeActionKind.Empty]
    )
    legend = types.SemanticTokensLegend(token_types=tokens.TYPES, token_modifiers=tokens.MODIFIERS)
    add_feature(types.TEXT_DOCUMENT_CODE_LENS, lambda s, _: lenses.list_code_lenses(session, s))
    add_feature(
        types.TEXT_DOCUMENT_COMPLETION,
        _adapt_position_feature(partial(completion.list_completions, session.client)),
        triggers,
    )
    add_feature(types.TEXT_DOCUMENT_HOVER, _adapt_position_feature(hover.build_hover))
    add_feature(types.TEXT_DOCUMENT_INLAY_HINT, _adapt_range_feature(hints.list_inlay_hints))
    add_feature(types.TEXT_DOCUMENT_CODE_ACTION, list_code_actions, quick_fixes)
    add_feature(types.TEXT_DOCUMENT_DEFINITION, _adapt_position_feature(navigation.find_definition))
    add_feature(types.TEXT_DOCUMENT_REFERENCES, find_references)
    add_feature(
        types.TEXT_DOCUMENT_PREPARE_RENAME, _adapt_position_feature(navigation.prepare_rename)
    )
    add_feature(types.TEXT_DOCUMENT_RENAME, rename_symbol)
    add_feature(
        types.TEXT_DOCUMENT_DOCUMENT_SYMBOL,
        lambda snapshot, _: navigation.list_document_symbols(snapshot),
    )
    add_feature(
        types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL,
        lambda s, _: tokens.encode_semantic_tokens(s),
        legend,
    )

    @server.feature("dejarun/workflowNames")
    async def list_workflow_names(_: Json) -> RawJson:
        return RawJson(await tree.list_workflow_names(session.projects))

    @server.feature("dejarun/tree")
    async def list_tree_children(params: Json) -> RawJson:
        for directory in server.workspace.folders:
            with suppress(DejarunError):  # reported as a diagnostic when a file is opened
                session.projects.get_project(uri_to_path(directory))
        try:
            arguments = msgspec.convert(params, tree.TreeArguments)
            return RawJson(await tree.list_tree_children(session.projects, arguments))
        except msgspec.ValidationError as error:
            raise JsonRpcInvalidParams(str(error)) from None
        except DejarunError as error:
            raise JsonRpcException(error.message, _REQUEST_FAILED) from None


def _add_command(server: LanguageServer, session: Session, name: str) -> None:
    @server.command(f"dejarun.{name}")
    async def handle_command(raw_arguments: Json) -> Any:
        session.record_request_time()
        try:
            argument = msgspec.convert(raw_arguments, CommandArguments)
        except msgspec.ValidationError as error:
            raise JsonRpcInvalidParams(str(error)) from None

        async def run_command() -> Any:
            try:
                document = session.get_document(argument.uri)
                context = CommandContext(session, document, await document.get_snapshot(), argument)
                return await COMMANDS[name](context)
            except DejarunError as error:
                session.client.show_message(error.message, types.MessageType.Error)
                return reports.serialize_error(error)

        try:
            return await session.spawn_task(run_command())
        except asyncio.CancelledError:
            if (request := asyncio.current_task()) and request.cancelling():
                raise
            return None  # canceled by the user, so not an error


def _register_document_handlers(server: LanguageServer, session: Session) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def handle_open(params: types.DidOpenTextDocumentParams) -> None:
        document = params.text_document
        # An editor that picks servers by language sends every YAML file.
        if document.uri.startswith("file:") and document.uri.endswith(SUFFIXES):
            session.open_document(document.uri, document.text, document.version)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def handle_change(params: types.DidChangeTextDocumentParams) -> None:
        for change in params.content_changes[-1:]:
            session.update_document(
                params.text_document.uri, change.text, params.text_document.version
            )

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def handle_save(_: types.DidSaveTextDocumentParams) -> None:
        session.handle_save()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def handle_close(params: types.DidCloseTextDocumentParams) -> None:
        session.close_document(params.text_document.uri)


def _register_lifecycle_handlers(server: LanguageServer, session: Session) -> None:
    @server.feature(types.INITIALIZE)
    def handle_initialize(params: types.InitializeParams) -> None:
        session.saved_state.load_state(params.initialization_options)

    @server.feature(types.INITIALIZED)
    def handle_initialized(_: types.InitializedParams) -> None:
        session.saved_state.send_state()
        for run_id, uri in session.saved_state.interrupted_runs.items():
            session.spawn_task(run.report_interrupted_run(session, run_id, uri))

    @server.feature(types.SHUTDOWN)
    def handle_shutdown(_: None) -> None:
        session.saved_state.freeze_state()
        session.client.close()  # an editor may kill the server as soon as it has answered


def _is_unexpected_error(record: logging.LogRecord) -> bool:
    """Return False if `record` is pygls's traceback for a deliberate JSON-RPC error response."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))


async def serve_stdio() -> int:
    """Serve LSP on standard input and output until the editor exits. Returns the exit code."""
    server = LanguageServer(
        "dejarun",
        version("dejarun"),
        # pygls breaks lines at U+2028 too, so its incremental edits can corrupt the text.
        text_document_sync_kind=types.TextDocumentSyncKind.Full,
        protocol_cls=Protocol,
        converter_factory=converters.get_converter,
    )
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_unexpected_error)
    session = Session(server)
    _register_lifecycle_handlers(server, session)
    _register_document_handlers(server, session)
    _register_features(server, session)
    add_run_view_requests(server, session)
    for name in COMMANDS:
        _add_command(server, session, name)
    gc.freeze()  # so that a full collection does not walk the imports in the middle of a keystroke

    # pygls's own reader makes three thread round trips for each message.
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=2**24)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin.buffer)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(signal_number, reader.feed_eof)
    server.protocol.set_writer(StdoutWriter(open(sys.stdout.fileno(), "wb", closefd=False)))  # noqa: SIM115
    logger = logging.getLogger(__name__)
    try:
        with redirect_stdout(sys.stderr):  # a third party's node type may print
            await run_async(threading.Event(), reader, server.protocol, logger)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except asyncio.IncompleteReadError:
        return 1
    finally:
        server.protocol.writer = None
        await session.close()
    return 0
