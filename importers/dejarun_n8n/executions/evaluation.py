"""Executes an imported step with its requests intercepted, to derive what n8n does not record."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dejarun.common.errors import Failure, NodeError
from dejarun.common.items import Json
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import EffectBlocked, WriteRequest
from dejarun.engine.effect_policies import SKIPPED, BlockingPolicy
from dejarun.engine.execute import execute
from dejarun.engine.read_log import ReadRequest
from dejarun.engine.services import Services
from dejarun.engine.shared_state import SharedState
from dejarun.engine.state import Frame, RunContext, StepState
from dejarun.nodes.base import ActionNode, BatchNode
from dejarun.nodes.context import Perform
from dejarun.nodes.results import Output
from dejarun.records.entries import Step
from dejarun.replay.shared_state import FixedStateSource
from dejarun.secrets.dry_run import is_dry_run
from dejarun.workflow.model import Node, Workflow
from dejarun_n8n.executions.journal import Journal

MAX_EVALUATION_SECONDS = 20
"""The time that one import spends on the JavaScript of n8n's nodes."""

FindResponse = Callable[[StepExecution, int], Awaitable[Json]]
"""Returns the response to the request for the item at an index, or None if it is unknown."""


class Request(NamedTuple):
    item: int
    write_key: str | None
    """None for a read."""
    request: Json
    response: Json


@dataclass
class Evaluation:
    context: StepExecution
    requests: list[Request] = field(default_factory=list)
    output: Output | None = None
    error: Failure | None = None


class Evaluator:
    def __init__(
        self,
        services: Services,
        journal: Journal,
        workflow: Workflow,
        run_variable: dict[str, Json],
    ) -> None:
        self._services = services
        self._journal = journal
        self._run_variable = run_variable
        self._invalid_ids = {problem.node for problem in workflow.errors}
        self._remaining_seconds: float = MAX_EVALUATION_SECONDS
        self.has_timed_out = False

    async def evaluate_step(
        self,
        frame: Frame,
        node: Node,
        step: Step,
        find_response: FindResponse | None = None,
        *,
        is_limited: bool = True,
    ) -> Evaluation:
        """Execute `node` on the input of `step`. Nothing is sent.

        If `is_limited`, it counts towards MAX_EVALUATION_SECONDS, after which the result is empty.
        """
        journal = self._journal
        requests: list[Request] = []
        policy = _InterceptingPolicy(requests, find_response)
        run_context = RunContext(self._services, journal.step_index, policy, self._run_variable)
        state_source = FixedStateSource({}, {})
        run_context.create_shared_state = lambda: SharedState(state_source, journal.payloads)
        items = journal.get_items(*step.inputs).items
        context = _OfflineExecution(
            run_context, frame, node, step.id, step.inputs, items, step.clock, step.seed
        )
        evaluation = Evaluation(context, requests)
        is_limited = is_limited and not node.compiled_config.is_literal
        if node.id in self._invalid_ids:
            return evaluation
        if is_limited and self._remaining_seconds <= 0:
            self.has_timed_out = True
            return evaluation
        start, token = time.monotonic(), is_dry_run.set(True)
        try:
            with suppress(EffectBlocked):
                async with asyncio.timeout(self._remaining_seconds if is_limited else None):
                    evaluation.output = await execute(context)
        except NodeError as error:
            evaluation.error = context.build_failure(error)
        except TimeoutError:
            self.has_timed_out = True
        finally:
            is_dry_run.reset(token)
            self._remaining_seconds -= time.monotonic() - start if is_limited else 0
        return evaluation


class _OfflineExecution(StepExecution):
    async def get_handle(self, node: str) -> Any:
        raise EffectBlocked

    async def wait_before_retry(self, seconds: float) -> None:
        pass

    async def acquire_rate_limit(
        self, seconds: float
    ) -> AbstractAsyncContextManager[Callable[[], None]]:
        return nullcontext(lambda: None)


class _InterceptingPolicy(BlockingPolicy):
    """Collects the requests of a step. It never calls `send`."""

    def __init__(self, requests: list[Request], find_response: FindResponse | None) -> None:
        self._requests = requests
        self._find_response = find_response

    async def check_writes(self, step: StepState, writes: Sequence[WriteRequest] | None) -> None:
        # Other node types could access an external system without the policy.
        if writes is None and not step.node.is_implicit:
            await super().check_writes(step, writes)

    async def perform_read(self, step: StepState, read: ReadRequest, send: Perform) -> Json:
        return await self._intercept_request(step, read.item, None, read.request)

    async def perform_write(self, step: StepState, write: WriteRequest, send: Perform) -> Json:
        return await self._intercept_request(step, write.item, write.key, write.request)

    async def _intercept_request(
        self, step: StepState, item: int, write_key: str | None, request: Json
    ) -> Json:
        assert isinstance(step, StepExecution)
        response = await self._find_response(step, item) if self._find_response else None
        self._requests.append(Request(item, write_key, request, response))
        if step.node.is_implicit and response is not None:
            return response
        node_type = step.node.node_type
        if isinstance(node_type, BatchNode) or (
            isinstance(node_type, ActionNode) and not _is_paginated(step, node_type, item)
        ):
            return SKIPPED  # so that the other items make their requests too
        raise EffectBlocked


def get_item_config(step: StepState, node_type: ActionNode[Any], item: int) -> Any:
    """Return the validated config of the input item at index `item`."""
    assert step.resolved
    return node_type.validate(step.resolved[item if len(step.resolved) > 1 else 0])


def _is_paginated(step: StepState, node_type: ActionNode[Any], item: int) -> bool:
    return node_type.is_paginated(get_item_config(step, node_type, item))
