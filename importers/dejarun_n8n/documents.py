"""Finds the n8n workflows in a JSON file."""

from __future__ import annotations

import json
from typing import Any

from dejarun.common.text_files import decode_text
from dejarun_n8n.model import InvalidN8nData

MAX_DOCUMENT_BYTES = 128 * 2**20
_MAX_WRAPPER_DEPTH = 4


def read_workflows(data: bytes, name: str) -> list[dict[str, Any]]:
    """Return the workflow objects in `data`, the content of the file `name`.

    The file is a workflow, nodes copied from the editor, a list of workflows, or one of those in
    the `data` of an API response or the `workflow` of a template.
    """
    if len(data) > MAX_DOCUMENT_BYTES:
        raise InvalidN8nData(
            f"{name} is larger than {MAX_DOCUMENT_BYTES:,} bytes, the limit for n8n workflows."
        )
    workflows = _unwrap_workflows(_decode_document(data, name), _MAX_WRAPPER_DEPTH)
    if not workflows:
        raise _create_format_error(name)
    return workflows


def _create_format_error(name: str) -> InvalidN8nData:
    return InvalidN8nData(
        f"{name} is not a dejarun export, an n8n workflow or an n8n execution with its data."
    )


def _decode_document(data: bytes, name: str) -> Any:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as Windows PowerShell's `>` writes
        try:
            data = data.decode("utf-16").encode()
        except UnicodeError:
            raise InvalidN8nData(f"{name}: its UTF-16 text is damaged.") from None
    if not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
        raise _create_format_error(name)
    try:
        return json.loads(decode_text(data, name))
    except json.JSONDecodeError as error:
        is_truncated = error.pos >= len(error.doc.rstrip()) or "Unterminated" in error.msg
        cause = "it ends too early" if is_truncated else error.msg.lower().removesuffix(" at")
        location = f"{name}:{error.lineno}:{error.colno}"
        raise InvalidN8nData(f"{location}: the JSON is damaged: {cause}.") from None
    except RecursionError:
        raise InvalidN8nData(f"{name}: the JSON is nested too deeply.") from None
    except ValueError:
        raise InvalidN8nData(f"{name}: the JSON has a number with too many digits.") from None


def _unwrap_workflows(value: Any, depth: int) -> list[dict[str, Any]]:
    if depth and isinstance(value, list):
        groups = [_unwrap_workflows(element, depth - 1) for element in value]
        return [workflow for group in groups for workflow in group] if all(groups) else []
    if not isinstance(value, dict):
        return []
    # A template's wrapper has the name, and its own `nodes`, which describe node types.
    if depth and (inner := _unwrap_workflows(value.get("workflow"), depth - 1)):
        return [
            workflow | {"name": workflow.get("name") or value.get("name")} for workflow in inner
        ]
    if "nodes" in value:
        return [value]
    return _unwrap_workflows(value.get("data"), depth - 1) if depth else []
