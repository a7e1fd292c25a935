"""Debugger stack frames and their variable scopes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from dejarun import reports
from dejarun.common import addresses
from dejarun.common.errors import NodeError, UsageError
from dejarun.common.items import Item, Json, decode_json
from dejarun.common.text_formatting import format_count
from dejarun.debug import evaluation
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import WriteRequest
from dejarun.engine.evaluation import resolve_config
from dejarun.records.entries import Step
from dejarun.workflow.model import Node, Workflow


@dataclass(frozen=True)
class LazyValue:
    """A value that is loaded when the user expands it. It may contain nested lazy values."""

    summary: str
    load: Callable[[], Awaitable[Json]]
    length: int | None = None
    """The element count, if the value is a list."""


@dataclass
class StackFrame:
    """One frame of the debugger's call stack: a step that is about to run, is running or has
    run."""

    step: StepExecution
    record: Step | None = None
    """The step's record, if it has ended."""
    writes: Sequence[WriteRequest] = ()
    """The writes that the step is about to send."""
    item: int = 0
    """The index of the input item that `$json` refers to."""
    iteration: str = ""
    """For an enclosing loop, the label of the current iteration."""
    input_loader: Callable[[], Awaitable[list[Item]]] | None = None
    """Loads `step.items` on demand, for an enclosing block whose input may be large."""

    @property
    def workflow(self) -> Workflow:
        """The version of the workflow that executes this step."""
        return self.step.frame.workflow

    @property
    def node(self) -> Node:
        return self.step.node

    @property
    def run_id(self) -> str:
        return str(self.step.run_context.run["id"])

    @property
    def address(self) -> str:
        return self.step.address

    @property
    def title(self) -> str:
        if self.iteration:
            return f"{self.node.id} · {self.iteration}"
        count = len(self.step.items)
        is_one_of_many = count > 1 and not self.node.is_block
        return f"{self.node.id} · item {self.item} of {count:,}" if is_one_of_many else self.node.id

    def select_item(self, index: int) -> None:
        if not 0 <= index < (count := len(self.step.items) or 1):
            raise UsageError(f"`{self.address}` has items 0 to {count - 1}.")
        self.item = index

    def is_source_current(self) -> bool:
        """Return whether the file on disk still has the text that this step executes."""
        services = self.step.services
        try:
            current_text = services.loader.read_file(self.workflow.file)
        except UsageError:
            return False
        return self.workflow.source.text in (current_text, services.secrets.mask_text(current_text))

    async def evaluate_expression(self, user_input: str) -> Json:
        """Evaluate `user_input` for the selected item, with no side effects."""
        await self._load_input()
        expression = await evaluation.compile_expression(
            self.step.services, evaluation.strip_expression_delimiters(user_input)
        )
        try:
            (value,) = await evaluation.evaluate_for_items(
                evaluation.copy_step_context(self.step), expression, [self.item]
            )
        except NodeError as error:
            raise UsageError(evaluation.format_error(self.step, error)) from None
        return value

    async def build_scopes(self) -> dict[str, LazyValue]:
        """Build the variable scopes by name, the most relevant first."""
        await self._load_input()
        record, items = self.record, self.step.items
        scopes: dict[str, LazyValue] = {}
        if record and record.error:
            scopes["Error"] = _wrap_value(reports.serialize_failure(record.error))
        if self.writes:
            scopes["About to send"] = _wrap_value(
                {f"item {w.item}": w.request for w in self.writes}
            )
        current_item = {"$json": items[self.item].json} if items else {}
        loop = {"$loop": self.step.frame.loop} if self.step.frame.loop else {}
        scopes["Input"] = _wrap_value({**current_item, "items": items, **loop})
        scopes["Config"] = LazyValue("", self._load_config)
        if record and record.finished:
            scopes["Output"] = _wrap_value(self._build_port_values(record))
        scopes["Variables"] = LazyValue("", self._load_variables)
        scopes["Earlier outputs"] = LazyValue("", self._load_earlier_outputs)
        if record and (messages := record.messages):
            sections = {name: getattr(messages, name) for name in ("warnings", "notes", "logs")}
            failures = {name: getattr(messages, name) for name in ("tries", "failed_items")}
            sections |= {
                name: list(map(reports.serialize_failure, entries))
                for name, entries in failures.items()
            }
            scopes["Remarks"] = _wrap_value(
                {name: entries for name, entries in sections.items() if entries}
            )
        return scopes

    async def _load_input(self) -> None:
        if self.input_loader:
            self.step.items = await self.input_loader()
            self.input_loader = None

    async def _load_variables(self) -> Json:
        return dict(await self.step.frame.variables.load_values())

    async def _load_config(self) -> Json:
        step, resolved = self.step, self.step.resolved
        if self.record and self.record.config:
            resolved = await step.run_context.step_index.payloads.load_payload(
                self.record.config, decode_json
            )
        if resolved and (config := resolved[min(self.item, len(resolved) - 1)]) is not None:
            return step.services.secrets.mask_json(config)
        compiled_config = self.node.compiled_config
        try:
            (config,) = await resolve_config(
                evaluation.copy_step_context(step), compiled_config, [self.item]
            )
        except NodeError as error:
            config = error
        if isinstance(config, NodeError):
            config = {"(cannot be resolved)": config.message, **self.node.config}
        return step.services.secrets.mask_json(compiled_config.strip_errors([config])[0])

    async def _load_earlier_outputs(self) -> Json:
        """Return the outputs of the nodes that `$('x')` can read from this step, the latest
        first."""
        step, outputs = self.step, {}
        for prefix in addresses.list_visible_prefixes(step.frame.prefix):
            for id in reversed(self.workflow.by_id):
                other = step.run_context.step_index.by_address.get(prefix + id)
                if other and other.finished and other.id < step.id:
                    ports = self._build_port_values(other)
                    outputs[id] = ports["main"] if list(ports) == ["main"] else ports
        return outputs

    def _build_port_values(self, record: Step) -> dict[str, LazyValue]:
        read: Callable[[Step, str], Awaitable[list[Item]]] = (
            self.step.run_context.step_index.load_port_items
        )
        return {
            name: LazyValue(
                format_count(port.count, "item"), partial(read, record, name), port.count
            )
            for name, port in record.outputs.items()
        }


def label_iterations(frames: list[StackFrame]) -> list[StackFrame]:
    """Set `iteration` on each loop in `frames`, which is ordered from the step outwards."""
    for inner, block in pairwise(frames):
        if block.node.body and (loop := inner.step.frame.loop):
            total = "" if loop["count"] is None else f" of {loop['count']:,}"
            block.iteration = f"iteration {loop['index']}{total}"
    return frames


def _wrap_value(value: Json) -> LazyValue:
    async def load_value() -> Json:
        return value

    return LazyValue("", load_value)
