"""A variable that grows in a loop is recorded as deltas, and reads back exactly."""

import random

import pytest
import zstandard

from dejarun import Project, UsageError
from dejarun.common.items import encode_json
from dejarun.engine.deltas import DeltaEncoder, load_value, unpack_delta
from dejarun.exports import export_run, import_run
from dejarun.exports.format import decode_export, encode_export
from dejarun.storage.payloads import PayloadBuffer, PayloadCache, compute_ref
from tests.support.runs import edit_file, make_numbered_items, resume_run

WORKFLOW = """
    each:
      type: loop
      nodes:
        collect:
          type: vars
          config:
            set:
              all: =[...($vars.all ?? []), `${$json.n}`.padEnd(300, "x")]
        stop: {type: code, config: {source: "if ($input.first().json.n == -1) throw 1; return []"}}
"""


def build_expected_values(count):
    return {"all": [str(n).ljust(300, "x") for n in range(count)]}


@pytest.mark.parametrize(
    "grow",
    [
        lambda value, text: [*(value or []), text],
        lambda value, text: [text, *(value or [])],
        lambda value, text: (value or "") + text,
        lambda value, text: {**(value or {}), text: 1},
        lambda value, text: sorted([*(value or []), text]),
        lambda value, text: {key: [*(value or {}).get(key, []), key + text] for key in "abc"},
    ],
    ids=["append", "prepend", "string", "keys", "sorted", "several-lists"],
)
async def test_recorded_bytes_stay_far_below_quadratic(grow):
    generator, payloads = random.Random(1), PayloadBuffer(PayloadCache(None))
    encoder, value, versions = DeltaEncoder(payloads), None, []
    for _ in range(500):
        value = grow(value, generator.randbytes(16).hex())
        versions.append((encoder.store_version(data := encode_json(value)), data))

    recorded_bytes = payloads.unsaved_bytes + sum(len(ref) for ref, _ in versions)
    assert recorded_bytes < sum(len(data) for _, data in versions) / 8
    for ref, data in versions:
        assert encode_json(await load_value(payloads, ref)) == data


async def test_random_edits_round_trip():
    generator, payloads = random.Random(2), PayloadBuffer(PayloadCache(None))
    encoder, text = DeltaEncoder(payloads), "é" * 400
    for _ in range(500):
        start = generator.randrange(len(text) + 1)
        inserted = "".join(generator.choices('abé"', k=generator.randrange(60)))
        text = text[:start] + inserted + text[start + generator.randrange(50) :]
        assert await load_value(payloads, encoder.store_version(encode_json(text))) == text


async def test_growing_variable_survives_resume_and_export(
    project, write_workflow, tmp_path_factory
):
    file = write_workflow(WORKFLOW.replace("-1", "50"))
    result = await project.run(file, make_numbered_items(60))
    assert result.error.step == "each/50/stop"
    assert (await project.rerun(file, "each/47/collect")).verdict == "same"
    edit_file(file, "== 50", "== -1")
    await resume_run(project)

    _, data = await export_run(project, result.run)
    content = zstandard.decompress(data.removeprefix(b"dejarun export 2\n"))
    assert len(content) < 300 * sum(range(60)) / 3
    async with Project(tmp_path_factory.mktemp("importer")) as importer:
        await import_run(importer, data, "run.dejarun")
        record = await importer.record(result.run)
        for index in range(60):
            step = record.step(f"each/{index}/stop")
            assert await record.variables(step) == build_expected_values(index + 1)


async def test_export_without_a_delta_payload_is_rejected(project, write_workflow):
    result = await project.run(write_workflow(WORKFLOW), make_numbered_items(12))
    export = decode_export((await export_run(project, result.run))[1], "run.dejarun", 2**30)
    delta_payloads = [data for data in export.payloads if data.startswith(b"\x92\xc4")]
    base_ref = unpack_delta(delta_payloads[0]).base.removeprefix(b"+")
    export.payloads = [data for data in export.payloads if compute_ref(data) != base_ref]

    with pytest.raises(UsageError, match="some of its data is missing"):
        await import_run(project, encode_export(export), "run.dejarun")
