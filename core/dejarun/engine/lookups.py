"""Resolves `$('x')` relative to the step that evaluates it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from dejarun.common import addresses
from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json
from dejarun.common.suggestions import format_suggestion
from dejarun.engine.failed_iterations import FailedIterationResolver
from dejarun.engine.lineage import LineageResolver, Origin, Origins, is_fork, iter_upstream_ports
from dejarun.engine.state import Ancestor
from dejarun.engine.step_index import StepIndex
from dejarun.records.entries import ITERATION, Step
from dejarun.workflow.model import FEED, Node

if TYPE_CHECKING:
    from dejarun.engine.n8n.node_runs import NodeRuns
    from dejarun.engine.state import StepState


def _build_ambiguity_error(message: str, summary: str) -> NodeError:
    return NodeError(message, kind="ambiguous-lookup", summary=summary, retryable=False)


class NodeLookup:
    """The outputs of the node `name` that are visible to the step `reader`."""

    def __init__(self, reader: StepState, name: str) -> None:
        self._reader = reader
        self._step_index = reader.run_context.step_index
        self._call = f"$('{name}')"
        nodes = reader.frame.workflow.by_name
        if name not in nodes:
            message = f"There is no node `{name}`{format_suggestion(name, nodes)}"
            raise NodeError(message, kind="unknown-node", retryable=False)
        self._node: Node = nodes[name]
        self._step = self._find_visible_step(self._node.id)
        self._is_upstream: bool | None = None
        self._loop = None
        """The finished loop that contains the node, if the reader is outside that loop."""
        for loop in self._node.within if self._step is None else ():
            if (step := self._find_visible_step(loop)) and step.type != ITERATION:
                self._loop = step
                break

    @property
    def step(self) -> Step | None:
        """The referenced node's step, or None if it has not run or is inside a finished loop."""
        return self._step

    async def load_output(self, port: str | None) -> list[Item]:
        step = self._step
        if step is None:
            raise self._build_no_single_step_error()
        if port is not None:
            if port not in self._node.ports:
                suggestion = format_suggestion(port, self._node.ports)
                raise NodeError(
                    f"`{self._node.id}` has no port `{port}`{suggestion}", retryable=False
                )
            return await self._step_index.load_port_items(step, port)
        ports = _list_ports(step)
        if len(ports) > 1:
            upstream_ports = iter_upstream_ports(self._step_index, self._reader.inputs)
            taken = {port for other, port in upstream_ports if other.address == step.address}
            ports = [port for port in ports if (port in taken if taken else port != "error")]
        return await self._step_index.load_items([(step.id, port) for port in ports])

    async def load_run_output(self, port: str | None, run_index: int) -> list[Item]:
        return await self._create_node_runs().load_output(port, run_index)

    async def query_runs(self, question: str) -> Json:
        return await self._create_node_runs().answer_query(question)

    def _create_node_runs(self) -> NodeRuns:
        from dejarun.engine.n8n.node_runs import NodeRuns

        return NodeRuns(self._reader, self._node, self._step)

    async def find_ancestors(self, indexes: Sequence[int]) -> list[Ancestor]:
        """Return, for each input item at `indexes`, its ancestor among the referenced node's items.

        An entry is None if the item took another branch, and a NodeError if it is ambiguous.
        """
        if self._loop:
            return await self._find_ancestors_in_loop(self._loop, indexes)
        step, step_index = self._step, self._step_index
        if step is None:
            raise self._build_no_single_step_error()
        port_refs, total = [], 0
        for port in _list_ports(step):
            port_refs.append((step.id, port))
            total += step.count_items(port)
        if not total:
            return [None] * len(indexes)
        only_item = (await step_index.load_items(port_refs))[0] if total == 1 else None
        forks: dict[str, set[str]] = {}
        for other, port in iter_upstream_ports(step_index, step.inputs):
            if is_fork(other):
                forks.setdefault(other.address, set()).add(port)
        # n8n fails if an item has no ancestry, and ignores such an item among several parents.
        is_n8n = self._reader.frame.workflow.is_n8n and self._reader.has_own_input
        if only_item is not None and not forks and not is_n8n:
            return [only_item] * len(indexes)
        resolver = LineageResolver(
            step_index, lambda other: other.address == step.address or other.address in forks
        )
        outputs: dict[tuple[int, str], list[Item]] = {}
        cache: dict[int, Ancestor] = {}

        async def select_ancestor(origins: Origins) -> Ancestor:
            node_origins = [
                o for o in origins if o and step_index.by_id[o[0]].address == step.address
            ]
            if len(node_origins) == 1 and (is_n8n or None not in origins):
                id, port, item_index = node_origins[0]
                if (id, port) not in outputs:
                    outputs[id, port] = await step_index.load_port_items(step_index.by_id[id], port)
                return outputs[id, port][item_index]
            if origins and not node_origins and None not in origins:
                took_other_branch = (
                    o and o[1] not in forks[step_index.by_id[o[0]].address] for o in origins
                )
                if all(took_other_branch):
                    return None
            if only_item is not None and not (is_n8n and None in origins):
                return only_item
            return (
                self._build_ambiguous_item_error(node_origins, origins)
                if node_origins or None in origins or not self._feeds_reader(step, step_index)
                else None
            )

        ancestors = []
        for index in indexes:
            origins = self._find_origins(resolver, index)
            if len(origins) < 2:
                ancestors.append(await select_ancestor(origins))
            else:  # cached, because many items may share a large set of origins
                if id(origins) not in cache:
                    cache[id(origins)] = await select_ancestor(origins)
                ancestors.append(cache[id(origins)])
        return ancestors

    async def _find_ancestors_in_loop(self, loop: Step, indexes: Sequence[int]) -> list[Ancestor]:
        step_index: StepIndex = (
            await self._step_index.load_full_index()
            if self._step_index.load_full_index
            else self._step_index
        )
        node, inside = self._node, f"{loop.address}/"
        resolver = LineageResolver(
            step_index,
            stop=lambda s: (
                s.node == node.id and s.type != ITERATION and s.address.startswith(inside)
            ),
            enter=lambda s: s.node in node.within and f"{s.address}/".startswith(inside),
        )
        failed_iterations = FailedIterationResolver(step_index, node)

        def enter_error_port(origin: Origin | None) -> Origins:
            if origin and (step := step_index.by_id[origin[0]]).node != node.id:
                return failed_iterations.find_origins(step, origin[2])
            return (origin,)

        ancestors: list[Ancestor] = []
        for index in indexes:
            entered = map(enter_error_port, self._find_origins(resolver, index))
            origins = tuple(dict.fromkeys(chain.from_iterable(entered)))
            if len(origins) == 1 and origins[0]:
                id, port, item_index = origins[0]
                ancestors.append(
                    (await step_index.load_port_items(step_index.by_id[id], port))[item_index]
                )
            elif origins or not self._feeds_reader(loop, step_index):
                ancestors.append(
                    self._build_ambiguous_item_error([o for o in origins if o], origins)
                )
            else:
                ancestors.append(None)
        return ancestors

    def _feeds_reader(self, step: Step, step_index: StepIndex) -> bool:
        if self._is_upstream is None:
            upstream_ports = iter_upstream_ports(step_index, self._reader.inputs)
            self._is_upstream = any(other.address == step.address for other, _ in upstream_ports)
        return self._is_upstream

    def _find_origins(self, resolver: LineageResolver, index: int) -> Origins:
        reader = self._reader
        return resolver.find_origins(reader.inputs, index) if reader.has_own_input else (None,)

    def _build_ambiguous_item_error(
        self, node_origins: Sequence[object], origins: Origins
    ) -> NodeError:
        call = self._call
        choose = f"use `{call}.first()` or `{call}.all()`"
        if len(node_origins) > 1:
            reason = f"this item was made from {len(node_origins)} of its items; {choose}"
        elif not self._reader.has_own_input:
            reason = f"this input did not come from the run; {choose}"
        elif None in origins:
            reason = (
                "a `code` node on the way made new items without saying where each came from; "
                f"give them a `pairedItem`, spread the input item, use `mode: each`, or {choose}"
            )
        else:
            reason = f"this item did not come through that node; {choose}"
        summary = f"`{self._node.id}` has no single item for this one"
        return _build_ambiguity_error(f"`{call}.item` is ambiguous: {reason}.", summary)

    def _build_no_single_step_error(self) -> NodeError:
        name = self._node.id
        if self._loop:
            return _build_ambiguity_error(
                f"`{name}` ran once for each iteration of `{self._loop.node}`. Use "
                f"`{self._call}.item`, or the loop's output: `$('{self._loop.node}').all()`.",
                f"`{name}` ran many times",
            )
        message = f"`{name}` had not run at this point, so `{self._call}` has nothing to give."
        return NodeError(
            message, kind="node-not-run", summary=f"`{name}` has not run", retryable=False
        )

    def _find_visible_step(self, id: str) -> Step | None:
        """Return the step of node `id` visible to the reader; for an enclosing loop, its
        iteration."""
        reader = self._reader
        for prefix in addresses.list_visible_prefixes(reader.frame.prefix):
            parts = prefix.split("/")
            if len(parts) > 2 and parts[-3] == id and parts[-2].isdecimal():
                return self._step_index.by_address.get(prefix[:-1])
            step = self._step_index.by_address.get(prefix + id)
            if step and step.finished and step.id < reader.id:
                return step
        return None


def _list_ports(step: Step) -> list[str]:
    return [FEED] if step.type == ITERATION else list(step.outputs)
