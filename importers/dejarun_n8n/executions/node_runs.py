"""The node runs of an execution as a graph, each with the loop iteration that it belongs to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from dejarun.common.items import Item
from dejarun_n8n.conversion.result import Conversion, NodePlacement
from dejarun_n8n.executions.format import Execution, N8nItem, PairedItem, Source, Task
from dejarun_n8n.executions.items import ItemConverter
from dejarun_n8n.model import MAIN, InvalidN8nData, N8nWorkflow

Scope: TypeAlias = tuple[tuple[str, int], ...]
"""The id and the iteration number of each enclosing loop, outermost first."""


class ItemList(NamedTuple):
    items: list[Item]
    keys: Sequence[int]
    """For each item, a number that identifies it in the whole execution."""


NO_ITEMS = ItemList([], ())


@dataclass(eq=False, slots=True)
class NodeRun:
    name: str
    placement: NodePlacement
    task: Task
    sources: list[tuple[NodeRun, int] | None] = field(default_factory=list)
    """For each input, the run and its output index."""
    outputs: list[ItemList] = field(default_factory=list)
    position: int = 0
    """Its index in the order of execution."""
    scope: Scope = ()
    body_scope: Scope | None = None
    """For a run of Loop Over Items, the iteration that it starts."""
    sub_runs: list[NodeRun] = field(default_factory=list)
    """The runs of its models, tools and other sub-nodes, in order of their start."""
    precedes_failure: bool = False
    """Whether the execution failed in this run or in one downstream of it."""
    is_recorded: bool = False
    """Whether a step has been created for it."""

    @property
    def has_failed(self) -> bool:
        return self.task.error is not None and not (self.task.data or {}).get(MAIN)

    @property
    def inputs(self) -> list[ItemList]:
        return [source[0].get_output(source[1]) if source else NO_ITEMS for source in self.sources]

    def get_output(self, index: int) -> ItemList:
        return self.outputs[index] if index < len(self.outputs) else NO_ITEMS


class RunGraph:
    def __init__(
        self, execution: Execution, conversion: Conversion, converter: ItemConverter
    ) -> None:
        self.runs: list[NodeRun] = []
        """The runs of the nodes that are no sub-nodes, in order of execution."""
        self.runs_by_scope: defaultdict[Scope, dict[str, list[NodeRun]]] = defaultdict(dict)
        """By scope and node id."""
        self.iteration_counts: Counter[tuple[Scope, str]] = Counter()
        """By the scope and id of a loop."""
        self.header_runs: dict[Scope, NodeRun] = {}
        """The run that starts each iteration, unless the loop is Loop Over Items."""
        self._loops = conversion.loops
        self.converter = converter
        self._runs_by_index: dict[tuple[str, int], NodeRun] = {}
        self._returned_keys: dict[str, list[int]] = {}
        self._next_key = 0
        sub_runs = []
        for run, index in _list_runs(execution, conversion):
            if run.placement.root_name is not None:
                sub_runs.append(run)
                continue
            run.sources = [
                self._find_source(source) if source else None for source in run.task.source or ()
            ]
            self._convert_outputs(run)
            self._assign_scope(run)
            self._runs_by_index[run.name, index] = run
            run.position = len(self.runs)
            self.runs.append(run)
        self._attach_sub_runs(sub_runs)
        self.failed_run = self._find_failed_run(execution)
        if self.failed_run:
            self.failed_run.precedes_failure = True
        for run in reversed(self.runs):
            for source in filter(None, run.sources) if run.precedes_failure else ():
                source[0].precedes_failure = True

    def list_parent_keys(self, run: NodeRun, output_index: int) -> list[list[list[int]]]:
        """Return, for each item of an output and each of its parents, the candidate item keys.

        The candidates are that of `sourceOverwrite` and that of the run's own input.
        """
        inputs, parents = run.inputs, []
        for item in self._get_raw_outputs(run)[output_index] or ():
            paired = item.paired_item if item else None
            entries = paired if isinstance(paired, list) else [paired]
            parents.append([self._list_candidates(e, inputs) for e in entries if e is not None])
        return parents

    def _list_candidates(self, paired: PairedItem | int, inputs: list[ItemList]) -> list[int]:
        paired = PairedItem(paired) if isinstance(paired, int) else paired
        input_index = paired.input if type(paired.input) is int else 0
        lists = inputs[input_index : input_index + 1]
        if paired.source_overwrite and (source := self._find_source(paired.source_overwrite)):
            lists.insert(0, source[0].get_output(source[1]))
        index = paired.item if type(paired.item) is int else -1
        return [keys[index] for _, keys in lists if 0 <= index < len(keys)]

    def _find_source(self, source: Source) -> tuple[NodeRun, int] | None:
        run = self._runs_by_index.get((source.previous_node or "", source.previous_node_run or 0))
        return (run, source.previous_node_output or 0) if run else None

    def _get_raw_outputs(self, run: NodeRun) -> list[list[N8nItem | None] | None]:
        return (run.task.data or {}).get(MAIN) or []

    def _convert_outputs(self, run: NodeRun) -> None:
        for raw_items in self._get_raw_outputs(run):
            items, first = self.converter.convert_items(raw_items), self._next_key
            self._next_key += len(items)
            run.outputs.append(ItemList(items, range(first, self._next_key)))
        if run.placement.id not in self._loops:
            return
        # The `done` output of Loop Over Items has the items that returned to it, in order.
        if run.name in self._returned_keys:
            self._returned_keys[run.name] += (key for _, keys in run.inputs for key in keys)
        returned = self._returned_keys.setdefault(run.name, [])
        for index, (port, output) in enumerate(zip(run.placement.ports, run.outputs, strict=False)):
            if port and len(output.items) == len(returned):
                run.outputs[index] = ItemList(output.items, list(returned))

    def _assign_scope(self, run: NodeRun) -> None:
        """Derive the iteration of `run` from that of its input, since branches can run late."""
        source_scopes = [
            source.body_scope or source.scope for source, _ in filter(None, run.sources)
        ]
        inherited = max(source_scopes, key=lambda scope: (len(scope), scope), default=())
        scope: Scope = ()
        for depth, loop_id in enumerate(run.placement.loops):
            is_inside = len(inherited) > depth and inherited[depth][0] == loop_id
            continues_inner_loop = is_inside and any(
                self._loops[inner].header_name == run.name for inner, _ in inherited[depth + 1 :]
            )
            if self._loops[loop_id].header_name == run.name and not continues_inner_loop:
                scope = self._start_iteration(scope, loop_id)
                self.header_runs[scope] = run
            elif is_inside and inherited[:depth] == scope:
                scope += (inherited[depth],)
            else:
                scope += ((loop_id, max(0, self.iteration_counts[scope, loop_id] - 1)),)
        run.scope = scope
        self.runs_by_scope[scope].setdefault(run.placement.id, []).append(run)
        if run.placement.id in self._loops and get_batch(run).items:
            run.body_scope = self._start_iteration(scope, run.placement.id)

    def _start_iteration(self, scope: Scope, loop_id: str) -> Scope:
        self.iteration_counts[scope, loop_id] += 1
        return (*scope, (loop_id, self.iteration_counts[scope, loop_id] - 1))

    def _attach_sub_runs(self, sub_runs: list[NodeRun]) -> None:
        """Give each of `sub_runs` to the first run of its root that ended after it started."""
        pending: defaultdict[str | None, list[NodeRun]] = defaultdict(list)
        for sub_run in sorted(sub_runs, key=lambda run: run.task.start_time)[::-1]:
            pending[sub_run.placement.root_name].append(sub_run)
        for run in self.runs:
            end, stack = run.task.start_time + (run.task.execution_time or 0), pending[run.name]
            while stack and stack[-1].task.start_time <= end:
                run.sub_runs.append(stack.pop())

    def _find_failed_run(self, execution: Execution) -> NodeRun | None:
        failed = [run for run in self.runs if run.has_failed]
        if execution.status == "success" or not failed:
            return None
        last_name = execution.result.last_node_executed
        return next((run for run in reversed(failed) if run.name == last_name), failed[-1])


def check_node_runs(execution: Execution, workflow: N8nWorkflow) -> None:
    """Raise InvalidN8nData if a node run or its input is not a part of `execution`."""
    run_data = execution.result.run_data or {}
    for name, tasks in run_data.items():
        if tasks and name not in workflow.nodes:
            raise InvalidN8nData(f"`runData` has the node {name!r}, which `workflowData` lacks.")
        main_tasks = (task for task in tasks or () if task and MAIN in (task.data or {}))
        for source in (source for task in main_tasks for source in task.source or () if source):
            index = source.previous_node_run or 0
            if source.previous_node and index >= len(run_data.get(source.previous_node) or ()):
                raise InvalidN8nData(
                    f"The input of {name!r} is run {index} of {source.previous_node!r}, which "
                    "`runData` lacks."
                )


def get_batch(run: NodeRun) -> ItemList:
    """Return the items that a run of Loop Over Items passes to its body."""
    outputs = zip(run.placement.ports, run.outputs, strict=False)
    return next((output for port, output in outputs if port is None and output.items), NO_ITEMS)


def _list_runs(execution: Execution, conversion: Conversion) -> list[tuple[NodeRun, int]]:
    """Return each node run with its run index, after the runs that it takes input from."""
    runs: dict[tuple[str, int], NodeRun] = {}
    for name, tasks in (execution.result.run_data or {}).items():
        for index, task in enumerate(tasks or ()):
            if task:
                runs[name, index] = NodeRun(name, conversion.nodes[name], task)
    # Older versions have no `executionIndex`, a retry restarts it, and start times can be equal.
    ordered: dict[tuple[str, int], NodeRun] = {}
    visited = set[tuple[str, int]]()
    pending = sorted(
        runs,
        key=lambda key: (runs[key].task.start_time, runs[key].task.execution_index or 0, key[1]),
    )[::-1]
    while pending:
        if (key := pending[-1]) in visited:
            ordered.setdefault(pending.pop(), runs[key])
            continue
        visited.add(key)
        sources = filter(None, runs[key].task.source or ())
        required = [(s.previous_node or "", s.previous_node_run or 0) for s in sources]
        required.append((key[0], key[1] - 1))
        pending += (other for other in required if other in runs and other not in visited)
    return [(run, index) for (_, index), run in ordered.items()]
