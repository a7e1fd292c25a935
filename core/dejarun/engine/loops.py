"""Runs the iterations of a loop, reusing those that an earlier attempt finished."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise, takewhile
from itertools import count as count_from
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, compute_fingerprint, encode_json
from dejarun.engine.control_exceptions import StepFailed
from dejarun.engine.lineage import compute_block_parents
from dejarun.engine.loop_checkpoints import LoopCheckpoint
from dejarun.engine.parallel import run_concurrently
from dejarun.engine.retry import run_with_retry
from dejarun.engine.seeds import derive_seed
from dejarun.engine.state import Frame, StepState
from dejarun.nodes.context import LoopPlan
from dejarun.nodes.results import Output, Parents
from dejarun.records.entries import ITERATION, Port, PortRef, Step, StepStatus
from dejarun.workflow.model import FEED

if TYPE_CHECKING:
    from dejarun.engine.runner import Runner


class _Iteration(NamedTuple):
    number: int
    items: list[Item]
    feed: Port
    digest: str
    key: str


class _IterationResult(NamedTuple):
    record: Step
    items: list[Item]
    parents: Sequence[Parents]
    ends: Sequence[PortRef]
    error: NodeError | None = None


class Loop:
    def __init__(self, runner: Runner, step: StepState, plan: LoopPlan) -> None:
        self._runner = runner
        self._step = step
        self._plan = plan
        self._step_index = step.run_context.step_index
        self._prefix = f"{step.address}/"
        self._total: int | None = None
        self._output = Output()
        self._ends: list[PortRef] = []
        self._uncollected_results: dict[int, _IterationResult | None] = {}
        self._next_to_collect = 0
        self._branch_failure: StepFailed | None = None
        self._next: _Iteration | None = None
        self._checkpoint = LoopCheckpoint(runner, step, plan)

    async def run(self) -> Output:
        checkpoint = self._checkpoint
        await checkpoint.restore_iterations()
        self._next_to_collect = checkpoint.restored_count
        if checkpoint.restored_count and self._plan.only_last:
            self._collect_result(await self._load_result(self._get_last_restored_iteration()))
        try:
            await (self._run_while_loop() if self._plan.condition else self._run_counted_loop())
            if self._branch_failure:
                raise self._branch_failure
        except BaseException:
            checkpoint.save_iterations()
            raise
        restored = await checkpoint.load_restored_output()
        if restored.items:
            items, parents = self._output.ports.get("main", ([], []))
            self._output.ports["main"] = restored.items + items, restored.parents + parents
        self._step.ends = restored.ends + self._ends
        self._step.state = None
        return self._output

    def _get_last_restored_iteration(self) -> Step:
        return self._step_index.by_address[f"{self._prefix}{self._checkpoint.restored_count - 1}"]

    async def _run_counted_loop(self) -> None:
        plan, step = self._plan, self._step
        total = self._total = len(self._list_batch_starts()) if plan.times is None else plan.times
        if total > (limit := step.services.limits.iterations):
            message = (
                f"The loop has {total:,} iterations; the limit is {limit:,} (`limits.iterations`)."
            )
            raise NodeError(message, kind="limit", summary="too many iterations")
        if self._runner.is_continuation:
            await self._discard_changed_iterations(total)
        first = self._checkpoint.restored_count
        iterations = self._iter_iterations(first, self._checkpoint.restored_digests)
        # A debugger stop pauses the whole run, so iterations must not run concurrently.
        limit = 1 if self._runner.options.debugger else plan.concurrency
        await run_concurrently(
            total - first, limit, lambda _: self._run_and_collect(next(iterations))
        )

    async def _run_while_loop(self) -> None:
        items, limit = self._step.items, self._plan.max_iterations
        if first := self._checkpoint.restored_count:
            record = self._get_last_restored_iteration()
            frame = self._create_frame(first - 1, record.key or "")
            self._next = await self._build_next_iteration(first, record, frame)
        else:
            feed = Port(len(items), b"")
            self._next = _Iteration(0, items, feed, compute_fingerprint(items), "0")
        while iteration := self._next:
            if iteration.number >= limit:
                raise NodeError(
                    f"`while` was still true after {limit:,} iterations, the loop's `max`.",
                    kind="loop-max",
                    summary="the loop reached its `max`",
                    field=(self._plan.condition or "",),
                )
            if not self._matches_record(iteration):
                self._discard_iterations(set(self._iter_recorded_numbers(iteration.number)))
            self._next = None
            await self._run_and_collect(iteration)

    def _list_batch_starts(self) -> Sequence[int]:
        """Return the index of the first input item of each iteration."""
        if self._plan.sizes is not None:
            return [0, *accumulate(self._plan.sizes)][:-1]
        return range(0, len(self._step.items), self._plan.batch)

    def _iter_iterations(self, first: int, seen: Counter[str]) -> Iterator[_Iteration]:
        """Yield the loop's iterations from number `first` on.

        `seen` counts the item digests of the earlier iterations, so that equal batches get distinct
        keys.
        """
        items, times = self._step.items, self._plan.times
        if times is not None:
            feed, digest = Port(len(items), b""), compute_fingerprint(items)
            yield from (_Iteration(n, items, feed, digest, str(n)) for n in range(first, times))
            return
        bounds = pairwise(chain(self._list_batch_starts()[first:], [len(items)]))
        for number, (start, end) in enumerate(bounds, first):
            batch = items[start:end]
            digest = compute_fingerprint(batch)
            feed = Port(len(batch), b"", list(range(start, start + len(batch))))
            yield _Iteration(number, batch, feed, digest, f"{digest}.{seen[digest]}")
            seen[digest] += 1

    def _matches_record(self, iteration: _Iteration) -> bool:
        earlier = self._step_index.by_address.get(f"{self._prefix}{iteration.number}")
        return earlier is None or (earlier.key, earlier.digest) == (iteration.key, iteration.digest)

    def _iter_recorded_numbers(self, number: int) -> Iterator[int]:
        return takewhile(
            lambda n: f"{self._prefix}{n}" in self._step_index.by_address, count_from(number)
        )

    async def _discard_changed_iterations(self, total: int) -> None:
        """Discard the recorded iterations whose items changed, so that they run again.

        The ledger keys iterations by their items, so completed writes are not repeated.
        """
        policy, effect_scope = self._runner.policy, f"{self._step.effect_scope}/"
        if policy.matcher and (entries := await policy.list_effects(self._step.effect_scope)):
            keys = {iteration.key for iteration in self._iter_iterations(0, Counter())}
            policy.matcher.mark_dropped(
                entry
                for entry in entries
                if entry.place.removeprefix(effect_scope).partition("/")[0] not in keys
            )
        # A valid checkpoint proves that the last segment had the same iterations.
        if self._checkpoint.restored_count or f"{self._prefix}0" not in self._step_index.by_address:
            return
        iterations = self._iter_iterations(0, Counter())
        changed = {
            iteration.number for iteration in iterations if not self._matches_record(iteration)
        }
        self._discard_iterations(changed | set(self._iter_recorded_numbers(total)))

    def _discard_iterations(self, numbers: set[int]) -> None:
        if numbers:
            names, cut = set(map(str, numbers)), len(self._prefix)
            inside = (a for a in self._step_index.by_address if a.startswith(self._prefix))
            self._runner.discard_steps([a for a in inside if a[cut:].partition("/")[0] in names])

    async def _run_and_collect(self, iteration: _Iteration) -> None:
        result = None
        try:
            if self._step.node.retry:
                result = await run_with_retry(
                    self._step, None, lambda: self._run_iteration(iteration)
                )
            else:
                result = await self._run_iteration(iteration)
        except NodeError as error:
            if self._step.is_error_handled(error):
                failed = self._step_index.by_address[f"{self._prefix}{iteration.number}"]
                result = _IterationResult(
                    failed,
                    iteration.items,
                    _get_parents(iteration.feed),
                    [(failed.id, FEED)],
                    error,
                )
            elif isinstance(error, StepFailed) and error.only_branch:
                self._branch_failure = self._branch_failure or error
            else:
                raise
        self._uncollected_results[iteration.number] = result
        while self._next_to_collect in self._uncollected_results:
            if result := self._uncollected_results.pop(self._next_to_collect):
                self._collect_result(result)
                if result.error is None:
                    self._checkpoint.add_iteration(
                        self._next_to_collect, result.record, result.items, result.parents
                    )
            self._next_to_collect += 1

    def _collect_result(self, result: _IterationResult) -> None:
        step, output = self._step, self._output
        if self._plan.only_last:
            output.ports.pop("main", None)
            self._ends = []
        port = "main"
        items = result.items
        if result.error:
            port = step.node.ports[-1]
            items = [step.attach_error(item, result.error) for item in items]
        output_items, parents = output.ports.setdefault(port, ([], []))
        output_items += items
        parents += result.parents
        if port == "main":
            self._ends += result.ends

    def _create_frame(self, number: int, key: str) -> Frame:
        step, outer = self._step, self._step.frame
        return Frame(
            outer.workflow,
            outer.variables,
            f"{self._prefix}{number}/",
            f"{step.effect_scope}/{key}/",
            {"index": number, "count": self._total},
            outer.depth,
            outer.is_retryable or step.node.retry is not None,
        )

    async def _run_iteration(self, iteration: _Iteration) -> _IterationResult:
        runner, outer = self._runner, self._step.frame
        frame = self._create_frame(iteration.number, iteration.key)
        record = self._step_index.by_address.get(frame.prefix[:-1])
        if record and record.finished:
            await runner.replay_variables(outer, record)
            await runner.yield_to_event_loop()
        else:
            record = await self._execute_body(iteration, frame)
        result = await self._load_result(record)
        if record.carry is not None:
            self._next = await self._build_next_iteration(iteration.number + 1, record, frame)
        runner.release_steps(frame, outer)
        return result

    async def _load_result(self, record: Step) -> _IterationResult:
        ends = record.ends or ()
        items = await self._step_index.load_items(ends)
        return _IterationResult(record, items, _get_parents(record.outputs["main"]), ends)

    async def _execute_body(self, iteration: _Iteration, frame: Frame) -> Step:
        runner, step, step_index = self._runner, self._step, self._step_index
        inputs = step.inputs if step.has_own_input else ()
        feed = iteration.feed
        if not inputs:
            feed = replace(
                feed, payload=step_index.payloads.put_payload(encode_json(iteration.items))
            )
        started = runner.start_step(
            frame.prefix[:-1],
            step.node.id,
            ITERATION,
            frame,
            inputs,
            outputs={FEED: feed},
            key=iteration.key,
            digest=iteration.digest,
            total=self._total,
        )
        step_index.cached_outputs[started.id] = {FEED: iteration.items}
        try:
            await runner.run_block(frame, step.node.body)
        except BaseException as error:
            runner.abort_step(started, frame, error)
            raise
        ends = runner.resolve_links(frame, runner.get_loop_output_links(step.node))
        outputs = {FEED: feed, "main": self._build_output_port(started, ends)}
        carry = None
        if self._plan.condition and runner.is_body_included(step.node):
            carry = list(runner.resolve_links(frame, step.node.carry))
            outputs["carry"] = self._build_output_port(started, carry)
        return runner.finish_step(
            started,
            frame,
            status=StepStatus.COMPLETED,
            outputs=outputs,
            ends=list(ends),
            carry=carry,
        )

    def _build_output_port(self, iteration: Step, port_refs: Sequence[PortRef]) -> Port:
        steps = self._step_index.by_id
        count = sum([steps[id].count_items(port) for id, port in port_refs])
        return Port(
            count, b"", compute_block_parents(self._step_index, port_refs, count, iteration, FEED)
        )

    async def _build_next_iteration(
        self, number: int, record: Step, frame: Frame
    ) -> _Iteration | None:
        step, step_index = self._step, self._step_index
        port_refs = tuple(record.carry or ())
        items = await step_index.load_items(port_refs)
        if not items:
            return None
        # Follow an earlier attempt that continued, because the condition may read the clock.
        if f"{self._prefix}{number}" not in step_index.by_address:
            test = self._runner.create_step_context(frame, step.node, port_refs, items)
            test.seed = derive_seed(step.seed, test.address)
            test.messages = step.get_messages()
            try:
                if not await test.evaluate_field(self._plan.condition or "", item=0):
                    return None
            except NodeError as error:
                raise StepFailed(step.build_failure(error)) from None
        feed = replace(
            record.outputs["carry"], payload=step_index.payloads.put_payload(encode_json(items))
        )
        return _Iteration(number, items, feed, compute_fingerprint(items), str(number))


def _get_parents(port: Port) -> Sequence[Parents]:
    return range(port.count) if port.parents is None else port.parents
