"""The engine's implementation of `dejarun.nodes.StepContext`, which documents its methods."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property
from typing import Any

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, compute_fingerprint
from dejarun.common.rate_limit import RateLimiter
from dejarun.engine import evaluation
from dejarun.engine.control_exceptions import EffectBlocked
from dejarun.engine.handles import find_handle_node, resolve_handle_config
from dejarun.engine.lookups import NodeLookup
from dejarun.engine.node_definition import NodeView
from dejarun.engine.read_log import ReadRequest
from dejarun.engine.state import NodeOutputSource, StepState, current_item
from dejarun.nodes.binary import is_content_missing
from dejarun.nodes.context import FlowControl, Perform
from dejarun.nodes.results import Output
from dejarun.workflow.model import Node

_MISSING_CONTENT = "The imported run has the metadata of this binary data, but not its content."


class StepExecution(StepState):
    """A step's state, with the operations that evaluate expressions and perform effects."""

    prefetched_configs: list[Json] | None = None
    """The resolved config of each item, if `config_prefetch.py` has evaluated it in advance."""

    @cached_property
    def definition(self) -> NodeView:
        return NodeView(self)

    @property
    def control(self) -> FlowControl:
        if self.run_context.create_control is None:
            raise EffectBlocked
        return self.run_context.create_control(self)

    def resolve_node_outputs(self, name: str) -> NodeOutputSource:
        return NodeLookup(self, name)

    def handle_item_error(self, output: Output, index: int, error: NodeError) -> None:
        if not self.frame.workflow.is_n8n or not super().continues_after_errors:
            super().handle_item_error(output, index, error)
            return
        from dejarun.engine.n8n.failed_items import select_failure_port

        handled = Output()
        super().handle_item_error(handled, index, error)
        [(items, _)] = handled.ports.values()
        if port := select_failure_port(self.node, index, (self.input_sizes or [1])[0]):
            output.add(items[0], index, port)

    def attach_error(self, item: Item, error: NodeError) -> Item:
        failed_item = super().attach_error(item, error)
        if not self.frame.workflow.is_n8n:
            return failed_item
        from dejarun.engine.n8n.failed_items import convert_failed_item

        return convert_failed_item(self.node, item, failed_item.json["error"], error)

    async def evaluate_field(
        self, *field: str | int, item: int | None = None, names: Mapping[str, Json] | None = None
    ) -> Json:
        index = current_item.get() if item is None else item
        return (await evaluation.resolve_field(self, field, [index], names))[0]

    async def evaluate_for_items(self, *field: str | int, items: Sequence[int]) -> list[Json]:
        return await evaluation.resolve_config(self, self.node.compile_field(field), items)

    async def run_script(self, field: str, *, each: bool) -> Output:
        return await evaluation.run_script(self, field, each)

    async def call_sandbox_function(self, name: str, *arguments: Json) -> Json:
        from dejarun.engine.sandbox_functions import call_sandbox_function

        return await call_sandbox_function(self, name, arguments)

    async def perform_read(
        self,
        request: Json,
        send: Perform,
        *,
        item: int | None = None,
        is_reusable: bool = True,
        is_billed: bool = False,
    ) -> Json:
        index = current_item.get() if item is None else item
        read = ReadRequest(index, self.services.secrets.mask_json(request), is_reusable, is_billed)
        return await self.run_context.policy.perform_read(self, read, send)

    async def perform_write(self, item: int, request: Json, perform: Perform, nth: int = 0) -> Json:
        return await self.run_context.policy.perform_write(
            self, self.build_write_request(item, request, nth), perform
        )

    async def acquire_rate_limit(
        self, seconds: float
    ) -> AbstractAsyncContextManager[Callable[[], None]]:
        key = "rate_limiter", self.frame.workflow.name, self.node.id
        limiter = await self.services.resources.get_or_open(key, lambda: nullcontext(RateLimiter()))
        return limiter.acquire_slot(seconds)

    async def get_handle(self, node: str) -> Any:
        # A resume or re-run does not execute the handle's node. It calls only `open`.
        provider_node, node_type = find_handle_node(self.frame.workflow, node)
        provider = self if provider_node is self.node else self._create_provider(provider_node)
        raw_config = await resolve_handle_config(provider, self)
        await self.frame.variables.load_values()  # `NodeView.get_first_expression` reads them
        key = self.frame.workflow.file, provider_node.id, compute_fingerprint(raw_config)
        return await self.run_context.handles.get_or_open(
            key, lambda: node_type.open(node_type.config.model_validate(raw_config), provider)
        )

    @property
    def is_reopening(self) -> bool:
        return self.resolved is None

    def store_bytes(self, data: bytes) -> str:
        return self.run_context.step_index.payloads.put_payload(data).hex()

    async def load_bytes(self, id: str) -> bytes:
        if is_content_missing(id):
            self.add_note(_MISSING_CONTENT)
            raise self._build_missing_content_error()
        return await self.run_context.step_index.payloads.load_payload(bytes.fromhex(id), bytes)

    def _build_missing_content_error(self) -> BaseException:
        if self.run_context.create_control is None:
            return EffectBlocked()
        return NodeError(_MISSING_CONTENT, kind="no-binary", retryable=False)

    def _create_provider(self, node: Node) -> StepExecution:
        """Create the step in which `node` opens its handle. It shares this step's messages."""
        provider = StepExecution(
            self.run_context, self.frame, node, self.id, (), [Item({})], self.clock, self.seed
        )
        provider.has_own_input = False
        provider.messages = self.get_messages()
        return provider
