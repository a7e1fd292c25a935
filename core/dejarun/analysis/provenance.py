"""Traces the origin of a value that an expression reads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dejarun.analysis.tracing import LineageTracer, Trace, select_item_index
from dejarun.common import addresses
from dejarun.common.errors import NodeError, NoRecord, NotFound
from dejarun.common.items import format_path
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.lineage import LineageResolver, Origin
from dejarun.engine.lookups import NodeLookup
from dejarun.expressions.missing_paths import ABSENT, get_path_value
from dejarun.expressions.references import Reference
from dejarun.records.entries import Step
from dejarun.rerun.diff import iter_changes
from dejarun.rerun.target import RerunTarget
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import Node

if TYPE_CHECKING:
    from dejarun.project import Project


@dataclass(frozen=True)
class Provenance:
    conclusion: str
    """A one-sentence summary that contains no data values."""
    step: str | None
    """The address of the step at which the value last changed."""
    node: str | None
    trace: Trace | None = None
    """None for a variable."""


def list_traceable_references(node: Node) -> list[tuple[int, int, Reference]]:
    """List each item or variable reference in the config of `node`, with its file offsets."""
    references = []
    for expression in node.compiled_config.all_expressions:
        offset = expression.code.offset
        for reference in expression.code.references.references:
            if reference.pick or reference.root == "$json" or _is_variable(reference):
                span = node.get_span(
                    expression.path, offset + reference.start, offset + reference.end
                )
                references.append((span.start, span.end, reference))
    return references


async def trace_provenance(
    project: Project, target: RerunTarget, reference: Reference, item: int | None = None
) -> Provenance:
    """Trace the value that `reference`, in the config of `target.node`, reads back to the step that
    last changed it.

    `item` is an input item index, and defaults to the failed item, else the first.
    """
    record, step = target.record, target.step
    if record is None:
        raise NoRecord("There is no recorded run to trace this in.")
    if _is_variable(reference):
        return await _trace_variable(record, step, reference)
    index = select_item_index(step, item) if step else item or 0
    context = await target.create_step_context(project.services, BlockingPolicy())
    if not 0 <= index < len(context.items):
        raise NotFound(f"`{target.address}` has no input item {index}.")
    tracer = LineageTracer(record, reference.field_path)
    if reference.node is None:
        index = {"first": 0, "last": len(context.items) - 1}.get(reference.pick or "", index)
        start = tracer.find_origin(target.inputs, index)
    else:
        try:
            start = await _find_lookup_origin(context, tracer, reference, index)
        except NodeError as error:
            raise NotFound(error.message) from None
    path = reference.field_path
    if path[-1:] == ("length",) and (item_at_start := await tracer.load_item(start)):
        is_builtin = isinstance(get_path_value(item_at_start.json, path[:-1]), str | list | None)
        path = path[:-1] if is_builtin else path
    entries = await LineageTracer(record, path).trace_from_origin(start)
    result = Trace(record.id, target.address, index, entries, path)
    if entry := result.changed_at:
        return Provenance(result.conclusion, entry.step, entry.node, result)
    return Provenance(result.conclusion, None, None, result)


def find_traced_input_indexes(record: RecordedRun, trace: Trace) -> dict[str, int]:
    """Map the address of each step of `trace` to the index of the traced item in its input."""
    indexes = {}
    for entry in trace.entries:
        step = record.find_step_at(entry.step)
        if step and (port := step.outputs.get(entry.port)):
            parent = entry.index if port.parents is None else port.parents[entry.index]
            index = next(iter(parent), None) if isinstance(parent, list) else parent
            if index is not None:
                indexes[entry.step] = index
    return indexes | {trace.step: trace.item}


def _is_variable(reference: Reference) -> bool:
    return reference.root == "$vars" and bool(reference.field_path)


async def _find_lookup_origin(
    context: StepExecution, tracer: LineageTracer, reference: Reference, index: int
) -> Origin:
    """Return the origin (step, port, index) of the item that the node lookup resolves to."""
    name = reference.node or ""
    lookup, node = NodeLookup(context, name), context.frame.workflow.by_name[name]
    origins: list[Origin] = []
    if step := lookup.step:
        origins = [
            (step.id, port, item_index)
            for port in step.outputs
            for item_index in range(step.count_items(port))
        ]
    if reference.pick == "item":
        [item] = await lookup.find_ancestors([index])
        resolver = LineageResolver(
            context.run_context.step_index,
            lambda s: s.node == node.id,
            lambda s: s.node in node.within,
        )
        origins[:0] = filter(None, resolver.find_origins(context.inputs, index))
    else:
        items = await lookup.load_output(None)
        if reference.pick == "last":
            items, origins = items[::-1], origins[::-1]
        item = items[0] if items else None
    if isinstance(item, NodeError):
        raise item
    for origin in origins if item else ():
        if await tracer.load_item(origin) == item:
            return origin
    raise NotFound(f"`{name}` gave no item for this one.")


async def _trace_variable(
    record: RecordedRun, reading_step: Step | None, reference: Reference
) -> Provenance:
    if reading_step is None:
        raise NoRecord("This node has no recorded step to trace a variable from.")
    name = f"`{format_path(('_', *reference.field_path)).replace('_', '$vars', 1)}`"
    value = get_path_value(await record.variables(reading_step), reference.field_path)
    scope = addresses.list_visible_prefixes(addresses.get_block_prefix(reading_step.address))[-1]
    for step in sorted(record.steps, key=lambda step: -step.id):
        if step.id >= reading_step.id or step.variables_after is None:
            continue
        # A loop's record repeats the changes of its body, and a callee has its own variables.
        is_loop = record.find_step_at(f"{step.address}/0") is not None
        if (
            is_loop
            or addresses.list_visible_prefixes(addresses.get_block_prefix(step.address))[-1]
            != scope
        ):
            continue
        before = get_path_value(await record.variables(step), reference.field_path)
        after = get_path_value(await record.variables(step, after=True), reference.field_path)
        if next(iter_changes(before, after), None) and not next(iter_changes(after, value), None):
            return Provenance(f"{name} last changed at `{step.address}`.", step.address, step.node)
    if value is ABSENT:
        return Provenance(f"{name} had not been set.", None, None)
    is_default = value == get_path_value(
        (await record.load_workflow(reading_step)).variables, reference.field_path
    )
    description = (
        "still had the file's default" if is_default else "was given from outside the workflow"
    )
    return Provenance(f"{name} {description}.", None, None)
