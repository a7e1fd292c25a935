"""The result of replaying one run. It is never stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

import msgspec

from dejarun.common.errors import Failure
from dejarun.common.items import Item, Json, decode_json
from dejarun.engine import evaluation
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.shared_state import SharedState
from dejarun.engine.state import EffectPolicy, Frame, RunContext
from dejarun.engine.variables import Variables
from dejarun.nodes.base import ListNode
from dejarun.records.entries import Step
from dejarun.records.usage import Usage
from dejarun.replay.answers import AnswerComparison, AnswerComparisonJson
from dejarun.replay.shared_state import ReplayedStateSource
from dejarun.replay.step import ReplayedRequest
from dejarun.replay.writes import WriteChange, WriteChangeJson
from dejarun.workflow.model import Node

ReplayVerdict = Literal["same", "changed", "fixed", "broken", "still-failing", "unverified"]


@dataclass(slots=True)
class ReplayedStep:
    """One step of a replay. Its input and output omit failed and unverified items."""

    run_context: RunContext
    frame: Frame
    node: Node
    step: Step
    """The in-memory record, with the clock, seed, variables, ports and messages."""
    recorded: Step | None
    """The corresponding step of the recorded run."""
    is_reused: bool = False
    """Whether the recorded result was used, because nothing that the step reads has changed."""
    is_changed: bool = False
    """Whether the output differs from that of `recorded`."""
    has_partial_input: bool = False
    is_unverified: bool = False
    """Whether some or all of its output is unknown, for a reason other than its own failure."""
    failures: Sequence[Failure] = ()
    requests: Sequence[ReplayedRequest] = ()
    """The reads and writes of an executed step."""
    resolved_config: list[Json] | None = None
    trigger_items: list[Item] | None = None

    @property
    def address(self) -> str:
        return self.step.address

    @property
    def swallowed_errors(self) -> Sequence[Failure]:
        return self.step.messages.swallowed_errors if self.step.messages else ()

    async def load_input(self) -> list[Item]:
        if self.trigger_items is not None:
            return self.trigger_items
        return await self.run_context.step_index.load_items(self.step.inputs)

    async def load_outputs(self) -> dict[str, list[Item]]:
        step_index = self.run_context.step_index
        return {
            port: await step_index.load_port_items(self.step, port) for port in self.step.outputs
        }

    async def load_config(self) -> list[Json] | None:
        """Return the resolved config for each input item, or one config that applies to all.

        An entry is None if it failed. The result is None if the step resolved no config.
        """
        if not self.is_reused or self.step.reason:
            return self.resolved_config
        if self.step.config:
            payloads = self.run_context.step_index.payloads
            config: list[Json] = await payloads.load_payload(self.step.config, decode_json)
            return config
        compiled_config = self.node.compiled_config
        if not compiled_config.expressions:
            return [self.node.config]
        context = await self.create_step_context()
        count = 1 if isinstance(self.node.node_type, ListNode) else len(context.items) or 1
        configs = await evaluation.resolve_config(context, compiled_config, range(count))
        return compiled_config.strip_errors([c if type(c) is dict else None for c in configs])

    async def create_step_context(
        self, policy: EffectPolicy | None = None, node: Node | None = None
    ) -> StepExecution:
        """Create a context that executes this step again, with the same input and environment.

        It has the step's variables, clock, seed and earlier steps. `policy` defaults to
        `BlockingPolicy`. `node` replaces the draft's node.
        """
        shared, step, outer = self.run_context, self.step, self.frame
        variables = Variables(outer.workflow.variables, shared.step_index.payloads)
        await variables.restore_snapshot(step.variables)
        frame = Frame(
            outer.workflow, variables, outer.prefix, outer.effect_scope, outer.loop, outer.depth
        )
        run_context = RunContext(
            shared.services, shared.step_index, policy or BlockingPolicy(), shared.run
        )
        run_context.create_shared_state = lambda: SharedState(
            ReplayedStateSource(shared), shared.step_index.payloads
        )
        items = await self.load_input()
        return StepExecution(
            run_context,
            frame,
            node or self.node,
            step.id,
            step.inputs,
            items,
            step.clock,
            step.seed,
        )


class ReplayFailureJson(TypedDict):
    step: str
    item: int | None
    message: str
    line: int | None


class ReplayResultJson(TypedDict):
    run: str
    verdict: ReplayVerdict
    failures: list[ReplayFailureJson]
    writes: list[WriteChangeJson]
    unverified: list[str]
    """The steps that depend on a response that was not recorded."""
    answers: NotRequired[list[AnswerComparisonJson]]
    """The model calls of `--live`."""
    usage: NotRequired[Usage | None]


@dataclass(slots=True)
class ReplayResult:
    run: str
    verdict: ReplayVerdict
    failures: list[Failure] = field(default_factory=list)
    """Every failure that would stop a real run, in the order of execution."""
    writes: list[WriteChange] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    """The addresses of the steps whose output is wholly or partly unknown."""
    unsent_reads: list[ReplayedRequest] = field(default_factory=list)
    """The reads that the run did not make."""
    live_read_count: int = 0
    answers: list[AnswerComparison] = field(default_factory=list)
    """The answers of the live model calls, each with the recorded one."""
    usage: Usage | None = None
    """The usage of the live model calls."""
    has_output_changed: bool = False
    """Whether the items that no node consumes, or the response to the caller, have changed."""
    recorded_error: Failure | None = None
    is_complete: bool = True
    """False if the time budget or `stop_after` ended the replay before the end of the run."""
    executed_count: int = 0
    """The number of steps that were executed, and not reused."""
    steps: Mapping[str, ReplayedStep] = field(default_factory=dict, repr=False)
    """The replayed steps by address, in order of completion. Cleared in a replay of many runs."""

    @property
    def ok(self) -> bool:
        return not self.failures

    def to_json(self) -> ReplayResultJson:
        serialized: ReplayResultJson = {
            "run": self.run,
            "verdict": self.verdict,
            "failures": [
                {"step": each.step, "item": each.item, "message": each.message, "line": each.line}
                for each in self.failures
            ],
            "writes": [write.to_json() for write in self.writes],
            "unverified": self.unverified,
        }
        if self.answers:
            serialized["answers"] = msgspec.to_builtins([each.to_json() for each in self.answers])
            serialized["usage"] = msgspec.to_builtins(self.usage)
        return serialized
