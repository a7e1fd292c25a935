"""Samples the values of the `$` globals at a node from the record, without running JavaScript."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, KeyPath
from dejarun.editing.run_selection import RunSelection
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.services import Services
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.missing_paths import ABSENT
from dejarun.nodes.base import HandleNode
from dejarun.project import Project
from dejarun.rerun.target import RerunTarget
from dejarun.workflow.alignment import align_draft
from dejarun.workflow.model import FEED, Node, Workflow
from dejarun.workflow.references import can_read

NAMES = {
    "$json": "The current item's data.",
    "$binary": "The current item's binary data, by name.",
    "$bytes": "`$bytes($binary.data)` gives the bytes of binary data, as a `Buffer`.",
    "$itemIndex": "The position of the current item in the input, from 0.",
    "$input": "This node's input: `.item`, `.all()`, `.first()` and `.last()`.",
    "$": "The output of a node above: `$('id').item`, `.all()`, `.first()` and `.last()`.",
    "$vars": "The workflow's variables.",
    "$state": "The values that the workflow keeps between runs. The `state` node sets them.",
    "$loop": "The innermost loop: `index`, from 0, and `count`.",
    "$args": "In a tool of an agent: the model's validated arguments.",
    "$run": "This run: `id` and `trigger`.",
    "$workflow": "This workflow: `name`.",
    "$step": "`$step.key` is an idempotency key for this item, stable over retries and resumes.",
    "$now": "The step's recorded clock, as a Luxon `DateTime`.",
    "$today": "The start of the day of `$now`.",
    "DateTime": "Luxon's `DateTime`.",
}
ITEM_SELECTORS = {
    "item": "The current item's own ancestor at that node.",
    "all()": "Every item, as a list.",
    "first()": "The first item.",
    "last()": "The last item.",
}
UNKNOWN = ABSENT
"""Sentinel for a value whose name is known from the draft, but that no run has recorded."""

# Fields are gathered from this many items of a step, and from this many other iterations.
_SAMPLE_SIZE = 50
_MAX_OTHER_STEPS = 5


def describe_globals(workflow: Workflow) -> dict[str, str]:
    """Map the name of each global of `workflow` to its description."""
    if not workflow.is_n8n:
        return NAMES
    from dejarun.expressions.n8n.names import GLOBALS

    return NAMES | GLOBALS


def describe_node_members(workflow: Workflow) -> dict[str, str]:
    """Map each member of `$('name')` in `workflow` to its description."""
    if not workflow.is_n8n:
        return ITEM_SELECTORS
    from dejarun.expressions.n8n.names import NODE_MEMBERS

    return ITEM_SELECTORS | NODE_MEMBERS


def list_extension_methods(workflow: Workflow, type_name: str) -> list[str]:
    """List the methods that the expressions of `workflow` add to the JavaScript type."""
    if not workflow.is_n8n:
        return []
    from dejarun.expressions.n8n.names import METHODS_BY_TYPE

    return METHODS_BY_TYPE.get(type_name, [])


def list_readable_nodes(workflow: Workflow, node: Node, field: KeyPath) -> list[Node]:
    """List the nodes that `$('x')` may reference in the config `field` of `node`, nearest first."""
    field_options = (
        node.node_type.field_options.get(str(field[0]), ()) if node.node_type and field else ()
    )
    after_body = FieldOption.AFTER_BODY in field_options
    readable_nodes = [
        o for o in workflow.by_id.values() if can_read(node, o, after_body=after_body)
    ]
    return readable_nodes[::-1]


def iter_linkable_ports(workflow: Workflow, node: Node, key: str) -> Iterator[tuple[str, Node]]:
    """Yield each valid value of `key` (such as `from`) in `node`, with the node that it names."""
    if key in ("output", node.key_roles.body_output, node.key_roles.body_carry):
        others: Sequence[Node] = node.body
    elif key == "from":
        block = workflow.by_id[node.within[-1]].body if node.within else workflow.nodes
        others = [other for other in block if other.order < node.order]
    else:
        readable = list_readable_nodes(workflow, node, ())[::-1]
        others = [other for other in readable if isinstance(other.node_type, HandleNode)]
    for other in reversed(others):
        yield from ((other.id if p == "main" else f"{other.id}.{p}", other) for p in other.ports)
    if key == "from" and node.within:
        yield node.within[-1], workflow.by_id[node.within[-1]]


class Scope:
    """Samples the values visible to a node, from several items and iterations and from the draft.

    With `chosen_only`, only the focused item of the selected step is sampled.
    """

    def __init__(
        self,
        services: Services,
        workflow: Workflow,
        node: Node,
        steps: list[StepExecution],
        focus: int,
        chosen_only: bool,
    ) -> None:
        self.step = steps[0] if steps else None
        self.focus = focus
        self._workflow = workflow
        self._node = node
        self._steps = steps
        self._mask = services.secrets.mask_json
        self._chosen_only = chosen_only

    @classmethod
    async def from_node(
        cls,
        project: Project,
        workflow: Workflow,
        node: Node,
        run_selection: RunSelection | None,
        *,
        chosen_only: bool,
    ) -> Scope:
        services = project.services
        if not run_selection:
            return cls(services, workflow, node, [], 0, chosen_only)
        target = run_selection.find_replayed_target(workflow, node) or run_selection.find_target(
            workflow, node
        )
        others = [
            step
            for step in run_selection.list_steps(node)[: 0 if chosen_only else _MAX_OTHER_STEPS]
            if not (target and step is target.step)
        ]
        aligned_workflow = align_draft(workflow, run_selection.recorded_workflow).workflow
        targets = [
            *([target] if target else ()),
            *(
                RerunTarget.from_step(aligned_workflow, run_selection.record, step)
                for step in others
            ),
        ]
        steps = [
            await step_target.create_step_context(services, BlockingPolicy())
            for step_target in targets
        ]
        return cls(
            services,
            workflow,
            node,
            steps,
            run_selection.get_item_index(target, len(steps[0].items)) if target else 0,
            chosen_only,
        )

    async def sample_items(self, node: str | None, pick: str) -> list[Json]:
        """Sample the items that the selector `pick` (`item`, `all`, `first` or `last`) returns from
        the output of `node`, or from the input if `node` is None, as JavaScript sees them."""
        items = [
            item for step in self._steps for item in await self._sample_step_items(step, node, pick)
        ]
        samples = [{"json": i.json, **({"binary": i.binary} if i.binary else {})} for i in items]
        if self._chosen_only:
            return samples
        source = self._workflow.by_name.get(node) if node else None
        source_nodes = [source] if source else [] if node else self._list_source_nodes(self._node)
        return [*samples, {"json": dict.fromkeys(self._iter_drafted_fields(source_nodes), UNKNOWN)}]

    async def sample_global(self, name: str) -> list[Json]:
        step = self.step
        if name in ("$json", "$binary"):
            return [item.get(name[1:], {}) for item in await self.sample_items(None, "item")]
        if name == "$args":
            return [item.json for item in step.items[:1]] if step and step.node.is_tool else []
        if name == "$vars":
            nodes = self._workflow.by_id.values()
            assigned = {variable: UNKNOWN for node in nodes for variable in node.assigned_variables}
            known = await step.frame.variables.load_values() if step else self._workflow.variables
            return [self._mask(dict(known)), assigned]
        if name == "$state":
            return [self._mask(dict(await step.load_state()))] if step else []
        values: dict[str, Json] = {
            "$itemIndex": self.focus if step else UNKNOWN,
            "$loop": (step and step.frame.loop) or dict.fromkeys(("index", "count"), UNKNOWN),
            "$run": step.run_context.run if step else dict.fromkeys(("id", "trigger"), UNKNOWN),
            "$workflow": {"name": self._workflow.name},
            "$step": {"key": UNKNOWN},
        }
        return [values[name]] if name in values else []

    async def _sample_step_items(
        self, step: StepExecution, node: str | None, pick: str
    ) -> list[Item]:
        if pick == "item" and step.items:
            focus = self.focus if step is self.step else 0
            indexes = [
                focus,
                *range(0 if self._chosen_only else min(_SAMPLE_SIZE, len(step.items))),
            ]
            if selected_items := await load_selected_items(step, node, "item", indexes):
                return selected_items
        return (
            await load_selected_items(step, node, pick, range(_SAMPLE_SIZE))
            if pick != "item"
            else []
        )

    def _list_source_nodes(self, node: Node) -> list[Node]:
        by_id = self._workflow.by_id
        return [
            source_node
            for id, port in node.inputs
            for source_node in (self._list_source_nodes(by_id[id]) if port == FEED else [by_id[id]])
        ]

    def _iter_drafted_fields(self, nodes: list[Node]) -> Iterator[str]:
        """Yield the fields that `set` nodes at or upstream of `nodes` add, by static analysis."""

        def iter_upstream_nodes() -> Iterator[Node]:
            while nodes:
                yield (node := nodes.pop())
                if node.node_type and node.node_type.preserves_fields(node.config):
                    nodes.extend(self._list_source_nodes(node))

        for node in islice(iter_upstream_nodes(), _SAMPLE_SIZE):
            if isinstance(fields := node.get_role_value(node.key_roles.added_fields), dict):
                yield from fields


async def load_selected_items(
    step: StepExecution, node: str | None, pick: str, indexes: Sequence[int]
) -> list[Item]:
    """Load the items that the selector `pick` returns; `indexes` applies to `item` and `all`."""
    try:
        if node is not None and pick == "item":
            ancestors = await step.resolve_node_outputs(node).find_ancestors(indexes)
            return [item for item in ancestors if isinstance(item, Item)]
        items = (
            step.items if node is None else await step.resolve_node_outputs(node).load_output(None)
        )
    except NodeError:
        return []
    if pick in ("first", "last"):
        return items[:1] if pick == "first" else items[-1:]
    return [items[index] for index in indexes if index < len(items)]
