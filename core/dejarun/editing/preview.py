"""Evaluates a draft's node on its recorded input, with a time budget and all effects blocked."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from dejarun.analysis import SwallowedCause
from dejarun.common.errors import NodeError
from dejarun.common.items import Json
from dejarun.editing.diagnostics import Diagnostic, build_diagnostic, find_missing_reference
from dejarun.editing.run_selection import RunSelection, format_location
from dejarun.engine import evaluation
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import EffectBlocked
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.execute import execute, get_skip_reason
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.missing_paths import UNDEFINED
from dejarun.project import Project
from dejarun.rerun.evaluation import omit_external_credentials
from dejarun.rerun.target import RerunTarget
from dejarun.workflow.alignment import get_draft_id
from dejarun.workflow.model import Workflow

CALL_SECONDS = 0.5
"""The timeout of one evaluation."""
BUDGET_SECONDS = 2.0
"""The total time limit for one node, over all its items and iterations."""
_ITEM_BATCH_SIZE = 500
_MAX_ITEMS_EXECUTED = 2000


class Preview:
    """An incremental evaluation of one draft node; each `evaluate_next_batch` call advances it."""

    def __init__(self, project: Project, run_selection: RunSelection, target: RerunTarget) -> None:
        self.values: dict[Expression, Json] = {}
        """The value of each expression for the focused item of the selected step."""
        self.started = self.finished = False
        self._project = project
        self._services = project.services
        self._cause = ""
        self._run_selection = run_selection
        self._target = target
        self._is_replayed = target.create_replayed is not None
        self._failures: dict[Expression | None, Diagnostic] = {}
        self._absent_path_warnings: dict[Expression, Diagnostic | None] = {}
        self._swallowed_errors: dict[str, Diagnostic] = {}
        self._outcome: Diagnostic | None = None
        self._elapsed_seconds = 0.0
        self._lock = asyncio.Lock()
        self._batches = self._evaluate_batches()
        workflow, node = target.workflow, target.node
        errors = [problem for problem in workflow.errors if problem.node == get_draft_id(node)]
        self._is_valid = not errors and node.node_type is not None
        self._expressions = [
            expression
            for expression in node.compiled_config.expressions
            if not any(_overlaps_lines(target, expression, p.line, p.end_line) for p in errors)
        ]
        # A copy with a short `timeout` and no `retry`, to keep the editor responsive.
        self._preview_node = node.replace_fields(timeout=CALL_SECONDS, retry=None)

    def list_diagnostics(self, workflow: Workflow) -> list[Diagnostic]:
        """List the diagnostics that the preview has produced so far.

        `workflow` is the current draft, which is used to detect edits of upstream nodes.
        """
        absent = [
            f
            for entry, f in self._absent_path_warnings.items()
            if f and entry not in self._failures
        ]
        diagnostics = [
            *self._failures.values(),
            *self._swallowed_errors.values(),
            *(absent if self.finished else ()),
        ]
        if (
            diagnostics
            and not self._is_replayed
            and (
                edited := self._run_selection.find_edited_upstream_node(workflow, self._target.node)
            )
        ):
            caveat = f" That is the recorded data; `{edited}` has been edited since."
            diagnostics = [
                replace(f, severity="warning", message=f.message + caveat) for f in diagnostics
            ]
        if self._outcome:
            diagnostics.append(self._outcome)
        return [
            replace(entry, message=entry.message + self._cause)
            if entry.step == self._target.address and entry.severity == "error"
            else entry
            for entry in diagnostics
        ]

    async def ensure_started(self) -> None:
        """Evaluate the first batch, which fills `values`, unless it was already evaluated."""
        async with self._lock:
            if not self.started:
                await self._advance_batch()

    async def evaluate_next_batch(self) -> None:
        """Evaluate one short batch. Cancelling the call also abandons the remaining batches."""
        async with self._lock:
            await self._advance_batch()

    async def _advance_batch(self) -> None:
        start_time = time.monotonic()
        more = self._elapsed_seconds < BUDGET_SECONDS and await anext(self._batches, False)
        self._elapsed_seconds += time.monotonic() - start_time
        self.started, self.finished = True, not more

    async def _evaluate_batches(self) -> AsyncIterator[bool]:
        target = self._target
        if self._has_nothing_to_check():
            return
        step = await self._create_context(target)
        if get_skip_reason(step):
            return
        focus = self._run_selection.get_item_index(target, len(step.items))
        await self._evaluate_expressions(step, [focus], store_values=True)
        if target.step and (
            cause := await self._run_selection.find_failure_cause(self._project, target.step)
        ):
            is_swallowed = isinstance(cause, SwallowedCause)
            heading = "Likely cause" if is_swallowed else "Unlike the items on which it worked"
            self._cause = f" {heading}: {cause}."
        yield True
        # An unedited node behaves as recorded, so evaluating the selected step is sufficient.
        evaluate_all = (
            self._is_replayed
            or target.workflow.is_n8n  # a completed step can have swallowed errors
            or self._run_selection.is_edited(target.node, target.workflow)
            or self._run_selection.recorded_workflow.variables != target.workflow.variables
        )
        # The replay itself reports the failures of its other iterations.
        other_targets = self._iter_other_targets(evaluate_all and not self._is_replayed)
        for current_target in chain([target], other_targets):
            step = await self._create_context(current_target)
            count = len(step.items)
            if not get_skip_reason(step):
                for first in range(0, count if evaluate_all else min(count, 1), _ITEM_BATCH_SIZE):
                    await self._evaluate_expressions(
                        step, range(first, min(count, first + _ITEM_BATCH_SIZE))
                    )
                    yield True
                await self._execute_node(current_target)
                yield True

    def _has_nothing_to_check(self) -> bool:
        """Whether the node is a trigger without expressions that has too many items to execute.

        Its input is then not decoded, which would delay the editor's next request.
        """
        node, step = self._target.node, self._target.step
        return (
            node.is_trigger
            and not node.compiled_config.all_expressions
            and step is not None
            and not step.error
            and step.item_count > _MAX_ITEMS_EXECUTED
        )

    def _iter_other_targets(self, evaluate_all: bool) -> Iterator[RerunTarget]:
        target = self._target
        for step in (
            self._run_selection.list_steps_failed_first(target.node) if evaluate_all else ()
        ):
            if step is not target.step:
                yield RerunTarget.from_step(target.workflow, self._run_selection.record, step)

    async def _create_context(self, target: RerunTarget) -> StepExecution:
        return await replace(target, node=self._preview_node).create_step_context(
            self._services, BlockingPolicy()
        )

    async def _evaluate_expressions(
        self, step: StepExecution, indexes: Sequence[int], store_values: bool = False
    ) -> None:
        """Evaluate the expressions separately for `indexes`, so that each reports its own
        failure."""
        for expression in [
            candidate for candidate in self._expressions if candidate not in self._failures
        ]:
            step.messages = None
            try:
                columns, failed = await evaluation.evaluate_expressions(step, [expression], indexes)
            except NodeError as error:
                # A time or memory limit. For a batch of items, that is not an error in the draft.
                self._expressions.remove(expression)
                if len(indexes) == 1:
                    self._failures[expression] = _build_limit_diagnostic(error, expression)
                continue
            await self._collect_swallowed_errors(step)
            if not failed:
                if not step.frame.workflow.is_n8n:
                    await self._update_absent_path_warning(step, expression, indexes[0])
                if store_values:
                    value = columns[expression][0]
                    self.values[expression] = self._services.secrets.mask_json(
                        None if value is UNDEFINED else value
                    )
            elif (
                FieldOption.LAZY not in expression.field_options
            ):  # `_execute_node` detects whether a lazy field is used
                _, row, failure = failed[0]
                self._failures[expression] = await build_diagnostic(
                    step, failure, indexes[row], expression
                )

    async def _collect_swallowed_errors(self, step: StepExecution) -> None:
        for salt, error in step.swallowed_errors.items():
            if salt not in self._swallowed_errors:
                diagnostic = await build_diagnostic(step, error, error.item)
                message = f"n8n hides this error: {diagnostic.message}"
                self._swallowed_errors[salt] = replace(
                    diagnostic, severity="warning", message=message
                )

    async def _update_absent_path_warning(
        self, step: StepExecution, expression: Expression, index: int
    ) -> None:
        """Maintain the warning that `expression` reads an unguarded path that no item has.

        The warning is removed as soon as `expression` evaluates without a warning.
        """
        warnings = step.messages.warnings if step.messages else []
        if not warnings:
            self._absent_path_warnings[expression] = None
        elif expression not in self._absent_path_warnings:
            for reference in expression.code.references.paths:
                missing = await find_missing_reference(step, reference, index)
                if missing and any(f"`{missing.name}`" in warning for warning in warnings):
                    message = missing.format_message("in every recorded item")
                    self._absent_path_warnings[expression] = Diagnostic(
                        "warning",
                        "absent-path",
                        message,
                        expression.path,
                        expression,
                        missing_path=missing,
                    )
                    break

    async def _execute_node(self, target: RerunTarget) -> None:
        """Execute the node itself, to find failures outside its expressions, such as in a
        script."""
        step = await self._create_context(target)
        node_type = target.node.node_type
        is_module = bool(node_type and node_type.source is not None)
        failed, was_blocked = bool(self._failures), False
        if self._is_valid and not (failed or is_module) and len(step.items) <= _MAX_ITEMS_EXECUTED:
            try:
                with omit_external_credentials(target):
                    await execute(step)
            except EffectBlocked:
                was_blocked = True
            except NodeError as error:
                failed = True
                diagnostic = await build_diagnostic(step, error, error.item)
                slow = error.kind in ("time-limit", "timeout")
                self._failures[diagnostic.expression] = (
                    _build_limit_diagnostic(error, diagnostic.expression) if slow else diagnostic
                )
            finally:
                await step.run_context.handles.close()
            await self._collect_swallowed_errors(step)
        if target is self._target and self._is_valid and not failed:
            self._classify_recorded_failure(step, was_blocked)

    def _classify_recorded_failure(self, step: StepExecution, was_blocked: bool) -> None:
        """Report whether the recorded failure is fixed, given that the draft raised no error."""
        target = self._target
        error = target.step and target.step.error
        if not error or error.step != target.address:
            return  # a block fails because of a step inside it, which has its own diagnostic
        location = format_location(error.step)
        prefix = f"in {location} of" if location else "in"
        location_phrase = f"{prefix} run {self._run_selection.record.info.short_id}"
        fully_executed = step.resolved is not None and step.effects == "pure" and not was_blocked
        if fully_executed or (
            error.kind in _EXPRESSION_KINDS
            and len(self.values) == len(target.node.compiled_config.all_expressions) > 0
        ):
            message = (
                f"Fixed: the draft no longer fails as it did {location_phrase}: {error.message}"
            )
            self._outcome = Diagnostic("information", "mended", message)
        elif self._run_selection.is_edited(target.node, target.workflow):
            message = (
                f"Failed {location_phrase}, and edited since; re-run it to check. {error.message}"
            )
            self._outcome = Diagnostic("warning", "recorded-failure", message)
        else:
            self._outcome = Diagnostic(
                "error",
                "recorded-failure",
                f"Failed {location_phrase}: {error.message}",
                step=error.step,
            )


_EXPRESSION_KINDS = (
    "missing-path",
    "expression",
    "ambiguous-lookup",
    "unknown-node",
    "node-not-run",
)


def _overlaps_lines(target: RerunTarget, expression: Expression, first: int, last: int) -> bool:
    start, end = map(target.workflow.source.get_position, target.node.get_span(expression.path))
    return first <= end[0] and start[0] <= last


def _build_limit_diagnostic(error: NodeError, expression: Expression | None) -> Diagnostic:
    message = error.message
    if error.kind in ("time-limit", "timeout"):
        message = f"This did not finish in {CALL_SECONDS} s on the recorded input."
    return Diagnostic("warning", error.kind, message, error.field, expression)
