"""The shared state of a live run: restored for a resume, and committed when the run completes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dejarun.common import addresses
from dejarun.common.errors import Failure
from dejarun.common.items import Json, encode_json
from dejarun.common.text_formatting import join_truncated
from dejarun.engine.shared_state import SharedState, format_claim_scope
from dejarun.records.entries import RunStatus, SegmentEnded
from dejarun.runs.state_sources import LiveStateSource, list_accessing_steps
from dejarun.storage.batch import CommitState, ReleaseUnusedDedupeKeys, StateUpdate

if TYPE_CHECKING:
    from dejarun.engine.runner import Runner
    from dejarun.runs.recorded import RecordedRun
    from dejarun.storage.store import History


class StateTransaction:
    """Holds a run's `$state` updates, also from reused steps, and commits them on completion."""

    def __init__(
        self,
        history: History,
        runner: Runner,
        load_record: Callable[[], Awaitable[RecordedRun]],
    ) -> None:
        self._history = history
        self._runner = runner
        self._environment = runner.run.environment or ""
        self._load_record = load_record
        self.state = SharedState(
            LiveStateSource(history, runner.recorder),
            runner.recorder.payloads,
            self._restore_state if runner.is_continuation else None,
        )

    async def commit_run(self, ended: SegmentEnded) -> SegmentEnded:
        """Record the completion `ended` together with the run's updates, and return it.

        If another run has changed one of the keys, record and return a failure instead.
        """
        recorder = self._runner.recorder
        await self.state.ensure_restored()
        updates = self._list_updates()
        if self._runner.run.until:  # the nodes that the state accounts for may not have run
            recorder.add_entry(ended)
            await recorder.commit(ReleaseUnusedDedupeKeys())
            return ended
        if updates:
            await recorder.flush()  # a failed precondition would discard the buffered steps
            recorder.add_entry(ended)
            commit = CommitState(self._environment, updates)
            if (await recorder.commit(precondition=commit, durable=True)).is_committed:
                return ended
            failure = await self._build_conflict_failure(updates)
            ended = replace(ended, status=RunStatus.FAILED, error=failure)
        recorder.add_entry(ended)
        await recorder.flush()
        return ended

    def _list_updates(self) -> list[StateUpdate]:
        updates = []
        for name, namespace in self.state.namespaces.items():
            base, current = namespace.base.values, namespace.current.values
            for key in sorted(base.keys() | current.keys()) if current is not base else ():
                update = StateUpdate(
                    name, key, _encode_value(base.get(key)), _encode_value(current.get(key))
                )
                if update.value != update.expected_value:
                    updates.append(update)
        return updates

    async def _build_conflict_failure(self, updates: Sequence[StateUpdate]) -> Failure:
        stored = {
            name: await self._history.shared_state.load_values(self._environment, name)
            for name in {update.namespace for update in updates}
        }
        conflicts = [
            u for u in updates if stored[u.namespace].get(u.key) != u.expected_value
        ] or updates
        record = await self._load_record()
        writer = record.step(self.state.find_writer_address(*conflicts[0][:2]))
        node = (await record.load_workflow(writer)).by_id[writer.node]
        first_readers = [self.state.namespaces[u.namespace].first_address for u in conflicts]
        first_reader = min(
            filter(None, map(record.find_step_at, first_readers)),
            key=lambda step: step.id,
            default=writer,
        )
        keys = join_truncated([f"`$state.{update.key}`" for update in conflicts])
        return Failure(
            writer.address,
            None,
            f"Another run changed {keys} after this run read it, so no state of this run was "
            "committed. `max_concurrent_runs: 1` keeps runs from overlapping.",
            node.line,
            file=record.get_snapshot(writer).file,
            kind="state-conflict",
            summary="another run changed the state",
            details={"first_reader": first_reader.address},
        )

    async def _restore_state(self, state: SharedState) -> None:
        record = await self._load_record()
        open_blocks = {
            block
            for step in record.step_table.list_unfinished_steps()
            for block in addresses.list_ancestors(step.address)
        }
        completed_attempt = max(
            (end.attempt for end in record.endings if end.status is RunStatus.COMPLETED), default=0
        )
        await state.restore_steps(
            [
                (step, format_claim_scope(record.get_snapshot(step).name, step.node))
                for step in list_accessing_steps(record)
                if step.finished or step.address in open_blocks
            ],
            min(leg.first_step for leg in record.legs if leg.attempt > completed_attempt),
        )


def _encode_value(value: Json) -> bytes | None:
    data = encode_json(value)
    return None if data == b"null" else data
