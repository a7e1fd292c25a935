"""Runs the turns of a block with `tools`, reusing those that an earlier attempt finished.

A turn is recorded as an iteration. Its input is the block's item and the conversation, and its
steps are the model step and the tools on whose ports that step has output arguments.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from dejarun.common.items import Item, compute_fingerprint, encode_json
from dejarun.engine.control_exceptions import StepFailed
from dejarun.engine.state import Frame, StepState
from dejarun.nodes.context import ToolOutput, TurnResult
from dejarun.nodes.results import Parents
from dejarun.nodes.tools import TOOL_PORT_PREFIX
from dejarun.records.entries import ITERATION, Port, PortRef, Step, StepStatus
from dejarun.workflow.model import FEED, Node

if TYPE_CHECKING:
    from dejarun.engine.runner import Runner


class TurnRunner:
    """Runs and records the turns of an agent step, numbered consecutively across its items."""

    def __init__(self, runner: Runner, step: StepState) -> None:
        self._runner = runner
        self._step = step
        self._step_index = step.run_context.step_index
        self._prefix = f"{step.address}/"
        self._turn_counts: Counter[int] = Counter()
        self.next_number = 0

    async def run_turn(self, index: int, conversation: Item) -> TurnResult:
        runner, step, outer = self._runner, self._step, self._step.frame
        number, key = self.next_number, f"{step.get_item_key(index)}.{self._turn_counts[index]}"
        self.next_number += 1
        self._turn_counts[index] += 1
        items = [step.items[index], conversation]
        digest = compute_fingerprint(items)
        frame = Frame(
            outer.workflow,
            outer.variables,
            f"{self._prefix}{number}/",
            f"{step.effect_scope}/{key}/",
            {"index": number, "count": None},
            outer.depth,
            outer.is_retryable,
        )
        record = self._step_index.by_address.get(frame.prefix[:-1])
        if record and (record.key, record.digest) != (key, digest):
            self._discard_turns_from(number)
            record = None
        if record and record.error and f"{self._prefix}{number + 1}" in self._step_index.by_address:
            # `on_error` handled this failure. Another outcome would renumber the later turns.
            raise StepFailed(record.error)
        if record and record.finished:
            await runner.replay_variables(outer, record)
        else:
            record = await self._execute_turn(frame, index, items, key, digest)
        result = await self._load_result(frame, record)
        runner.release_steps(frame, outer)
        return result

    def _discard_turns_from(self, number: int) -> None:
        start = len(self._prefix)
        self._runner.discard_steps(
            [
                address
                for address in self._step_index.by_address
                if address.startswith(self._prefix)
                and (part := address[start:].partition("/")[0]).isdecimal()
                and int(part) >= number
            ]
        )

    async def _execute_turn(
        self, frame: Frame, index: int, items: list[Item], key: str, digest: str
    ) -> Step:
        runner, step, steps = self._runner, self._step, self._step_index.by_address
        inputs = step.inputs if step.has_own_input else ()
        payload = self._step_index.payloads.put_payload(encode_json(items))
        feed = Port(len(items), payload, [index] * len(items))
        started = runner.start_step(
            frame.prefix[:-1],
            step.node.id,
            ITERATION,
            frame,
            inputs,
            outputs={FEED: feed},
            key=key,
            digest=digest,
        )
        self._step_index.cached_outputs[started.id] = {FEED: items}
        model = step.node.body[0]
        earlier = steps.get(frame.prefix + model.id)
        reused = [model] if earlier and earlier.status is StepStatus.COMPLETED else []
        try:
            # `run_block` discards the unfinished steps of other nodes, so a reused model step
            # must be passed together with its tools.
            if not reused:
                await runner.run_block(frame, [model])
            called = self._list_called_nodes(steps[frame.prefix + model.id])
            await runner.run_block(frame, [*reused, *called])
        except BaseException as error:
            runner.abort_step(started, frame, error)
            raise
        ends: list[PortRef] = [(steps[frame.prefix + model.id].id, "main")]
        for node in called:
            ports = node.ports[1:] if node.is_implicit else node.ports
            ends += [(steps[frame.prefix + node.id].id, port) for port in ports]
        count = sum(self._step_index.by_id[id].count_items(port) for id, port in ends)
        parents: list[Parents] = [index] * count
        outputs = {FEED: feed, "main": Port(count, b"", parents)}
        return runner.finish_step(
            started, frame, status=StepStatus.COMPLETED, outputs=outputs, ends=ends
        )

    def _list_called_nodes(self, model_step: Step) -> list[Node]:
        called: dict[str, Node] = {}
        for node in self._step.node.body[1:]:
            source, port = node.inputs[0]
            if source in called or (source == model_step.node and model_step.count_items(port)):
                called[node.id] = node
        return list(called.values())

    async def _load_result(self, frame: Frame, record: Step) -> TurnResult:
        step_index = self._step_index
        assert record.ends is not None
        model_ref, *tool_refs = record.ends
        outputs: dict[str, ToolOutput] = {}
        for id, port in tool_refs:
            step = step_index.by_id[id]
            source_id, source_port = step.inputs[0]
            if source_id != model_ref[0]:
                source_port = step_index.by_id[source_id].inputs[0][1]
            tool_id = source_port.removeprefix(TOOL_PORT_PREFIX)
            items, is_error = outputs.get(tool_id, ([], False))
            outputs[tool_id] = ToolOutput(
                [*items, *await step_index.load_port_items(step, port)],
                is_error or bool(step.messages and step.messages.failed_items),
            )
        model_items = await step_index.load_items([model_ref])
        return TurnResult(model_items, outputs, await self._load_until_output(frame))

    async def _load_until_output(self, frame: Frame) -> list[Item] | None:
        """Return the output of the node that `--until` names, if it ran in this turn."""
        runner, block = self._runner, self._step.node
        if runner.is_body_included(block):
            return None
        links = runner.get_loop_output_links(block)
        if frame.prefix + links[0].node not in self._step_index.by_address:
            return None
        return await self._step_index.load_items(runner.resolve_links(frame, links))
