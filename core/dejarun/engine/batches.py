"""Executes a node that writes many items with one request."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, compute_fingerprint
from dejarun.engine.control_exceptions import WriteRequest
from dejarun.engine.effect_policies import SKIPPED
from dejarun.engine.retry import run_with_retry, run_with_timeout
from dejarun.nodes.base import BatchNode
from dejarun.nodes.results import Batch, Effects, Output

if TYPE_CHECKING:
    from dejarun.engine.context import StepExecution


async def write_batches(
    step: StepExecution, node_type: BatchNode[Any], configs: list[Any]
) -> Output:
    """Write the items of `step` in batches. `configs` has each item's config or handled error."""
    failures = {
        item_index: config
        for item_index, config in enumerate(configs)
        if isinstance(config, NodeError)
    }

    def handle_error(indexes: list[int], error: NodeError) -> None:
        error.item = indexes[0]
        if not step.is_error_handled(error):
            raise error
        failures.update(dict.fromkeys(indexes, error))

    groups: dict[object, list[int]] = {}
    for index, config in enumerate(configs):
        try:
            if index not in failures:
                groups.setdefault(node_type.get_target(config, step), []).append(index)
        except NodeError as error:
            handle_error([index], error)
    planned = []
    for indexes in groups.values():
        try:
            batch = node_type.batch(
                [(configs[item_index], step.items[item_index]) for item_index in indexes], step
            )
            planned.append((indexes, batch, step.build_write_request(indexes[0], batch.request)))
        except NodeError as error:
            handle_error(indexes, error)
    is_write = step.effects not in (Effects.PURE, Effects.READS)
    await step.run_context.policy.check_writes(step, [write for _, _, write in planned if is_write])
    dropped: set[int] = set()
    for indexes, batch, write in planned:
        try:
            attempt = partial(_write_batch, step, indexes, batch, write if is_write else None)
            if not await run_with_retry(step, indexes[0], attempt):
                dropped.update(indexes)
        except NodeError as error:
            handle_error(indexes, error)
    output = Output()
    for index, item in enumerate(step.items):
        if index in failures:
            step.handle_item_error(output, index, failures[index])
        elif index not in dropped:
            output.add(node_type.build_item(configs[index], item), index)
    return output


async def _write_batch(
    step: StepExecution, indexes: list[int], batch: Batch, write: WriteRequest | None
) -> bool:
    """Write `batch`, and return whether its items are passed on."""
    # The ledger keys the write by its first item, so the response records all covered items.
    covered = {
        "items": len(indexes),
        "digest": compute_fingerprint([step.items[item_index] for item_index in indexes]),
    }
    dropped = {**covered, "dropped": True}

    async def perform_batch() -> Json:
        result = await run_with_timeout(step, batch.perform(), is_write=write is not None)
        return dropped if result is False else covered

    policy = step.run_context.policy
    response = await (
        policy.perform_write(step, write, perform_batch)
        if write
        else step.perform_read(batch.request, perform_batch, item=indexes[0])
    )
    if response is not SKIPPED and response not in (covered, dropped):
        raise NodeError(
            "This write was done before, but with other items. To do all of the step again, "
            f"resume with `--from {step.address}`.",
            kind="needs-decision",
            summary="the items changed after a write",
        )
    return bool(response != dropped)
