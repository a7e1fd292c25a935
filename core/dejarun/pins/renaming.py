"""Updates the node ids in pins."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dejarun.common.errors import UsageError
from dejarun.pins.format import Pin, RunPin, parse_pin
from dejarun.pins.runner import find_pins, read_pin_source
from dejarun.workflow.alignment import rename_in_address
from dejarun.workflow.source import Source, Span

if TYPE_CHECKING:
    from dejarun.project import Project


def rename_in_pin(pin: Pin, renames: Mapping[str, str]) -> Pin:
    return replace(
        pin,
        node=renames.get(pin.node, pin.node),
        step=rename_in_address(pin.step, renames),
        nodes={renames.get(id, id): snapshot for id, snapshot in pin.nodes.items()},
    )


def list_pin_edits(
    project: Project, workflow: Path, id: str, new_id: str
) -> list[tuple[Path, Source, list[tuple[Span, str]]]]:
    """List the text edits that rename the node `id` in each readable pin of `workflow`."""
    results = []
    for file in find_pins(project, [workflow]) if workflow.is_file() else ():
        try:
            pin = parse_pin(source := read_pin_source(project, file))
        except UsageError:
            continue  # `dejarun test` reports it
        if isinstance(pin, Pin):
            edits = _list_step_pin_edits(source, pin, id, new_id)
        else:
            edits = _list_run_pin_edits(source, pin, id, new_id)
        if edits:
            results.append((file, source, edits))
    return results


def _list_step_pin_edits(source: Source, pin: Pin, id: str, new_id: str) -> list[tuple[Span, str]]:
    renamed = rename_in_pin(pin, {id: new_id})
    edits = [
        (source.get_span((key,)), getattr(renamed, key))
        for key in ("node", "step")
        if getattr(renamed, key) != getattr(pin, key)
    ]
    if id in pin.nodes:
        edits.append((source.get_key_span(("nodes", id)), new_id))
    return edits


def _list_run_pin_edits(
    source: Source, pin: RunPin, id: str, new_id: str
) -> list[tuple[Span, str]]:
    """List the text edits that rename the node `id` in a run pin: in its trigger, and in the step
    addresses of its clocks and decisions."""
    recording = pin.recording
    edits = [
        (source.get_key_span(("recording", key, address)), renamed)
        for key, addresses in (("clocks", recording.clocks), ("decisions", recording.decisions))
        for address in addresses
        if (renamed := rename_in_address(address, {id: new_id})) != address
    ]
    if recording.trigger == id:
        edits.append((source.get_span(("recording", "trigger")), new_id))
    return edits
