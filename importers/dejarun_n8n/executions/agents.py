"""Records the model and tool runs of an agent as its turns.

n8n records a conversation only as text. So the model step of each turn is executed on a response
that is built from the recorded answer and the arguments that the tools received.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dejarun.common.items import Item, Json, compute_fingerprint
from dejarun.engine.context import StepExecution
from dejarun.engine.state import Frame
from dejarun.nodes.context import ToolOutput
from dejarun.records.entries import ITERATION, Port, PortRef, Step, StepMessages, StepStatus
from dejarun.workflow.model import FEED, Node
from dejarun_n8n.executions import model_runs
from dejarun_n8n.executions.enrichment import record_evaluation
from dejarun_n8n.executions.evaluation import Evaluator
from dejarun_n8n.executions.failures import convert_error
from dejarun_n8n.executions.journal import PortItems
from dejarun_n8n.executions.model_runs import TOOL
from dejarun_n8n.executions.node_runs import ItemList, NodeRun
from dejarun_n8n.executions.steps import ImportedStep, StepRecorder
from dejarun_nodes.agent.conversation import add_tool_results


@dataclass
class _ModelCall:
    run: NodeRun
    tool_runs: list[NodeRun] = field(default_factory=list)


@dataclass
class _Agent:
    frame: Frame
    node: Node
    step: Step
    turn_count: int = 0


class TurnRecorder:
    def __init__(self, steps: StepRecorder, evaluator: Evaluator) -> None:
        self._steps = steps
        self._journal = steps.journal
        self._evaluator = evaluator

    async def record_turns(
        self, frame: Frame, node: Node, step: Step, runs: Sequence[NodeRun]
    ) -> None:
        """Record the turns under `step`. If they cannot be derived, its log has the sub-runs."""
        items = self._journal.get_items(*step.inputs).items
        conversations = [calls for run in runs for calls in _group_conversations(run.sub_runs)]
        agent = _Agent(frame, node, step)
        if len(conversations) > len(items) or (step.finished and len(conversations) < len(items)):
            return
        for index, calls in enumerate(conversations):
            if not await self._record_conversation(agent, index, items[index], calls):
                break
        if agent.turn_count and step.messages:  # the model steps have the usage
            messages = StepMessages(failed_items=step.messages.failed_items)
            self._journal.update_step(step, messages=messages)

    async def _record_conversation(
        self, agent: _Agent, index: int, item: Item, calls: list[_ModelCall]
    ) -> bool:
        """Record the turns for the input `item` at `index`, and return whether all succeeded."""
        conversation: Json = {}
        pending_calls, tool_runs = deque(calls), dict[str, NodeRun]()
        item_key = f"{compute_fingerprint([agent.node.type, item])}.0"
        turn_number = 0
        while pending_calls or conversation.get("queued_calls"):
            call = None if conversation.get("queued_calls") else pending_calls.popleft()
            frame, turn = self._start_turn(
                agent, index, [item, Item(conversation)], f"{item_key}.{turn_number}", call
            )
            turn_number += 1
            model_step = await self._record_model_step(agent, frame, turn, index, call, tool_runs)
            if not model_step.finished:
                self._journal.end_block(turn, status=model_step.status, error=model_step.error)
                return False
            model_output = self._journal.get_items((model_step.id, "main")).items[0].json
            ends: list[PortRef] = [(model_step.id, "main")]
            results = {}
            for tool_id, call_id in model_output.get("call_ids", {}).items():
                tool = frame.workflow.by_id[tool_id]
                tool_step = self._record_tool_step(frame, tool, tool_runs[call_id])
                ends.append((tool_step.id, "main"))
                has_failed = tool_runs[call_id].task.error is not None
                results[tool_id] = ToolOutput(self._journal.get_items(ends[-1]).items, has_failed)
            count = len(self._journal.get_items(*ends).items)
            outputs = {**turn.outputs, "main": Port(count, b"", [index] * count)}
            self._journal.end_block(turn, outputs=outputs, ends=ends)
            if "result" in model_output:
                break
            conversation = add_tool_results(conversation, model_output, results)
        return True

    def _start_turn(
        self, agent: _Agent, index: int, items: list[Item], key: str, call: _ModelCall | None
    ) -> tuple[Frame, Step]:
        journal, number = self._journal, agent.turn_count
        agent.turn_count += 1
        turn = journal.start_step(
            f"{agent.step.address}/{number}",
            agent.node.id,
            ITERATION,
            agent.step.inputs,
            [call.run] if call else (),
            outputs={FEED: Port(2, journal.put_json(items), [index, index])},
            key=key,
            digest=compute_fingerprint(items),
        )
        journal.set_items((turn.id, FEED), ItemList(items, (-1, -1)))
        frame = replace(
            agent.frame,
            prefix=f"{turn.address}/",
            effect_scope=f"{agent.frame.effect_scope}{agent.node.id}/{key}/",
            loop={"index": number, "count": None},
        )
        return frame, turn

    async def _record_model_step(
        self,
        agent: _Agent,
        frame: Frame,
        turn: Step,
        index: int,
        call: _ModelCall | None,
        tool_runs: dict[str, NodeRun],
    ) -> Step:
        """Record the model step for `call`, and add its tool runs to `tool_runs` by call id."""
        journal, node = self._journal, agent.node.body[0]
        step = journal.start_node_step(frame, node, [(turn.id, FEED)], [call.run] if call else ())
        response = self._build_response(agent, index, call, tool_runs) if call else None

        async def get_response(context: StepExecution, item: int) -> Json:
            return response

        if call and call.run.task.error:
            error = convert_error(call.run.task.error, journal.redactor, node, step.address, None)
            step, response = journal.update_step(step, status=StepStatus.FAILED, error=error), None
            if self._steps.failed_step and self._steps.failed_step.id == agent.step.id:
                self._steps.failed_step = step
        elif call:
            step = journal.update_step(
                step, messages=StepMessages(usage=model_runs.get_usage(call.run))
            )
        evaluation = await self._evaluator.evaluate_step(frame, node, step, get_response)
        record_evaluation(journal, step, evaluation)
        if evaluation.output is None:
            return step if step.error else journal.update_step(step, status=StepStatus.CANCELED)
        outputs = {
            name: PortItems(items, [-1] * len(items), parents)
            for name, (items, parents) in evaluation.output.ports.items()
        }
        return journal.set_outputs(step, node.ports, outputs)

    def _build_response(
        self, agent: _Agent, index: int, call: _ModelCall, tool_runs: dict[str, NodeRun]
    ) -> Json:
        tool_calls = []
        for run in call.tool_runs:
            call_id = f"call_{len(tool_runs) + 1}"
            tool_runs[call_id] = run
            inputs = model_runs.get_input_items(run, TOOL)
            arguments = inputs[0].json if inputs else {}
            tool_calls.append({"id": call_id, "name": run.placement.id, "arguments": arguments})
        response = self._journal.redactor.mask_json(
            model_runs.build_model_response(call.run, tool_calls)
        )
        results = self._journal.get_items((agent.step.id, "main")).items
        if not tool_calls and "schema" in agent.node.body[0].config and index < len(results):
            response["value"] = results[index].json.get("output", results[index].json)
        return response

    def _record_tool_step(self, frame: Frame, node: Node, run: NodeRun) -> Step:
        journal = self._journal
        step = journal.start_node_step(
            frame, node, journal.resolve_links(frame, node.inputs), [run]
        )
        self._steps.imported.append(ImportedStep(step.id, frame, node, ()))
        items = self._steps.graph.converter.convert_items(model_runs.get_output_items(run, TOOL))
        if run.task.error:
            error = convert_error(run.task.error, journal.redactor, node, step.address, 0)
            journal.update_step(step, messages=StepMessages(failed_items=[error]))
            items = items or [Item({"error": error.message})]
        parents: list[Any] = [0] * len(items)
        outputs = {"main": PortItems(items, [-1] * len(items), parents)}
        return journal.set_outputs(step, node.ports, outputs)


def _group_conversations(sub_runs: Sequence[NodeRun]) -> list[list[_ModelCall]]:
    """Return the model calls for each item of one agent run.

    A call continues the conversation that called a tool and whose prompt its own begins with.
    """
    conversations: list[list[_ModelCall]] = []
    unfinished: dict[int, str] = {}
    """The latest prompt of each conversation that awaits a call, by index."""
    latest = 0
    for run in sub_runs:
        if model_runs.is_model_run(run):
            prompt = model_runs.get_prompt(run)
            latest = next((i for i, start in unfinished.items() if prompt.startswith(start)), -1)
            if latest < 0:
                latest = len(conversations)
                conversations.append([])
            unfinished.pop(latest, None)
            conversations[latest].append(_ModelCall(run))
        elif conversations and (inputs := model_runs.get_input_items(run, TOOL)):
            # Since version 3, the tools of all items run after the model calls of all items.
            index: int = getattr(inputs[0].paired_item, "item", -1)
            has_index = run.task.metadata and run.task.metadata.preserve_source_overwrite
            index = (
                index
                if has_index and type(index) is int and index in range(len(conversations))
                else latest
            )
            conversations[index][-1].tool_runs.append(run)
            unfinished[index] = model_runs.get_prompt(conversations[index][-1].run)
    return conversations
