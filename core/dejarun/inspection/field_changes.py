"""Groups the changes of a re-run by field."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dejarun.common.items import KeyPath, format_path
from dejarun.rerun.diff import Change
from dejarun.rerun.result import RerunResult

if TYPE_CHECKING:
    from dejarun.project import Project

_MAX_EXAMPLE_COUNT = 5
_MAX_FIELD_COUNT = 200


@dataclass
class FieldChange:
    section: str
    """An output port, `config` or `variables`."""
    path: str
    """The path inside an item, with `[]` for any list index. Empty for a whole item."""
    kind: str
    total_count: int | None
    """How many items the section has. None for `variables`."""
    item_count: int = 0
    examples: list[Change] = field(default_factory=list)
    """The first change in each of the first items. A path starts with `section`."""

    @property
    def summary(self) -> str:
        """A sentence such as "`title` added in 1 of 1 items"."""
        if self.total_count is None:
            return f"`$vars.{self.path}` {self.kind}"
        counts = f"{self.item_count:,} of {self.total_count:,} items"
        section = "" if self.section == "main" else f" ({self.section})"
        if not self.path:
            return f"{counts} {self.kind}{section}"
        return f"`{self.path}` {self.kind} in {counts}{section}"


@dataclass(frozen=True)
class ChangeSummary:
    fields: list[FieldChange]
    notes: list[str]


async def summarize_rerun(project: Project, result: RerunResult) -> ChangeSummary:
    """Group the changes of `result` by field.

    A fixed step has no recorded output, so its items are compared with its input if they pair up.
    """
    notes = []
    ports = [port for port, items in result.outputs.items() if items]
    if result.verdict == "fixed" and result.run and result.executed and len(ports) == 1:
        record = await project.record(result.run)
        step = record.find_step_at(result.step)
        items = await record.input(step) if step and not step.item_count else []
        if len(items) == len(result.outputs[ports[0]]):
            result = replace(result, before={**result.before, ports[0]: items})
            notes.append("The recorded step has no output, so this compares with its input.")
    before, after = result.before, result.after
    total_counts = {
        section: max(len(before.get(section) or ()), len(after.get(section) or ()))
        for section in before | after
        if section != "variables"
    }
    fields = group_changes(result.changes(), total_counts)
    if len(fields) > _MAX_FIELD_COUNT:
        notes.append(f"{len(fields) - _MAX_FIELD_COUNT:,} more fields differ.")
    return ChangeSummary(fields[:_MAX_FIELD_COUNT], notes)


def group_changes(changes: Iterable[Change], total_counts: Mapping[str, int]) -> list[FieldChange]:
    """Group `changes` by section, field path and kind, counting the items in each group.

    `changes` must be in item order. `total_counts` has the item count of each section.
    """
    groups: dict[tuple[str, tuple[str | None, ...], str], FieldChange] = {}
    last_indexes: dict[int, KeyPath] = {}
    for change in changes:
        section = str(change.path[0])
        key_start = 2 if section in total_counts else 1
        keys = tuple(key if isinstance(key, str) else None for key in change.path[key_start:])
        if (group := groups.get((section, keys, change.kind))) is None:
            group = FieldChange(
                section, _format_field(keys), change.kind, total_counts.get(section)
            )
            groups[section, keys, change.kind] = group
        if last_indexes.get(id(group)) != change.path[:key_start]:
            last_indexes[id(group)] = change.path[:key_start]
            group.item_count += 1
            if len(group.examples) < _MAX_EXAMPLE_COUNT:
                group.examples.append(change)
    return list(groups.values())


def _format_field(keys: tuple[str | None, ...]) -> str:
    """Format `keys` as a field path such as `tags[].name`. None stands for any list index."""
    parts = ("[]" if key is None else format_path(("_", key))[1:] for key in keys)
    return "".join(parts).removeprefix(".")
