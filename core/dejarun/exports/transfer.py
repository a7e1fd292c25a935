"""Export and import of a run. An import parses no workflow and executes nothing."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO, Literal

from msgspec.structs import replace

from dejarun.common.errors import Command, Conflict, UsageError
from dejarun.exports import validation
from dejarun.exports.format import (
    CorruptExportError,
    Export,
    create_size_error,
    decode_export,
    encode_export,
)
from dejarun.records.effects import EffectState
from dejarun.records.entries import RunInfo
from dejarun.storage.codec import decode_stored
from dejarun.storage.payloads import compute_ref

if TYPE_CHECKING:
    from dejarun.project import Project

_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class ImportResult:
    run: RunInfo
    outcome: Literal["imported", "updated", "known"]
    """`updated` if later attempts were added to it, and `known` if there was nothing new."""


async def export_run(project: Project, run: str) -> tuple[RunInfo, bytes]:
    """Export `run` with every attempt, its workflow texts, its payloads and its ledger entries."""
    history, info = project.services.history, await project.find_run(run)
    while True:
        if info.status in ("running", "pending"):
            raise Conflict(
                f"Run {info.short_id} is {info.status}. Let it end, or pause it, first.",
                hint=Command("show", [info.short_id]),
            )
        entries, _ = await history.journal.read_entries(info.id)
        effects = await history.effects.list_effects(info.id)
        stored = await history.payload_store.list_run_payloads(info.id)
        previous, info = info, await project.find_run(info.id)
        if previous == info:  # else it was resumed meanwhile
            break

    def encode_run() -> bytes:
        return encode_export(
            Export(info, entries, effects, [decode_stored(d, bytes) for d in stored])
        )

    return info, await asyncio.to_thread(encode_run)


def read_export(project: Project, file: BinaryIO, name: str) -> bytes:
    """Read all of `file`, or raise an error if it exceeds `limits.import_bytes`."""
    data, max_bytes = bytearray(), project.services.limits.import_bytes
    while chunk := file.read(_CHUNK_BYTES):
        data += chunk
        if len(data) > max_bytes:
            raise create_size_error(name, max_bytes)
    return bytes(data)


async def import_run(project: Project, data: bytes, name: str) -> ImportResult:
    """Import the export `data` atomically. `name` is the file name used in error messages."""
    try:
        export = decode_export(data, name, project.services.limits.import_bytes)
        validation.validate_export(export)
    except CorruptExportError as error:
        raise UsageError(f"{name} is damaged: {error}. Nothing was imported.") from None
    run = export.run
    effects = [
        replace(e, run=run.id, owner="", state=EffectState.IN_DOUBT if e.in_doubt else e.state)
        for e in export.effects
    ]
    payloads = {compute_ref(payload): payload for payload in export.payloads}
    outcome = await project.services.history.imports.import_run(
        run, export.entries, effects, payloads
    )
    if outcome == "differs":
        raise Conflict(
            f"This history already has a run {run.short_id}, and it is not the one in {name}. "
            "Nothing was imported."
        )
    return ImportResult(await project.find_run(run.id), outcome)
