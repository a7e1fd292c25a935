"""The execution that n8n's API returns, and the reasons to refuse one."""

from __future__ import annotations

import json
import re
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dejarun.common.errors import UsageError
from dejarun_n8n.model import MAX_PORT_COUNT

_Milliseconds = Annotated[float, Meta(ge=0, lt=2**44)]
_Index = Annotated[int, Meta(ge=0, lt=2**31)]
_UNFINISHED_STATUSES = ("new", "running", "waiting")
_EXECUTION_KEYS = frozenset({"workflowData", "startedAt", "stoppedAt"})
_API_REQUEST = "GET /api/v1/executions/ID?includeData=true"
_UNPAIRED_SURROGATE = re.compile(
    rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE
)
_decode_document = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


class _Record(Struct, rename="camel", gc=False):
    pass


class Source(_Record):
    previous_node: str | None = None
    previous_node_output: _Index | None = None
    previous_node_run: _Index | None = None


class PairedItem(_Record):
    item: Any = None
    input: Any = None
    source_overwrite: Source | None = None


class N8nItem(_Record):
    json: Any = None
    binary: dict[str, Any] | None = None
    paired_item: PairedItem | list[PairedItem | int | None] | int | None = None
    metadata: ItemMetadata | None = None


class ExecutionReference(_Record):
    execution_id: str | int | None = None
    workflow_id: str | int | None = None


class ItemMetadata(_Record):
    sub_execution: ExecutionReference | None = None


class TaskMetadata(ItemMetadata):
    sub_executions_count: int | None = None
    preserve_source_overwrite: bool | None = None


_Ports = Annotated[list[list[N8nItem | None] | None], Meta(max_length=MAX_PORT_COUNT)]


class Task(_Record):
    """One run of one node."""

    start_time: _Milliseconds = 0
    execution_time: float | None = None
    execution_index: int | None = None
    source: list[Source | None] | None = None
    data: dict[str, _Ports | None] | None = None
    """The items of each output, by kind of connection."""
    input_override: dict[str, _Ports | None] | None = None
    error: dict[str, Any] | None = None
    metadata: TaskMetadata | None = None


class ResultData(_Record):
    run_data: dict[str, list[Task | None] | None] | None = None
    error: dict[str, Any] | None = None
    last_node_executed: str | None = None


class ExecutionData(_Record):
    result_data: ResultData | None = None
    parent_execution: ExecutionReference | None = None
    redaction_info: dict[str, Any] | None = None
    resume_token: str | None = None


class Execution(_Record):
    id: str | int
    workflow_id: str | int | None = None
    status: str | None = None
    started_at: datetime | None = None
    stopped_at: datetime | None = None
    wait_till: str | None = None
    data_too_large_to_display: bool | None = None
    data: ExecutionData | None = None
    workflow_data: dict[str, Any] | None = None

    @property
    def result(self) -> ResultData:
        return (self.data and self.data.result_data) or ResultData()

    @property
    def start_seconds(self) -> float:
        return self.started_at.timestamp() if self.started_at else 0

    @property
    def stop_seconds(self) -> float:
        return self.stopped_at.timestamp() if self.stopped_at else self.start_seconds


def is_execution(data: bytes) -> bool:
    """Return whether `data` is an execution or a list of executions, possibly damaged."""
    try:
        return bool(_split_executions(_normalize_encoding(data)))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return b'"startedAt"' in data[:4096] or b'"runData"' in data[:4096]


def parse_executions(data: bytes, name: str) -> list[Execution]:
    """Parse one execution, a list or a page of executions. `name` identifies `data` in errors.

    Raises UsageError if `data` is damaged, or if an execution is unfinished or lacks its items.
    """
    try:
        parts = _split_executions(_normalize_encoding(data))
        executions = [msgspec.json.decode(part, type=Execution) for part in parts]
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply. Nothing was imported.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{name} is damaged: {error}. Nothing was imported.") from None
    if not executions:
        raise UsageError(f"{name} has no n8n execution. Fetch one with `{_API_REQUEST}`.")
    for execution in executions:
        if reason := _find_refusal(execution):
            raise UsageError(f"{name}: execution {execution.id} {reason} Nothing was imported.")
    return executions


def _normalize_encoding(data: bytes) -> bytes:
    """Return `data` as UTF-8, with U+FFFD for the half of an emoji that JavaScript can leave."""
    if (encoding := json.detect_encoding(data)) != "utf-8":
        data = data.decode(encoding).encode()
    if rb"\ud" in data or rb"\uD" in data:
        return _UNPAIRED_SURROGATE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)
    return data


def _split_executions(data: bytes | msgspec.Raw) -> list[bytes | msgspec.Raw]:
    document = _decode_document(data)
    if isinstance(document, list):
        is_list = document and _EXECUTION_KEYS & _decode_keys(document[0])
        return [*document] if is_list else []
    if _EXECUTION_KEYS & document.keys():
        return [data]
    is_page = document.keys() >= {"data", "nextCursor"}
    return _split_executions(document["data"]) if is_page else []


def _decode_keys(data: msgspec.Raw) -> set[str]:
    return set(msgspec.json.decode(data, type=dict[str, msgspec.Raw]))


def _find_refusal(execution: Execution) -> str | None:
    """Return the end of a sentence on why `execution` cannot be imported, or None."""
    is_stopped = execution.stopped_at and not execution.wait_till
    if execution.status in _UNFINISHED_STATUSES or not (execution.status or is_stopped):
        state = "waiting" if execution.status == "waiting" else "running"
        return f"is still {state}. Fetch it again when it has ended."
    if execution.data_too_large_to_display:
        return "is so large that n8n omitted its data. Fetch it with `&ignoreDataSizeLimit=true`."
    if execution.data is None or execution.workflow_data is None:
        return f"has no data. Fetch it with `{_API_REQUEST}`."
    if (execution.data.redaction_info or {}).get("isRedacted"):
        return (
            "was redacted by n8n, so it has no items. Fetch it with `&redactExecutionData=false`, "
            "as a user who may reveal execution data."
        )
    if not any((execution.result.run_data or {}).values()):
        return (
            "has no data of any node. n8n stores none if the execution crashed before it was "
            "saved, or if no node started."
        )
    if not 0 < execution.start_seconds < 2**34 or not 0 < execution.stop_seconds < 2**34:
        return "has no valid `startedAt` and `stoppedAt`."
    return None
