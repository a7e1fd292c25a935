"""Loads the records of many runs with few queries, in bounded memory."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

from dejarun.records.entries import RunInfo
from dejarun.runs.recorded import RecordedRun

if TYPE_CHECKING:
    from dejarun.engine.services import Services

_BATCH_SIZE = 40


async def iter_record_batches(
    services: Services, runs: Sequence[RunInfo]
) -> AsyncIterator[list[RecordedRun]]:
    """Yield the records of `runs` in order: consecutive short runs together, a long run alone."""
    history = services.history
    for start in range(0, len(runs), _BATCH_SIZE):
        batch = runs[start : start + _BATCH_SIZE]
        journals = await history.journal.read_short_journals([info.id for info in batch])
        records: list[RecordedRun] = []
        for info in batch:
            if info.id in journals:
                records.append(RecordedRun(services, history, info))
                records[-1].add_rows(journals[info.id])
                continue
            if records:
                yield records
            records = [RecordedRun(services, history, info)]
            await records[0].load_new_entries()
            yield records
            records = []
        if records:
            yield records
