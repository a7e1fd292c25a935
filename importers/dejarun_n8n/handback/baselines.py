"""Stores, in `.dejarun/n8n/`, the n8n version with which a workflow file's edits are compared."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dejarun import Project, UsageError
from dejarun.common.durable_files import replace_file
from dejarun.common.items import compute_fingerprint

if TYPE_CHECKING:
    from dejarun_n8n.conversion import Conversion
    from dejarun_n8n.model import N8nWorkflow


class Baseline(Struct, frozen=True):
    workflow: dict[str, Any]
    """The newest known version in n8n, as n8n's JSON without its secrets."""
    text: str
    """The conversion of `workflow`."""
    version_time: float
    """The Unix time at which n8n had that version."""
    created_text: str | None
    """The text with which the workflow file was created, if that is known."""


def load_baseline(project: Project, workflow_name: str) -> Baseline | None:
    try:
        return msgspec.json.decode(_get_path(project, workflow_name).read_bytes(), type=Baseline)
    except (OSError, msgspec.DecodeError, UnicodeError):  # the next import replaces it
        return None


def save_baseline(
    project: Project, conversion: Conversion, version_time: float, *, is_file_new: bool
) -> None:
    """Store `conversion`, unless its file existed and a newer version is stored."""
    earlier = None if is_file_new else load_baseline(project, conversion.name)
    if earlier and earlier.version_time > version_time:
        return
    created_text = conversion.text if is_file_new else earlier and earlier.created_text
    workflow = _serialize_workflow(conversion.source)
    baseline = Baseline(workflow, conversion.text, version_time, created_text or None)
    _write_baseline(project, conversion.name, baseline)


def update_unedited_file(project: Project, file: Path, name: str) -> None:
    """Replace `file`, of the workflow `name`, with n8n's newest version unless it was edited."""
    baseline = load_baseline(project, name)
    if baseline is None or baseline.created_text in (None, baseline.text):
        return
    with suppress(OSError, UsageError):  # the file then stays as it is, like an edited one
        if project.read_file(file) == baseline.created_text:
            replace_file(file, baseline.text.encode())
            _write_baseline(project, name, replace(baseline, created_text=baseline.text))


def _get_path(project: Project, workflow_name: str) -> Path:
    return project.root / ".dejarun" / "n8n" / f"{compute_fingerprint(workflow_name)[:32]}.json"


def _write_baseline(project: Project, workflow_name: str, baseline: Baseline) -> None:
    path = _get_path(project, workflow_name)
    with suppress(OSError):  # in a read-only project, the import works without a baseline
        data = project.secrets.mask_text(msgspec.json.encode(baseline).decode())
        replace_file(path, data.encode())
        (path.parents[1] / ".gitignore").write_text("*\n")


def _serialize_workflow(workflow: N8nWorkflow) -> dict[str, Any]:
    connections: dict[str, dict[str, list[list[dict[str, Any]]]]] = {}
    for connection in workflow.connections:
        outputs = connections.setdefault(connection.source, {}).setdefault(connection.kind, [])
        outputs += ([] for _ in range(connection.output_index + 1 - len(outputs)))
        target = {"node": connection.target, "index": connection.input_index}
        outputs[connection.output_index].append(target)
    nodes = [
        node.settings
        | {
            "name": node.name,
            "type": node.type,
            "typeVersion": node.version,
            "position": list(node.position),
            "parameters": node.parameters,
            "credentials": node.credentials,
        }
        for node in workflow.nodes.values()
    ]
    identity = {"id": workflow.id, "name": workflow.name, "settings": workflow.settings}
    return identity | {"nodes": nodes, "connections": connections}
