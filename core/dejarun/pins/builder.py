"""Builds a pin from a recorded step."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from msgspec.structs import replace

from dejarun.analysis.failure_cause import FailureCause, find_failure_cause
from dejarun.common.errors import UsageError
from dejarun.common.items import format_path
from dejarun.common.text_formatting import format_count, format_list
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.seeds import isolate_seed
from dejarun.engine.services import Services
from dejarun.expressions.missing_paths import find_missing_path
from dejarun.pins.format import (
    FORMAT,
    NO_FAILURE,
    SUFFIX,
    ExpectedResult,
    NodeSnapshot,
    Pin,
    format_pin,
    mask_pin_part,
)
from dejarun.pins.minimizer import (
    INPUT,
    VARIABLES,
    Field,
    ReferencedFields,
    list_leaf_fields,
    minimize_pin,
)
from dejarun.pins.renaming import rename_in_pin
from dejarun.pins.replay import execute_pin
from dejarun.rerun.result import RerunResult
from dejarun.rerun.target import RerunTarget
from dejarun.workflow.alignment import get_draft_id
from dejarun.workflow.yaml_reader import read_yaml

if TYPE_CHECKING:
    from dejarun.project import File, Project

_MAX_FIELDS_LISTED = 12


class NewPinJson(TypedDict):
    file: str
    """The pin file that was written."""
    step: str
    fields: list[str]
    """The fields of recorded data that the file contains."""
    notice: str
    """A sentence that says which recorded data the file contains."""
    notes: list[str]


@dataclass(frozen=True)
class NewPin:
    """A newly built pin, with its path and text. It is not on disk until `write_file` is called."""

    file: Path
    display_path: str
    step: str
    text: str
    fields: list[str]
    """The names of the recorded fields that the pin contains."""
    notes: list[str]
    has_responses: bool = False
    """Whether the pin also contains every response and request of a run."""

    @property
    def notice(self) -> str:
        """The warning about recorded data to show before the file is written."""
        fields = format_list(self.fields, _MAX_FIELDS_LISTED) or "no fields"
        if self.has_responses:
            fields = f"the run's whole input ({fields}), requests and responses"
        return (
            f"{self.display_path} contains recorded data: {fields}. Review it before you commit it."
        )

    def write_file(self) -> None:
        try:
            with self.file.open("x", encoding="utf-8", newline="") as file:
                file.write(self.text)
        except OSError as error:
            if not (self.file.is_file() and self.file.read_bytes() == self.text.encode()):
                raise UsageError(f"Cannot write {self.display_path}: {error.strerror}.") from None

    def to_json(self) -> NewPinJson:
        return {
            "file": self.display_path,
            "step": self.step,
            "fields": self.fields,
            "notice": self.notice,
            "notes": self.notes,
        }


async def make_pin(
    project: Project,
    file: File,
    step: str,
    *,
    run: str | None = None,
    draft: str | None = None,
    all_fields: bool = False,
) -> NewPin:
    """Build a pin of `step` as recorded in `run`, expecting the result that `draft` produces."""
    services = project.services
    target = await project.target(file, step, run=run, draft=draft)
    workflow, node = target.workflow, target.node
    context = await target.create_step_context(services, BlockingPolicy())
    # Keep the fields that the recorded config read, so that it still fails for the same reason.
    versions = [workflow]
    if target.record and target.step:
        recorded_workflow = await target.record.load_workflow(target.step)
        versions += (
            [recorded_workflow]
            if recorded_workflow is not workflow and node.id in recorded_workflow.by_id
            else []
        )
    referenced_fields = ReferencedFields(node.id, versions)
    pin = await _build_full_pin(target, context, referenced_fields)

    async def execute_versions(pin: Pin) -> list[RerunResult]:
        return [await execute_pin(services, version, pin) for version in versions]

    result = await execute_pin(services, workflow, pin, context)
    if result.status == "skipped":
        raise UsageError(f"There is nothing to pin at `{target.address}`. {result.notes[0]}")
    if target.record and target.step and len(versions) > 1:
        old = RerunTarget.from_step(versions[1], target.record, target.step)
        await execute_pin(
            services, versions[1], pin, await old.create_step_context(services, BlockingPolicy())
        )
    pin = mask_pin_part(
        services, replace(pin, nodes={k: v for k, v in pin.nodes.items() if v != NodeSnapshot()})
    )
    if not all_fields:
        if result.error or result.warnings:  # a warning can be a swallowed error
            referenced_fields.paths |= await _find_fix_candidate_fields(project, target, pin)
        pin = await minimize_pin(pin, referenced_fields, execute_versions)
    result = await execute_pin(services, workflow, pin)
    pin.expect = (
        NO_FAILURE if result.error else mask_pin_part(services, ExpectedResult.from_result(result))
    )
    pin = rename_in_pin(pin, {id: get_draft_id(each) for id, each in workflow.by_id.items()})
    text = format_pin(pin)
    check_pin_size(services, text, f"`{target.address}`")
    path = choose_pin_path(workflow.file, get_draft_id(node), text)
    names = [_format_field(field) for field in list_leaf_fields(pin)]
    names += [f"$state.{key}" for values in pin.state.values() for key in values]
    return NewPin(
        path,
        services.loader.get_display_path(path),
        pin.step,
        text,
        names,
        _build_notes(pin, result),
    )


async def _build_full_pin(
    target: RerunTarget, context: StepExecution, referenced_fields: ReferencedFields
) -> Pin:
    defaults, values = (
        target.workflow.declared_variables,
        await context.frame.variables.load_values(),
    )
    uses_step_key = "$step" in referenced_fields.roots
    return Pin(
        format=FORMAT,
        workflow=target.workflow.file.name,
        node=target.node.id,
        step=target.address,
        input=context.items,
        input_sizes=context.input_sizes if len(target.inputs) > 1 else None,
        variables={k: v for k, v in values.items() if k not in defaults or defaults[k] != v},
        loop=context.frame.loop,
        run=context.run_context.run,
        place=context.frame.effect_scope if uses_step_key else None,
        item_keys=[context.get_item_key(index) for index in range(len(context.items) or 1)]
        if uses_step_key
        else None,
        clock=context.clock,
        seed=isolate_seed(context.seed, target.address),
        expect=NO_FAILURE,
    )


async def _find_fix_candidate_fields(project: Project, target: RerunTarget, pin: Pin) -> set[Field]:
    """Return the fields that a fix is likely to read: siblings of a missing field, and new ones."""
    fields: set[Field] = set()
    references = [
        reference
        for expression in target.node.compiled_config.all_expressions
        for reference in expression.code.references.paths
    ]
    for reference in references:
        for item in pin.input if reference.root == INPUT else ():
            if (missing := find_missing_path(reference, item.json)) and not missing.allowed:
                parent_keys = [
                    key for key in reference.path[: missing.depth] if isinstance(key, str)
                ]
                fields.add((INPUT, *(parent_keys or [missing.nearest_key or ""])))
    if target.record and target.step:
        cause = await find_failure_cause(project, target.record, target.step)
        if isinstance(cause, FailureCause):
            source = cause.node or INPUT
            fields |= {(source, *re.findall(r'[^.\[\]"]+', name)) for name in cause.change.new}
    return fields


def check_pin_size(services: Services, text: str, subject: str) -> None:
    """Raise UsageError if `text` exceeds a limit that would prevent reading the pin back."""
    max_bytes = services.limits.file_bytes
    if len(text.encode()) > max_bytes:
        cause = f"It would be larger than {max_bytes:,} bytes (`limits.file_bytes`)."
    elif problems := read_yaml(text, "", services.limits).problems:
        cause = problems[0].message
    else:
        return
    raise UsageError(f"{subject} holds too much data for a pin. {cause}")


def choose_pin_path(file: Path, label: str, text: str) -> Path:
    """Return the first pin path next to `file` that is unused or already contains `text`."""
    stem = f"{file.name.rsplit('.flow.', 1)[0]}.{label}"
    paths = (file.with_name(f"{stem}{f'.{n}' if n > 1 else ''}{SUFFIX}") for n in count(1))
    return next(
        path
        for path in paths
        if not path.exists() or (path.is_file() and path.read_bytes() == text.encode())
    )


def _format_field(field: Field) -> str:
    root = {INPUT: "", VARIABLES: "$vars."}.get(field[0], f"$('{field[0]}').")
    return root + format_path(field[1:])


def _build_notes(pin: Pin, result: RerunResult) -> list[str]:
    notes = [f"It holds {format_count(len(pin.input), 'input item')}."]
    if pin.trimmed:
        notes[0] += " Fields that the node does not read were left out."
    if result.error:
        notes.append(
            f"The node still fails here ({result.error.summary}), so the pin fails until it is "
            "fixed. Then `dejarun test --update` records the result to expect."
        )
    elif not result.executed:
        notes.append("A test sends nothing, so the pin expects the resolved config.")
    return notes
