"""The effect policy of a debugged run: `LivePolicy`, with a stop before writes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from dejarun.common.items import Json
from dejarun.debug.breakpoints import Breakpoints
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import WriteRequest
from dejarun.engine.effect_policies import LivePolicy
from dejarun.engine.state import StepState
from dejarun.nodes.context import Perform


class BreakpointPolicy(LivePolicy):
    """An effect policy that stops the debugger before a step sends writes.

    It stops once for all writes of a step if they are known in advance, else before each write.
    """

    def __init__(
        self,
        base_policy: LivePolicy,
        breakpoints: Breakpoints,
        stop: Callable[[StepExecution, Sequence[WriteRequest]], Awaitable[None]],
    ) -> None:
        super().__init__(base_policy.history, base_policy.recorder)
        self._breakpoints = breakpoints
        self._stop = stop
        self._checked_step: StepState | None = None

    async def check_writes(self, step: StepState, writes: Sequence[WriteRequest] | None) -> None:
        await super().check_writes(step, writes)
        if writes:
            self._checked_step = step
            await self._stop_before_unsent(step, writes)

    async def perform_write(self, step: StepState, write: WriteRequest, send: Perform) -> Json:
        if step is not self._checked_step:
            await self._stop_before_unsent(step, [write])
        return await super().perform_write(step, write, send)

    async def _stop_before_unsent(self, step: StepState, writes: Sequence[WriteRequest]) -> None:
        if self._breakpoints.before_write:
            settled_keys = {
                entry.key for entry in await self.list_effects(step.effect_scope) if entry.settled
            }
            if unsent := [write for write in writes if write.key not in settled_keys]:
                assert isinstance(step, StepExecution)
                await self._stop(step, unsent)
