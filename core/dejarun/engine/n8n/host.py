"""Serves the host calls of n8n's globals, which are in `sandbox/js/libraries/n8n/globals.js`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, encode_json
from dejarun.engine.n8n.binary_fields import add_binary_fields
from dejarun.engine.n8n.node_runs import build_not_run_error, find_upstream_ports
from dejarun.engine.script_host import ScriptHost
from dejarun.engine.state import Ancestor
from dejarun.sandbox.pool import CachedValue
from dejarun.workflow.model import FEED, Node


class N8nHost(ScriptHost):
    prefetches_lookups = False

    async def handle_host_call(self, question: str, arguments: list[Json]) -> object:
        step = self.step
        match question, arguments:
            case "pairedItem", [name]:
                found = self._fetched[name, "item"] = await self._find_ancestors(name, self.indexes)
                return list(map(self._encode_item, found))
            case "pairedItems", [name]:
                found = await self._find_ancestors(name, range(len(step.all_items or step.items)))
                return list(map(self._encode_item, found))
            case "runOutput", [name, pick, branch, run_index]:
                return await self._load_run_output(name, pick, branch, run_index)
            case "runs", [name, query]:
                return await step.resolve_node_outputs(name).query_runs(query)
            case "runIndex", []:
                return await step.resolve_node_outputs(step.node.id).query_runs("count")
            case "input", []:
                return CachedValue(list(map(_link_item, enumerate(step.all_items or step.items))))
            case "parameters", [name]:
                return CachedValue(self._get_parameters(name))
            case "previousNodes", []:
                return self._list_previous_nodes()
            case "runInfo", []:
                return self._describe_run()
            case "staticData", [scope]:
                values = await step.load_state(self.get_state_namespace(scope))
                return encode_json(dict(values)).decode()
        return await super().handle_host_call(question, arguments)

    def get_state_namespace(self, scope: str) -> str:
        """Return the namespace of `$state` that holds the static data of `scope`."""
        return "" if scope == "global" else f"static data of {self.step.node.id}"

    def _encode_item(self, item: Ancestor) -> object:
        return self._encode_ancestor(add_binary_fields(item) if isinstance(item, Item) else item)

    def _get_node(self, name: str) -> Node:
        self.step.resolve_node_outputs(name)  # raises the unknown-node error
        return self.step.frame.workflow.by_name[name]

    async def _find_ancestors(self, name: str, indexes: Sequence[int]) -> list[Ancestor]:
        """Return the ancestors of the items at `indexes`. As in n8n, having none is an error."""
        step, node = self.step, self._get_node(name)
        advice = f"Use `$('{name}').first()` or `.all()`."
        if node.id not in find_upstream_ports(step.frame.workflow, step.node.id):
            raise _build_lookup_error(f"No connection leads from `{node.id}` to here. {advice}")
        lookup = step.resolve_node_outputs(name)
        ancestors = await lookup.find_ancestors(indexes)
        if all(ancestors):
            return ancestors
        error = (
            _build_lookup_error(f"This item did not come through `{node.id}`. {advice}")
            if await lookup.query_runs("isExecuted")
            else build_not_run_error(node)
        )
        return [ancestor or error for ancestor in ancestors]

    async def _load_run_output(self, name: str, pick: str, branch: Json, run_index: Json) -> object:
        node = self._get_node(name)
        ports = (node.ports[0], FEED) if node.body and not node.model_node else node.ports
        if type(run_index) is not int or branch not in (None, *range(len(ports))):
            message = (
                f"An output of `{node.id}` needs a branch index from 0 to {len(ports) - 1}, "
                "and an integer as its run index."
            )
            raise NodeError(message, kind="expression", summary="no such output", retryable=False)
        port = None if branch is None else ports[branch]
        items = await self.step.resolve_node_outputs(name).load_run_output(port, run_index)
        if pick == "all":
            has_binary = any(item.binary for item in items)
            return CachedValue(list(map(add_binary_fields, items)) if has_binary else items)
        item = items[0 if pick == "first" else -1] if items else None
        if (branch, run_index) == (None, -1):
            self._fetched[name, pick] = [item] * len(self.indexes)
        return self._encode_item(item)

    def _get_parameters(self, name: str | None) -> Json:
        node = self.step.node if name is None else self._get_node(name)
        if node.params is None:
            message = f"`{node.id}` has no key `params`, which holds its parameters in n8n."
            raise NodeError(message, kind="expression", summary=message[:-1], retryable=False)
        return node.params

    def _list_previous_nodes(self) -> list[Json]:
        """Describe each input of the step. `end` is the index after its last item."""
        step, previous_nodes = self.step, []
        for link, end in zip(step.node.inputs, accumulate(step.input_sizes), strict=False):
            node = step.frame.workflow.by_id[link.node]
            port_index = node.ports.index(link.port) if link.port in node.ports else 1
            previous_nodes.append(
                {"name": node.name or node.id, "outputIndex": port_index, "end": end}
            )
        return previous_nodes

    def _describe_run(self) -> Json:
        run, workflow = self.step.run_context.run, self.step.frame.workflow
        trigger = workflow.by_id.get(run.get("trigger") or "")
        is_manual = trigger is not None and trigger.is_default_trigger
        return {
            "executionId": run.get("execution_id") or run["id"],
            "mode": run.get("mode") or ("manual" if is_manual else "trigger"),
            "workflow": {
                "active": not is_manual,
                "id": workflow.id or workflow.name,
                "name": workflow.title or workflow.name,
            },
            "executesOnce": self.step.node.execute_once,
        }


def _link_item(entry: tuple[int, Item]) -> Json:
    index, item = entry
    binary = {"binary": add_binary_fields(item).binary} if item.binary else {}
    return {"json": item.json, **binary, "pairedItem": {"item": index}}


def _build_lookup_error(message: str) -> NodeError:
    summary = "the item has no ancestor in that node"
    return NodeError(message, kind="ambiguous-lookup", summary=summary, retryable=False)
