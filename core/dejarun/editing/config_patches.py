"""Validates config edits made outside the workflow file, and stores them as patches."""

from __future__ import annotations

import difflib
import re
from typing import NamedTuple

import msgspec

from dejarun.common.errors import InvalidWorkflow, Problem, UsageError
from dejarun.common.items import compute_fingerprint
from dejarun.project import Project
from dejarun.rerun.target import check_node, find_node
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.edit import get_config_text, replace_config
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.source import Source
from dejarun.workflow.yaml_reader import read_yaml

__all__ = [
    "ConfigPatch",
    "PatchedDraft",
    "check_config_text",
    "get_current_config",
    "list_unapplied_patches",
    "load_patched_draft",
    "store_patch",
]

_PATCH_TTL_SECONDS = 7 * 86_400


class ConfigPatch(msgspec.Struct, frozen=True):
    file: str
    node: str
    by: str
    patch: str
    """A unified diff, with LF line endings and paths relative to the project directory."""
    apply_with: str
    replaces: str
    """The fingerprint of the config that the patch replaces."""
    config: str | None = None
    """The new config, as YAML."""


class PatchedDraft(NamedTuple):
    workflow: Workflow
    nodes: list[str]
    """The ids of the nodes whose config differs from the file's."""
    patch: str
    apply_with: str


async def get_current_config(project: Project, record: RecordedRun, step: str) -> str:
    """Return the masked config text of the node of `step` in the current workflow file."""
    _, node = await _load_current_node(project, record, step)
    return project.services.secrets.mask_text(get_config_text(node))


async def check_config_text(
    project: Project, record: RecordedRun, step: str, config: str
) -> list[str]:
    """Validate `config` for the node of `step`. Returns messages with lines relative to
    `config`."""
    config_source = read_yaml(config, "config", project.services.limits)
    if config_source.problems:
        return [_format_problem(problem, 1, config) for problem in config_source.problems]
    workflow, node = await _load_current_node(project, record, step)
    edited = await project.load(workflow, replace_config(node, config))
    try:
        check_node(edited, edited.get_node(node.id))
    except InvalidWorkflow as invalid:
        source = edited.source
        first_line = source.get_position(source.get_key_span((*node.path, "config")).start)[0] + 1
        return [_format_problem(problem, first_line, config) for problem in invalid.problems]
    return []


async def store_patch(
    project: Project, record: RecordedRun, step: str, config: str, by: str
) -> ConfigPatch | None:
    """Store and return a patch that applies `config`; None if the file already has that config."""
    workflow, node = await _load_current_node(project, record, step)
    draft = replace_config(node, config)
    if _fingerprint_config(
        (await project.load(workflow, draft)).get_node(node.id)
    ) == _fingerprint_config(node):
        return None
    source = workflow.source
    patch, command = build_patch(project, source, draft)
    config_patch = ConfigPatch(
        source.name, node.id, by, patch, command, _fingerprint_config(node), config
    )
    await project.services.history.key_values.put_value(
        _get_key_prefix(config_patch.file) + config_patch.node, config_patch, _PATCH_TTL_SECONDS
    )
    return config_patch


def build_patch(project: Project, source: Source, text: str) -> tuple[str, str]:
    """Return a masked unified diff from `source` to `text`, and the command that applies it."""
    patch = project.services.secrets.mask_text(_build_unified_diff(source.name, source.text, text))
    return patch, "git apply --ignore-whitespace" if "\r\n" in source.text else "git apply"


async def list_unapplied_patches(project: Project, record: RecordedRun) -> list[ConfigPatch]:
    """List the stored patches for the files of `record` whose node's config is still unchanged."""
    patches = []
    for file in dict.fromkeys(text.file for text in record.snapshots.values()):
        for config_patch in await project.services.history.key_values.list_by_prefix(
            _get_key_prefix(file), ConfigPatch
        ):
            try:
                node = (await project.load(file)).get_node(config_patch.node)
            except UsageError:
                continue  # the file or the node was removed, which the resume itself reports
            if _fingerprint_config(node) == config_patch.replaces:
                patches.append(config_patch)
    return patches


async def load_patched_draft(
    project: Project, record: RecordedRun, by: str, *, except_step: str = ""
) -> PatchedDraft:
    """Load the file of `record` with the unapplied patches of the user `by`."""
    saved = workflow = await project.load(record.locate_draft_file())
    excluded = saved.by_name.get(except_step.rpartition("/")[2])
    nodes = []
    for patch in await list_unapplied_patches(project, record):
        is_applicable = (patch.by, patch.file) == (by, saved.source.name)
        if is_applicable and patch.config and saved.get_node(patch.node) is not excluded:
            text = replace_config(workflow.get_node(patch.node), patch.config)
            workflow = await project.load(workflow, text)
            nodes.append(patch.node)
    nodes.sort(key=lambda id: saved.get_node(id).order)
    return PatchedDraft(workflow, nodes, *build_patch(project, saved.source, workflow.source.text))


async def _load_current_node(
    project: Project, record: RecordedRun, step: str
) -> tuple[Workflow, Node]:
    workflow = await project.load(record.locate_draft_file())
    return await find_node(project.services, workflow, step)


def _get_key_prefix(file: str) -> str:
    return f"fix\n{file}\n"


def _fingerprint_config(node: Node) -> str:
    return compute_fingerprint(repr(node.config))  # as text, because the order of keys can matter


def _format_problem(problem: Problem, first_line: int, config: str) -> str:
    line = problem.line - first_line + 1
    is_inside = 1 <= line <= config.count("\n") + 1
    return f"Line {line}: {problem.message}" if is_inside else problem.message


def _build_unified_diff(name: str, old: str, new: str) -> str:
    before, after = (re.findall(r".*\n|.+", text.replace("\r\n", "\n")) for text in (old, new))
    lines = difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
