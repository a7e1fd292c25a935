"""The host functions of a module, `fetch`, `storage` and `credentials`, under the effect policy."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dejarun.common.errors import DejarunError, NodeError
from dejarun.common.items import Json, decode_json, encode_json
from dejarun.engine.control_exceptions import ConfirmationRequired, EffectBlocked
from dejarun.engine.effect_policies import SKIPPED, convert_to_node_error
from dejarun.engine.retry import create_timeout_error, run_with_timeout
from dejarun.engine.script_host import ScriptHost
from dejarun.engine.seeds import get_generator_key
from dejarun.engine.services import Services
from dejarun.modules.writes import ModuleWriteTracker, is_write
from dejarun.nodes.results import Effects
from dejarun.storage.store import History

if TYPE_CHECKING:
    from dejarun.engine.context import StepExecution
    from dejarun.nodes.context import Perform

SKIPPED_WRITE = "skipped-write"


class ModuleHost(ScriptHost):
    """Serves a JavaScript module's calls of `fetch`, `storage` and `credentials`.

    If `writes` is None, the module's execution ends at its first host call.
    """

    step: StepExecution

    def __init__(
        self,
        step: StepExecution,
        indexes: Sequence[int],
        variables: Mapping[str, Json],
        writes: ModuleWriteTracker | None,
    ) -> None:
        super().__init__(step, indexes, variables)
        self._writes = writes
        self._deadline = time.monotonic() + step.node.timeout if step.node.timeout else None
        self._stop_signal: BaseException | None = None

    async def run(self, code: str, rows: Json) -> Json:
        step, writes = self.step, self._writes
        clock_and_key = writes and (writes.clock, get_generator_key(writes.seed, step.address))
        reply = await self.send_request("module", (), code, rows, clock_and_key)
        if self._stop_signal:
            raise self._stop_signal
        return reply

    def get_error(self, number: int) -> NodeError:
        return self._errors[number]

    async def handle_host_call(self, question: str, arguments: list[Json]) -> object:
        if question not in ("fetch", "credential", "load", "store"):
            return await super().handle_host_call(question, arguments)
        if self._stop_signal:
            raise self._stop_signal
        step, writes = self.step, self._writes
        assert writes is not None
        if step.effects is Effects.PURE:
            step.warn(f"{step.node.type} says that it is pure, but it called the host.")
            step.effects = Effects.UNDECLARED
        try:
            value = await getattr(self, f"_handle_{question}")(writes, *arguments)
        except (EffectBlocked, ConfirmationRequired) as signal:
            # Unwinding the script keeps its worker and its log. Further host calls are refused.
            self._stop_signal = signal
            if isinstance(signal, ConfirmationRequired):
                step.add_note("This is the module's first write. Its later ones follow unasked.")
            raise NodeError("The step stops here.") from None
        except DejarunError:
            raise
        except Exception as cause:
            raise convert_to_node_error(cause) from None
        if value is SKIPPED:
            message = "This write was in doubt and was skipped, so it has no reply."
            raise NodeError(message, kind=SKIPPED_WRITE)
        return writes.clock, value

    async def _handle_fetch(
        self, writes: ModuleWriteTracker, request: Json, declared: bool | None
    ) -> Json:
        from dejarun.modules import fetch

        step = self.step
        writing = is_write(step, request["method"], declared)
        perform = self._apply_timeout(fetch.prepare_fetch(step, request, writing), writing)
        if not writing:
            writes.has_read = True
            return await step.perform_read(request, perform, item=self.indexes[0])
        try:
            reply = await self._send_write(writes, request, perform)
        except fetch.WriteRejected as refused:
            return refused.reply
        if reply is not SKIPPED and reply["fault"]:
            raise NodeError(reply["fault"], kind="bad-reply", retryable=False)
        return reply

    async def _handle_credential(self, writes: ModuleWriteTracker, name: str) -> Json:
        from dejarun.modules import fetch

        async def read_credential() -> Json:
            return fetch.describe_credential(self.step, name)

        return await self._read_local_state({"credential": name}, read_credential)

    async def _handle_load(self, writes: ModuleWriteTracker, key: str) -> Json:
        async def read_value() -> Json:
            return writes.get_replaced_value(key) or _wrap_stored_value(
                await self._get_history().module_values.get_value(*self._storage_scope, key)
            )

        return await self._read_local_state({"storage": "get", "key": key}, read_value)

    async def _read_local_state(self, request: Json, send: Perform) -> Json:
        return await self.step.perform_read(request, send, item=self.indexes[0], is_reusable=False)

    async def _handle_store(self, writes: ModuleWriteTracker, key: str, *value: Json) -> Json:
        """Store `value` under `key`, or delete the key if no value is passed."""
        services = self.step.services
        data = encode_json(services.secrets.mask_json(value[0])) if value else None
        if data and len(data) > (max_bytes := services.limits.request_bytes):
            message = f"The value is over {max_bytes:,} bytes (`limits.request_bytes`)."
            raise NodeError(message, kind="limit", retryable=False)

        async def write_value() -> Json:
            return _wrap_stored_value(
                await self._get_history().module_values.swap_value(*self._storage_scope, key, data)
            )

        request = {"storage": "set" if value else "delete", "key": key}
        await self._send_write(
            writes, {**request, "value": value[0]} if value else request, write_value
        )
        return None

    async def _send_write(
        self, writes: ModuleWriteTracker, request: Json, perform: Perform
    ) -> Json:
        step = self.step
        if step.effects is Effects.READS:
            step.warn(f"{step.node.type} is declared as only reading, but it writes.")
        return await writes.send_write(request, perform)

    @property
    def _storage_scope(self) -> tuple[str, str]:
        step = self.step
        return step.frame.workflow.name, step.node.id

    def _get_history(self) -> History:
        services: Services = self.step.services
        return services.history

    def _apply_timeout(self, perform: Perform, writing: bool) -> Perform:
        """Wrap `perform` in the node's `timeout`, which covers all requests of one item."""
        deadline = self._deadline
        if deadline is None:
            return perform

        async def perform_with_timeout() -> Json:
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                raise create_timeout_error(self.step)
            return await run_with_timeout(
                self.step, perform(), is_write=writing, remaining_seconds=remaining_seconds
            )

        return perform_with_timeout


def _wrap_stored_value(data: bytes | None) -> Json:
    """Wrap stored `data` in a mapping, to distinguish `null` from a missing key."""
    return {"found": False} if data is None else {"found": True, "value": decode_json(data)}
