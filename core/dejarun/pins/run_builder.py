"""Builds the pin of a whole run, with its input, responses and expected writes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dejarun.analysis.field_names import format_field_name
from dejarun.analysis.schema_inference import InferredSchema
from dejarun.common.errors import HistoryError, UsageError
from dejarun.common.items import Json, encode_json
from dejarun.common.text_formatting import format_count
from dejarun.pins.builder import NewPin, check_pin_size, choose_pin_path
from dejarun.pins.format import (
    RUN_PIN_FORMAT,
    ExpectedRun,
    RunPin,
    format_pin,
    mask_pin_part,
)
from dejarun.pins.run_replay import replay_run_pin
from dejarun.replay import Recording, ReplayResult, build_recording
from dejarun.runs.recorded import RecordedRun

if TYPE_CHECKING:
    from dejarun.project import File, Project

_BINARY_ID = re.compile(rb'"id":"(23[0-9a-f]{40})"')
"""The hexadecimal form of a payload reference that is a hash, in an item's binary entry."""


async def make_run_pin(
    project: Project, file: File, *, run: str | None = None, draft: str | None = None
) -> NewPin:
    """Build a pin of a whole run, whose expected result comes from replaying the workflow on it.

    `run` defaults to the latest run of `file`. `draft`, if given, replaces the text of `file`.
    """
    workflow = await project.load(file, draft)
    record = await project.record(run or "last", workflow=workflow.name)
    if record.info.workflow != workflow.name:
        raise UsageError(
            f"Run {record.info.short_id} is not a run of `{workflow.name}`. Pin it from the file "
            f"of `{record.info.workflow}`."
        )
    replayer = await project.create_replayer(workflow)
    recording = await build_recording(replayer.create_source(record))
    attachments = await _load_attachments(record, recording)
    recording = replace(recording, attachments=attachments, error=None, outputs=None)
    pin = RunPin(
        RUN_PIN_FORMAT, workflow.file.name, recording, ExpectedRun(), record.info.environment
    )
    pin = mask_pin_part(project.services, pin)
    services = project.services
    with suppress(UsageError):  # dejarun.toml may not define the environment of an imported run
        services = services.select_environment(pin.environment)
    result, pin.expect = await replay_run_pin(services, workflow, pin)
    text = format_pin(pin)
    check_pin_size(project.services, text, f"Run {record.info.short_id}")
    path = choose_pin_path(workflow.file, f"run-{record.info.short_id}", text)
    fields = [format_field_name(keys) for keys in InferredSchema(recording.input).types if keys]
    return NewPin(
        path,
        project.services.loader.get_display_path(path),
        f"run {record.info.short_id}",
        text,
        fields,
        list(_iter_notes(pin, result)),
        has_responses=True,
    )


async def _load_attachments(record: RecordedRun, recording: Recording) -> list[bytes]:
    value: Json = [recording.input, recording.reads, recording.writes]
    attachments = []
    for binary_id in dict.fromkeys(_BINARY_ID.findall(encode_json(value))):
        with suppress(HistoryError):  # an `id` in the data can have the same form
            attachments.append(await record.load_bytes(binary_id.decode()))
    return attachments


def _iter_notes(pin: RunPin, result: ReplayResult) -> Iterator[str]:
    response_count = len(pin.recording.reads) + len(pin.recording.writes)
    yield (
        f"It holds {format_count(len(pin.recording.input), 'input item')} and "
        f"{format_count(response_count, 'response')}, and expects "
        f"{format_count(len(pin.expect.writes), 'write')}."
    )
    if result.failures:
        yield (
            f"The workflow still fails at `{result.failures[0].step}`, so the pin fails until that "
            "is fixed. Then `dejarun test --update` records the writes to expect."
        )
    elif result.unverified:
        yield (
            f"`{result.unverified[0]}` has no recorded response, so the steps that depend on it "
            "are not tested."
        )
