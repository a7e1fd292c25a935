"""The effect policy of a replay, which answers requests from the record."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Sequence

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, compute_fingerprint, decode_json
from dejarun.engine.control_exceptions import WriteRequest
from dejarun.engine.effect_policies import SKIPPED
from dejarun.engine.read_log import ReadRequest
from dejarun.engine.state import EffectPolicy, StepState
from dejarun.nodes.base import BatchNode, HandleNode, ScriptedNode
from dejarun.nodes.context import Perform
from dejarun.nodes.results import Effects
from dejarun.records.effects import Effect
from dejarun.records.usage import ModelAnswer
from dejarun.replay.answers import AnswerComparison, index_read_responses, load_response
from dejarun.replay.source import Exchange, ReplaySource
from dejarun.replay.state import get_full_index
from dejarun.replay.step import ReplayedRequest, ReplayExecution


class _EqualRequests:
    """The recorded exchanges that have an identical request, as a queue of responses to it."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self.by_item: dict[tuple[str, int], deque[Exchange]] = {}
        self._used: set[Exchange] = set()
        self._unused: deque[Exchange] | None = None
        self._repeatable: Exchange | None = None

    def take_exchange(self, step: str, item: int, reused_steps: Container[str]) -> Exchange | None:
        """Consume and return the recorded exchange that answers the request of `item` in `step`.

        Prefer an exchange of the same item, then any unused one. If all are used, repeat the last
        if it is a write or all have the same response, and otherwise return None.
        """
        if self._unused is None:
            self._unused = deque(self._select_candidates())
        queue = self.by_item.get((step, item))
        if not queue:
            queue = self._unused
            while queue and (queue[0] in self._used or queue[0].step in reused_steps):
                queue.popleft()
        if not queue:
            return self._repeatable
        self._used.add(queue[0])
        return queue.popleft()

    def _select_candidates(self) -> list[Exchange]:
        done = [exchange for exchange in self.exchanges if exchange.outcome == "done"]
        candidates = (
            [exchange for exchange in done if exchange.is_current] or done or self.exchanges
        )
        if candidates[0].is_write or len({exchange.response for exchange in candidates}) == 1:
            self._repeatable = candidates[-1]
        return candidates


class ReplayPolicy(EffectPolicy):
    """Answers requests with recorded responses. Only the reads of live nodes are sent."""

    matcher = None

    def __init__(self, source: ReplaySource) -> None:
        self.reused_steps: set[str] = set()
        """The recorded addresses of the reading and writing steps that were not executed."""
        self._source = source
        self._requests: dict[tuple[bool, str], _EqualRequests] | None = None
        self._read_responses: dict[tuple[str, int], bytes] | None = None

    async def check_writes(self, step: StepState, writes: Sequence[WriteRequest] | None) -> None:
        assert isinstance(step, ReplayExecution)
        # Only these node types are known to pass all their I/O through the policy.
        is_mediated = step.node.is_implicit or isinstance(
            step.node.node_type, HandleNode | ScriptedNode
        )
        if writes is not None or is_mediated or step.effects is Effects.UNDECLARED:
            return
        if not (step.is_live and step.effects is Effects.READS):
            raise step.mark_unverified()

    async def list_settled_effects(self, step: StepState) -> list[Effect]:
        return []

    def is_edited_since(self, entry: Effect) -> bool:
        return False

    async def perform_read(self, step: StepState, read: ReadRequest, send: Perform) -> Json:
        assert isinstance(step, ReplayExecution)
        if step.is_live:
            self._record_request(step, False, read.item, "", read.request, None)
            return await self._perform_live_read(step, read, send)
        if isinstance(step.node.node_type, HandleNode) and self._source.record:
            # The request names only the node, so the config decides whether it is the same.
            if await has_recorded_config(step):
                return None
            request = step.resolved[0] if step.resolved else read.request
            self._record_request(step, False, read.item, "", request, None)
            raise step.mark_unverified()
        return await self._answer_request(step, False, read.item, "", read.request)

    async def perform_write(self, step: StepState, write: WriteRequest, send: Perform) -> Json:
        assert isinstance(step, ReplayExecution)
        return await self._answer_request(step, True, write.item, write.key, write.request)

    async def _perform_live_read(
        self, step: ReplayExecution, read: ReadRequest, send: Perform
    ) -> Json:
        replay, secrets = step.replay, step.services.secrets
        if not (read.is_billed or replay.is_estimate):
            return secrets.mask_json(await send())
        index = get_full_index(read.item, step.input_gaps)
        recorded = await self._load_recorded_response(step, index)
        old = None if recorded is None else ModelAnswer.from_response(recorded)
        comparison = AnswerComparison(step.address, index, old, None)
        if replay.is_estimate:
            if read.is_billed:
                replay.answers.append(comparison)
            if recorded is None:
                raise step.mark_unverified(read.item)
            return recorded
        try:
            response = secrets.mask_json(await send())
        except NodeError as error:
            replay.answers.append(comparison._replace(error=secrets.mask_text(error.message)))
            raise
        replay.answers.append(comparison._replace(new=ModelAnswer.from_response(response)))
        return response

    async def _load_recorded_response(self, step: ReplayExecution, index: int) -> Json:
        """Return the recorded response for the item at `index` of `step`.

        Return None if there is none, or if the number of input items differs from the record.
        """
        record, recorded = self._source.record, step.recorded
        if record and recorded and step.has_own_input:
            by_id = record.step_index.by_id
            recorded_count = sum(by_id[id].count_items(port) for id, port in recorded.inputs)
            if recorded_count != len(step.all_items or step.items) + len(step.input_gaps):
                return None
        if self._read_responses is None:
            self._read_responses = index_read_responses(await self._source.list_exchanges())
        ref = self._read_responses.get((step.recorded_address, index))
        return await load_response(step.run_context.step_index.payloads, ref)

    async def _answer_request(
        self, step: ReplayExecution, is_write: bool, item: int, key: str, request: Json
    ) -> Json:
        exchange = None
        if self._requests is None:
            self._requests = _index_exchanges(await self._source.list_exchanges())
        if equal_requests := self._requests.get((is_write, compute_fingerprint(request))):
            exchange = equal_requests.take_exchange(step.recorded_address, item, self.reused_steps)
        self._record_request(step, is_write, item, key, request, exchange)
        if exchange is None:
            raise step.mark_unverified(item)
        for warning in exchange.warnings:
            step.warn(warning)
        if exchange.outcome == "done" and isinstance(step.node.node_type, BatchNode):
            return SKIPPED  # its response only identifies the items, which may differ elsewhere
        if exchange.response is not None:
            payloads = step.run_context.step_index.payloads
            return await payloads.load_payload(exchange.response, decode_json)
        if exchange.outcome == "skipped":
            return SKIPPED
        if exchange.outcome == "in-doubt":
            message = "An earlier try of this write may have happened."
            raise NodeError(exchange.error.message if exchange.error else message, in_doubt=True)
        # A module gets the response to a rejected write, and the ledger does not store that.
        if exchange.error and not (is_write and isinstance(step.node.node_type, ScriptedNode)):
            raise exchange.error.to_node_error()
        raise step.mark_unverified(item)

    def _record_request(
        self,
        step: ReplayExecution,
        is_write: bool,
        item: int,
        key: str,
        request: Json,
        exchange: Exchange | None,
    ) -> None:
        """Append `request` to `step.requests`. Raises NodeError if `item` is already unverified."""
        if step.is_unverified or item in step.unverified_items:
            raise step.mark_unverified(item)
        step.requests.append(
            ReplayedRequest(
                is_write,
                step.address,
                step.recorded_address,
                item,
                (step.effect_scope, key),
                request,
                exchange,
                step.is_live and not is_write,
            )
        )


async def has_recorded_config(step: ReplayExecution) -> bool:
    """Return whether `step` resolved its config to that of its recorded step."""
    recorded = step.recorded
    if not (recorded and recorded.config and step.resolved and recorded.type == step.node.type):
        return False
    config = await step.run_context.step_index.payloads.load_payload(recorded.config, decode_json)
    return compute_fingerprint(config) == compute_fingerprint(step.resolved)


def _index_exchanges(exchanges: Sequence[Exchange]) -> dict[tuple[bool, str], _EqualRequests]:
    index: dict[tuple[bool, str], _EqualRequests] = {}
    for exchange in exchanges:
        key = exchange.is_write, exchange.fingerprint
        equal_requests = index.get(key) or index.setdefault(key, _EqualRequests())
        equal_requests.exchanges.append(exchange)
        if exchange.is_current:
            item_key = exchange.step, exchange.item
            equal_requests.by_item.setdefault(item_key, deque()).append(exchange)
    return index
