"""The single code path that executes a node, in a run, resume, re-run, preview or test."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import nullcontext
from types import CoroutineType
from typing import Any, cast

from pydantic import ValidationError

from dejarun.common.errors import DejarunError, NodeError
from dejarun.common.garbage_collection import pause_collections
from dejarun.common.items import Item, Json
from dejarun.engine import evaluation
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import CanceledAfterWrite, EffectBlocked, WriteRequest
from dejarun.engine.effect_policies import SKIPPED, convert_to_node_error
from dejarun.engine.parallel import run_concurrently
from dejarun.engine.retry import run_with_retry, run_with_timeout
from dejarun.engine.sizes import encode_within_limit
from dejarun.engine.state import current_item
from dejarun.nodes.base import (
    ActionNode,
    BatchNode,
    ControlNode,
    HandleNode,
    ItemNode,
    ItemResult,
    ListNode,
    NodeType,
    ScriptedNode,
)
from dejarun.nodes.discovery import DiscoveryNode
from dejarun.nodes.results import Effects, Output, Routed
from dejarun.workflow.validation import iter_validation_issues

_FIRST_ITEM_ONLY = range(1)
_MAX_COLLECTED_ITEMS = 2000
"""Above this item count, garbage collection is paused during a synchronous node."""
_NO_WAIT = nullcontext(lambda: None)
_PURE = Effects.PURE  # enum attribute access is slow, and every step reads this one


def get_skip_reason(step: StepExecution) -> str | None:
    node = step.node
    if node.disabled:
        return "disabled"
    if not step.items and node.when_empty == "skip" and not node.is_trigger:
        return "no input items"
    return None


async def execute(step: StepExecution) -> Output:
    """Execute the node of `step` on the step's items, and return its output.

    Raises NodeError on failure, or a control exception if the effect policy stops the step.
    """
    node = step.node
    node_type = node.node_type
    assert node_type is not None, "a node with validation errors is never executed"
    if get_skip_reason(step):
        passed = Output()
        passed.ports[node.ports[0]] = step.items, list(range(len(step.items)))
        return passed
    if node.execute_once and len(step.items) > 1:
        return await _execute_first_item(step)
    has_placeholder_input = not step.items and not node.is_trigger
    if has_placeholder_input:
        step.has_own_input = False
        if not isinstance(node_type, ListNode) or node.is_block:
            step.items = [Item({})]
    try:
        if len(step.items) > _MAX_COLLECTED_ITEMS and _is_synchronous(step, node_type):
            with pause_collections():  # the items' configs are freed before it ends
                output = await _dispatch_by_node_type(step, node_type)
        else:
            output = await _dispatch_by_node_type(step, node_type)
    except DejarunError:
        raise
    except Exception as cause:
        error = convert_to_node_error(cause)
        if not step.is_error_handled(error):
            raise error from None
        output = Output()
        for index in range(len(step.items) or 1):
            step.handle_item_error(output, index, error)
    if node.always_output and not output.ports.get(node.ports[0], ([], []))[0]:
        step.ends = None
        output.ports[node.ports[0]] = [Item({})], [list(range(len(step.items)))]
    if has_placeholder_input:
        step.ends = None
        for _, parents in output.ports.values():
            parents[:] = [[] for _ in parents]
    for port, (produced, _) in output.ports.items():
        step.check_item_count(len(produced))
        output.encoded_ports[port] = encode_within_limit(
            produced, step.services.limits.output_bytes, "output"
        )
    if node.save_as:
        output_values = [
            item.json for port in node.ports[:1] for item in output.ports.get(port, ([],))[0]
        ]
        step.set_variable(
            node.save_as, output_values[0] if len(output_values) == 1 else output_values
        )
    return output


def _is_synchronous(step: StepExecution, node_type: NodeType[Any]) -> bool:
    """Whether the step waits for nothing but the evaluation of its expressions."""
    return isinstance(node_type, ItemNode) and step.node.retry is None


async def _execute_first_item(step: StepExecution) -> Output:
    step.all_items = all_items = step.items
    step.items = all_items[:1]
    try:
        return await execute(step)
    finally:
        step.items, step.all_items = all_items, None


async def _dispatch_by_node_type(step: StepExecution, node_type: NodeType[Any]) -> Output:
    if step.minimum_effects is not _PURE:
        step.effects = step.effects.get_stricter(step.minimum_effects)
    configs = await _resolve_configs(step, node_type)
    if isinstance(node_type, ItemNode):
        if step.effects is not _PURE:
            await step.run_context.policy.check_writes(step, None)
        return await _execute_item_node(step, node_type, configs)
    if isinstance(node_type, ActionNode):
        return await _execute_action_node(step, node_type, configs)
    if isinstance(node_type, BatchNode):
        from dejarun.engine.batches import write_batches

        return await write_batches(step, node_type, configs)
    if isinstance(node_type, ControlNode):
        if step.run_context.create_control is None:
            raise EffectBlocked
    elif step.effects is not _PURE:
        await step.run_context.policy.check_writes(step, None)
    if not isinstance(node_type, ListNode):
        assert isinstance(node_type, ScriptedNode)
        return await node_type.execute(configs, step)

    def run_attempt() -> Any:
        return run_with_timeout(step, node_type.execute(configs[0], step.items, step))

    # A loop retries each iteration by itself.
    output: Output = await (
        run_attempt() if step.node.body else run_with_retry(step, None, run_attempt)
    )
    if isinstance(node_type, HandleNode):
        step.state = {"handle": f"[live handle: {node_type.name}]"}
    return output


async def _resolve_configs(step: StepExecution, node_type: NodeType[Any]) -> list[Any]:
    """Resolve and validate the node's config, and return one for each item.

    An error that `on_error` handles replaces its item's config. Any other error is raised here,
    before the step performs an effect.
    """
    node, count = step.node, len(step.items)
    is_list_node = isinstance(node_type, ListNode)
    if node.compiled_config.is_literal:
        step.resolved = [node.config]
        return [_validate_config(node_type, node.config)] * (1 if is_list_node else count)
    indexes = _FIRST_ITEM_ONLY if is_list_node else range(count)
    if step.prefetched_configs:
        raw_configs = step.prefetched_configs[: len(indexes)]
    else:
        raw_configs = await evaluation.resolve_config(step, node.compiled_config, indexes)
    try:
        configs = list(map(node_type.validate, raw_configs))
    except ValidationError:
        configs = [
            _validate_config(node_type, raw) if type(raw) is dict else raw for raw in raw_configs
        ]
        for index, config in enumerate(configs):
            if type(config) is NodeError:
                config.item = index if step.items else None
                if is_list_node or not step.is_error_handled(config):
                    raise config from None
                raw_configs[index] = None
    if is_list_node and count > 1 and node.compiled_config.reads_item and not node.is_implicit:
        step.warn(f"The config reads one item, and there are {count}: the first one's was used.")
    resolved = node.compiled_config.strip_errors(raw_configs)
    if step.effects is not _PURE:  # the config of a pure node is not recorded
        encode_within_limit(resolved, step.services.limits.output_bytes, "resolved config")
    step.resolved = resolved
    return configs


def _validate_config(node_type: NodeType[Any], raw: Json) -> Any:
    try:
        return node_type.validate(raw)
    except ValidationError as error:
        path, _, message, _ = next(iter_validation_issues(error, node_type.config, raw))
        summary = "the resolved config is not valid"
        message = f"The resolved config is not valid. {message}"
        return NodeError(message, kind="bad-config", summary=summary, field=path, retryable=False)


async def _execute_item_node(
    step: StepExecution, node_type: ItemNode[Any], configs: list[Any]
) -> Output:
    output = Output()
    retries = step.node.retry is not None

    async def run_attempt() -> ItemResult:
        result = node_type.execute(config, item, step)
        return await result if isinstance(result, Coroutine) else result

    for index, item in enumerate(step.items):
        config = configs[index]
        try:
            if type(config) is NodeError:
                raise config
            produced = (
                await run_with_retry(step, index, run_attempt)
                if retries
                else node_type.execute(config, item, step)
            )
            if type(produced) is CoroutineType:
                produced = await produced
        except Exception as error:
            step.handle_item_error(output, index, convert_to_node_error(error))
            continue
        if type(produced) is Item:
            output.add(produced, index)
        elif type(produced) is Routed:
            output.add(produced.item, index, produced.port)
        else:
            for entry in cast(list[Item | Routed], produced):
                if isinstance(entry, Routed):
                    output.add(entry.item, index, entry.port)
                else:
                    output.add(entry, index)
    return output


async def _execute_action_node(
    step: StepExecution, node_type: ActionNode[Any], configs: list[Any]
) -> Output:
    items, policy = step.items, step.run_context.policy
    if isinstance(node_type, DiscoveryNode):
        await _prepare_discovery_step(step, node_type, configs)
    step.write_indexes = writes = _build_write_requests(step, node_type, configs)
    await policy.check_writes(step, list(writes.values()))
    results: list[list[Item] | NodeError] = list(configs)
    valid_configs = [config for config in configs if not isinstance(config, NodeError)]
    concurrency = node_type.get_concurrency(valid_configs[0]) if valid_configs else 1
    partial_failures: dict[int, Sequence[tuple[Item, NodeError]]] = {}

    async def execute_item(index: int) -> None:
        config, item, write = configs[index], items[index], writes.get(index)
        if isinstance(config, NodeError):
            return
        current_item.set(index)

        def perform_with_policy(on_start: Callable[[], None]) -> Awaitable[Json]:
            def perform_action() -> Any:
                on_start()
                return run_with_timeout(
                    step, node_type.execute(config, item, step), is_write=write is not None
                )

            if write:
                return policy.perform_write(step, write, perform_action)
            if step.read_log:
                step.read_log.discard_try(index, only_last_read=step.checkpoint is not None)
            if node_type.is_paginated(config):
                return cast(Awaitable[Json], perform_action())
            return step.perform_read(
                _build_read_request(step, node_type, config, index),
                perform_action,
                is_billed=node_type.is_billed,
            )

        async def run_attempt() -> list[Item]:
            # Wait before recording the intent, so that a crash while waiting leaves no doubt.
            seconds = node_type.get_min_interval(config)
            try:
                async with (
                    await step.acquire_rate_limit(seconds) if seconds else _NO_WAIT as on_start
                ):
                    response = await perform_with_policy(on_start)
            except CanceledAfterWrite as canceled:
                if len(items) > 1:
                    raise
                step.canceled, response = True, canceled.reply  # its work is done, so let it finish
            if response is SKIPPED:
                return [item]
            if failures := node_type.get_partial_failures(config, item, response):
                partial_failures[index] = failures
            return await node_type.build_items(config, item, response, step)

        try:
            results[index] = await run_with_retry(step, index, run_attempt)
            if step.read_log:
                step.read_log.finish_item(index)
        except NodeError as error:
            if not step.is_error_handled(error):
                raise
            results[index] = error

    try:
        await run_concurrently(len(items), concurrency, execute_item)
    finally:
        current_item.set(0)
    output = Output()
    for index, result in enumerate(results):
        if isinstance(result, NodeError):
            step.handle_item_error(output, index, result)
        else:
            for produced in result:
                output.add(produced, index)
            for part, error in partial_failures.get(index, ()):
                error.item = index
                if not step.is_error_handled(error):
                    raise error
                output.add(step.attach_error(part, error), index, step.node.ports[-1])
    return output


async def _prepare_discovery_step(
    step: StepExecution, node_type: DiscoveryNode[Any], configs: list[Any]
) -> None:
    if valid_configs := [config for config in configs if not isinstance(config, NodeError)]:
        await run_with_retry(step, None, lambda: node_type.prepare_step(valid_configs, step))


def _build_read_request(
    step: StepExecution, node_type: ActionNode[Any], config: Any, index: int
) -> Json:
    item = step.items[index]
    if (request := node_type.build_read_request(config, item, step)) is not None:
        return request
    assert step.resolved is not None
    resolved = step.resolved[index if len(step.resolved) > 1 else 0]
    return {**resolved, "$binary": item.binary} if item.binary else resolved


def _build_write_requests(
    step: StepExecution, node_type: ActionNode[Any], configs: list[Any]
) -> dict[int, WriteRequest]:
    """Build every write request before any is sent, so that an invalid one prevents them all."""
    assert step.resolved is not None
    writes = {}
    for index, config in enumerate(configs):
        if isinstance(config, NodeError):
            continue
        raw = step.resolved[index if len(step.resolved) > 1 else 0]
        effects = step.node.get_effects(raw)
        if (
            isinstance(node_type, DiscoveryNode)
            and not step.node.side_effects
            and node_type.is_read_only(config, step.items[index], step)
        ):
            effects = Effects.READS
        if effects.get_stricter(step.minimum_effects) in (Effects.PURE, Effects.READS):
            continue
        try:
            writes[index] = step.build_write_request(
                index, node_type.build_request(config, step.items[index], step)
            )
        except NodeError as error:
            error.item = index
            if not step.is_error_handled(error):
                raise
            configs[index] = error
    step.effects = Effects.WRITES if writes else Effects.READS
    return writes
