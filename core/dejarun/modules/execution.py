"""Executes one step of a module, applying its schemas, `retry` and `on_error` to each item."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.common.items import Json
from dejarun.engine.coercions import Coercion, CoercionWarnings
from dejarun.engine.evaluation import build_script_output
from dejarun.engine.retry import run_with_retry
from dejarun.expressions.instrumentation import instrument_script
from dejarun.modules.exports import Exports
from dejarun.modules.host import SKIPPED_WRITE, ModuleHost
from dejarun.modules.writes import ModuleWriteTracker
from dejarun.nodes.base import Config
from dejarun.nodes.results import Effects, Output
from dejarun.sandbox.script_error import ScriptError

if TYPE_CHECKING:
    from dejarun.engine.context import StepExecution
    from dejarun.modules.schemas import Schema

ItemResults = list[Json]
"""The result of `execute` for one input item: `[json, binary, parent]` per output item."""


class Execution:
    def __init__(
        self, step: StepExecution, exports: Exports, configs: Sequence[Config | NodeError]
    ) -> None:
        self._step = step
        self._exports = exports
        self._configs = configs
        self._writes = ModuleWriteTracker(step)
        self._errors: dict[int, NodeError] = {}
        self._code = instrument_script(exports.code)
        self._coercion_warnings = CoercionWarnings(step, self._code, self._format_location)

    async def run(self) -> Output:
        step = self._step
        pending = [index for index in range(len(step.items)) if self._validate_item(index)]
        await self._writes.load_completed_writes()
        computed = await self._execute_batch(pending)
        returned: ItemResults = []
        for position, index in enumerate(pending):
            try:
                if position < len(computed):
                    returned += self._validate_outputs(computed[position], index)
                else:
                    returned += await run_with_retry(
                        step, index, partial(self._execute_item, index)
                    )
                    if step.read_log:
                        step.read_log.finish_item(index)
            except NodeError as error:
                self._handle_item_error(index, error)
            self._writes.finish_item(index)
        return build_script_output(step, returned, self._errors)

    def _validate_item(self, index: int) -> bool:
        """Validate the config and input of item `index`. All are validated before any write."""
        config = self._configs[index]
        try:
            if isinstance(config, NodeError):
                raise config
            self._enforce_schema(self._exports.input, "input", self._step.items[index].json, index)
        except NodeError as error:
            self._handle_item_error(index, error)
        return index not in self._errors

    async def _execute_batch(self, indexes: list[int]) -> list[ItemResults]:
        """Execute the items in one request, stopping at the first that fails or calls the host."""
        may_compute = self._exports.effects in (Effects.PURE, Effects.UNDECLARED)
        if len(indexes) < 2 or not may_compute or self._writes.has_earlier_writes:
            return []
        try:
            return (await self._call_module(indexes, None))[1]
        except NodeError as error:
            if self._step.is_error_handled(error):
                return []  # a limit was hit; running the items separately finds the cause
            raise self._set_error_location(error, None) from None

    async def _execute_item(self, index: int) -> ItemResults:
        self._writes.begin_item(index)
        if self._step.read_log:
            self._step.read_log.discard_try(index)
        try:
            host, results, failure = await self._call_module([index], self._writes)
        except NodeError as error:
            raise self._set_error_location(error, None) from None
        if failure is None:
            return self._validate_outputs(results[0], index)
        script_error = ScriptError(*failure)
        if script_error.host_error is not None:
            cause = host.get_error(script_error.host_error)
        elif script_error.name == "NonSerializableValue":
            message = f"`execute` gave {script_error.message} for item {index}."
            cause = NodeError(message, kind="code", summary="no usable value", retryable=False)
        else:
            cause = NodeError.for_item(
                index,
                lambda location: f"`execute` failed {location}: {script_error.text}",
                kind="code",
                summary="JavaScript error",
            )
        if cause.kind != SKIPPED_WRITE:
            raise self._set_error_location(cause, script_error.line)
        self._step.warn(f"Item {index} goes on as it came: `execute` ended at the skipped write.")
        item = self._step.items[index]
        return [[item.json, item.binary, index]]

    async def _call_module(
        self, indexes: list[int], writes: ModuleWriteTracker | None
    ) -> tuple[ModuleHost, list[ItemResults], Json]:
        step = self._step
        host = ModuleHost(step, indexes, await step.frame.variables.load_values(), writes)
        rows = [(step.items[index], _get_config_values(self._configs[index])) for index in indexes]
        results, failure, absent, records = await host.run(self._code.text, rows)
        for coercion in map(Coercion._make, records):
            self._coercion_warnings.add(coercion, indexes[coercion.row])
        for key in absent:
            step.warn(f"`execute` returned `undefined` for `{key}`, so that field was left out.")
        return host, results, failure

    def _format_location(self, offset: int) -> str:
        line = self._code.source.count("\n", 0, offset) + 1
        return f"{self._step.node.type}, line {line}"

    def _validate_outputs(self, returned: ItemResults, index: int) -> ItemResults:
        for output in returned:
            self._enforce_schema(self._exports.output, "output", output[0], index)
            output[2] = index
        return returned

    def _enforce_schema(self, schema: Schema | None, side: str, json: Json, index: int) -> None:
        if schema and (issues := schema.list_issues(json)):
            subject = f"Item {index}" if side == "input" else f"The output for item {index}"
            details = " ".join(issue.message for issue in issues[:3])
            raise NodeError(
                f"{subject} does not match the `{side}Schema` of {self._step.node.type}. {details}",
                kind=f"bad-{side}",
                summary=f"the {side} does not match the module's schema",
                retryable=False,
            )

    def _handle_item_error(self, index: int, error: NodeError) -> None:
        error.item = index
        if not self._step.is_error_handled(error):
            raise error
        self._errors[index] = error

    def _set_error_location(self, error: NodeError, line: int | None) -> NodeError:
        """Locate `error` at `line` of the module file, or at the node if `line` is None."""
        if line is not None:
            file = Path(os.path.normpath(self._step.workflow_directory / self._step.node.type))
            error.file, error.line = self._step.services.loader.get_display_path(file), line
        error.field = ()
        return error


def _get_config_values(config: Config | NodeError) -> Json:
    assert isinstance(config, Config)
    return config.model_extra
