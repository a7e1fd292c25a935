"""Recognizes the paths of workflows, modules and pins, which no node may write to."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cachetools import TTLCache

from dejarun.common.errors import UsageError
from dejarun.common.items import Json
from dejarun.config.settings import Limits
from dejarun.nodes.registry import find_node_type
from dejarun.workflow.loader import SUFFIXES, WorkflowLoader
from dejarun.workflow.model import Workflow
from dejarun.workflow.parse import MODULE_SUFFIXES
from dejarun.workflow.yaml_reader import read_yaml

PIN_SUFFIX = ".pin.yaml"
_INDEXED_SUFFIXES = (*MODULE_SUFFIXES, ".yaml", ".yml")
_INDEX_TTL_SECONDS = 2
_WORKFLOW, _MODULE = "a workflow file", "a module"


class SourceFiles:
    def __init__(self, loader: WorkflowLoader, limits: Limits) -> None:
        self._loader = loader
        self._limits = limits
        self._indexes: TTLCache[Workflow | None, dict[str, str]] = TTLCache(16, _INDEX_TTL_SECONDS)

    def classify_path(self, path: Path, name: str, writer: Workflow, template: str) -> str | None:
        """Return the type of source file at the real `path`, such as "a module", or None for data.

        `name` is the file name before links were followed, and `template` is the path as written
        in `writer`. A JavaScript file is data only if `template` spells its extension.
        """
        names = path.name.casefold(), name.casefold()
        if any(file_name.endswith(SUFFIXES) for file_name in names):
            return _WORKFLOW
        if any(file_name.endswith(PIN_SUFFIX) for file_name in names):
            return "a pin"
        is_javascript = any(file_name.endswith(MODULE_SUFFIXES) for file_name in names)
        has_literal_suffix = template.casefold().rstrip("'\"`} \n").endswith(MODULE_SUFFIXES)
        if is_javascript and not has_literal_suffix and path.is_relative_to(self._loader.root):
            return _MODULE
        # Indexing the whole project reads every workflow, so other suffixes skip it.
        key = str(path).casefold()
        return self._get_index(writer).get(key) or (
            self._get_index(None).get(key) if names[0].endswith(_INDEXED_SUFFIXES) else None
        )

    def _get_index(self, workflow: Workflow | None) -> dict[str, str]:
        """Return the file type, by path, of `workflow` and its transitive callees and modules.

        If `workflow` is None, the index covers every workflow of the project.
        """
        if (index := self._indexes.get(workflow)) is not None:
            return index
        index = {}
        pending = [workflow.file] if workflow else self._loader.list_files()
        while pending:
            if (key := _get_index_key(file := pending.pop())) in index:
                continue
            index[key] = _WORKFLOW
            with suppress(UsageError):  # reported when that file itself is checked
                if workflow and file == workflow.file:
                    data = workflow.source.data
                else:
                    data = read_yaml(self._loader.read_file(file), "", self._limits).data
                for file_type, reference in _find_references(data):
                    target = file.parent / reference.replace("\0", "")
                    if file_type == _WORKFLOW:
                        pending.append(Path(os.path.realpath(target)))
                    else:
                        index[_get_index_key(target)] = file_type
        self._indexes[workflow] = index
        return index


def _get_index_key(path: Path) -> str:
    return os.path.realpath(path).casefold()


def _find_references(block: Json) -> Iterator[tuple[str, str]]:
    """Yield the modules and called workflows of a file or block, even if it is invalid."""
    nodes = (block.get("nodes") or block.get("tools")) if isinstance(block, dict) else None
    for node in nodes.values() if isinstance(nodes, dict) else ():
        match node:
            case {"type": str(module)} if module.endswith(MODULE_SUFFIXES):
                yield _MODULE, module
            case {"type": str(type_name), "config": dict(config)}:
                with suppress(UsageError):  # reported when that file itself is checked
                    node_type = find_node_type(type_name)
                    key = node_type.key_roles.called_workflow if node_type else ""
                    if key and isinstance(callee := config.get(key), str):
                        yield _WORKFLOW, callee
        yield from _find_references(node)
