"""Lists the edits of a workflow file that n8n does not have."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from dejarun import Json, Project, Workflow, format_path
from dejarun_n8n.handback.baselines import Baseline, load_baseline
from dejarun_n8n.handback.labels import find_label
from dejarun_n8n.handback.values import (
    Location,
    Values,
    flatten_text,
    flatten_workflow,
    list_differences,
)

if TYPE_CHECKING:
    from dejarun_n8n.handback.parameters import ParameterChange

_NODE_REFERENCE = re.compile(r"""(\$\(\s*|\$node\[\s*|\$items\(\s*)(["'`])([\w-]+)\2""")
_DEJARUN_GLOBAL = re.compile(r"(?<![\w$.])\$(?:loop|run|state|args)\b")


class N8nEditJson(TypedDict):
    node: str
    """The name of the node in n8n."""
    parameter: str | None
    """The parameter's path. Null if the edit has no equivalent in n8n."""
    label: str | None
    """The parameter's label in n8n's editor."""
    value: Json
    """The value as in n8n's JSON, where an expression starts with `=`."""
    paste: str | None
    """The text to paste into n8n's editor."""
    note: str | None
    """Why there is no equivalent, or what to check before pasting."""


@dataclass(frozen=True)
class N8nEdit:
    node: str
    """The name of the node in n8n."""
    parameter: str | None = None
    """The parameter's path, or None if the edit has no equivalent in n8n."""
    label: str | None = None
    value: Json = None
    """The parameter's value as in n8n's JSON, where an expression starts with `=`."""
    note: str | None = None
    """Why there is no equivalent, or what to check before pasting."""

    @property
    def is_expression(self) -> bool:
        return isinstance(self.value, str) and self.value.startswith("=")

    @property
    def paste_text(self) -> str | None:
        """The text for the field in n8n's editor, which shows an expression without its `=`."""
        if self.parameter is None:
            return None
        text = self.value if isinstance(self.value, str) else json.dumps(self.value)
        return text.removeprefix("=")

    @property
    def heading(self) -> str:
        if self.parameter is None:
            return f'No n8n equivalent for node "{self.node}": {self.note}'
        field = f"{self.label} ({self.parameter})" if self.label else self.parameter
        mode = ", as an expression" if self.is_expression else ""
        note = f" ({self.note})" if self.note else ""
        return f'Paste into n8n, node "{self.node}", {field}{mode}{note}:'

    def to_json(self) -> N8nEditJson:
        return {
            "node": self.node,
            "parameter": self.parameter,
            "label": self.label,
            "value": self.value,
            "paste": self.paste_text,
            "note": self.note,
        }


def count_edits(project: Project, draft: Workflow) -> int:
    """Return the number of edited values in `draft`. Unlike `list_edits`, it converts nothing."""
    baseline = _load_draft_baseline(project, draft)
    return len(_list_locations(baseline, flatten_workflow(draft.source.data))) if baseline else 0


def list_edits(project: Project, draft: Workflow) -> list[N8nEdit]:
    """Return the edits of `draft`. There are none unless it was imported from n8n."""
    if (baseline := _load_draft_baseline(project, draft)) is None:
        return []
    values = flatten_workflow(draft.source.data)
    if not (locations := _list_locations(baseline, values)):
        return []
    from dejarun_n8n.handback.parameters import ParameterFinder  # it imports every mapping

    n8n_names = {node["name"] for node in baseline.workflow["nodes"]}
    names_by_id = {
        id: node.name
        for id, node in draft.by_id.items()
        if node.name in n8n_names and id not in n8n_names
    }
    for location in locations:
        if isinstance(value := values.get(location), str):
            values[location] = project.secrets.mask_text(_replace_node_ids(value, names_by_id))
    finder = ParameterFinder(baseline.workflow, values)
    edits = [
        _build_edit(baseline, location, values, finder.find_change(location))
        for location in locations
        if values.get(location) != flatten_text(baseline.text).get(location)
    ]
    return list(dict.fromkeys(edits))


def _load_draft_baseline(project: Project, draft: Workflow) -> Baseline | None:
    is_comparable = draft.expressions == "n8n" and draft.source.complete
    return load_baseline(project, draft.name) if is_comparable else None


def _list_locations(baseline: Baseline, values: Values) -> list[Location]:
    """Return where the draft differs from n8n, except where only n8n has changed."""
    created = flatten_text(baseline.created_text or baseline.text)
    differences = list_differences(flatten_text(baseline.text), values)
    return [location for location in differences if created.get(location) != values.get(location)]


def _replace_node_ids(text: str, names_by_id: dict[str, Any]) -> str:
    """Replace `$('id')` with `$('name')`, because n8n knows only the name."""

    def replace_id(match: re.Match[str]) -> str:
        name = names_by_id.get(match[3])
        return match[1] + json.dumps(name, ensure_ascii=False) if name else match[0]

    return _NODE_REFERENCE.sub(replace_id, text)


def _build_edit(
    baseline: Baseline, location: Location, values: Values, change: ParameterChange | None
) -> N8nEdit:
    from dejarun_n8n.mappings.parameters import format_parameter_path

    current = flatten_text(baseline.text)
    subject = f"`{format_path(location.path)}`" if location.path else "the node"
    if location not in current or location not in values:
        action = "added" if location in values else "removed"
        return N8nEdit(location.node, note=f"{subject} was {action}, which is no value to paste.")
    if change is None:
        return N8nEdit(location.node, note=f"no parameter of n8n gives the edited {subject}.")
    new_globals = {*_DEJARUN_GLOBAL.findall(str(values[location]))}
    if new_globals := new_globals - {*_DEJARUN_GLOBAL.findall(str(current[location]))}:
        return N8nEdit(location.node, note=f"{subject} uses `{min(new_globals)}`, which n8n lacks.")
    notes = []
    if flatten_text(baseline.created_text or baseline.text).get(location) != current[location]:
        notes.append("n8n's value has changed since this file was imported")
    if "[secret:" in str(change.value):
        notes.append("replace each [secret:NAME] with its value")
    return N8nEdit(
        change.node["name"],
        format_parameter_path(change.path),
        find_label(change.node, change.path),
        change.value,
        "; ".join(notes) or None,
    )
