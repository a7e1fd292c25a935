"""The node type of a JavaScript module, and the load-time check that reads its exports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cachetools import LRUCache

from dejarun.common.errors import NodeError
from dejarun.modules.exports import AnyConfig, Exports, ModuleLoadError, read_exports
from dejarun.nodes.base import Config, RawConfig, ScriptedNode
from dejarun.nodes.results import Effects, Output
from dejarun.sandbox.pool import Sandbox

if TYPE_CHECKING:
    from dejarun.nodes.context import StepContext
    from dejarun.workflow.model import Node, Workflow

_EXPORTS_CACHE_SIZE = 200


class ModuleNode(ScriptedNode[Config]):
    """Runs a JavaScript module of the project, once for each item."""

    config: type[Config] = AnyConfig
    exports: Exports | None = None
    """None until the module is checked, and if it fails to load."""

    def __init__(self, name: str, source: str) -> None:
        super().__init__(name)
        self.source = source

    def effects(self, config: RawConfig) -> Effects:
        return self.exports.effects if self.exports else Effects.UNDECLARED

    async def execute(self, configs: Sequence[Config | NodeError], step: StepContext) -> Output:
        from dejarun.engine.context import StepExecution
        from dejarun.modules.execution import Execution

        assert isinstance(step, StepExecution)
        assert self.exports is not None, "a node with validation errors is never executed"
        return await Execution(step, self.exports, configs).run()


class ModuleChecker:
    """Loads the exports of a workflow's JavaScript modules, and validates their nodes' configs.

    Exports are cached by source text, so editing the workflow runs no module again.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._cache: LRUCache[str, tuple[Exports, type[Config]] | ModuleLoadError] = LRUCache(
            _EXPORTS_CACHE_SIZE
        )

    def create_node_type(self, name: str, source: str) -> ModuleNode:
        return ModuleNode(name, source)

    async def check_workflow(self, workflow: Workflow) -> None:
        # Not cached across calls, because a busy machine can hit a limit intermittently.
        stopped: dict[str, ModuleLoadError] = {}
        for node in workflow.by_id.values():
            node_type = node.node_type
            if not isinstance(node_type, ModuleNode):
                continue
            text = node_type.source or ""
            try:
                loaded = stopped.get(text) or await self._load_exports(text)
            except NodeError as error:
                cause = f"Its top level was stopped ({error.summary}). Do the work in `execute`."
                loaded = stopped[text] = ModuleLoadError(cause)
            if isinstance(loaded, ModuleLoadError):
                location = f"{node_type.name}:{loaded.line}" if loaded.line else node_type.name
                span = workflow.source.get_span((*node.path, "type"))
                code = "unknown-type" if text in stopped else "bad-module"
                workflow.source.report_problem(
                    span, code, f"{location}: {loaded.message}", node=node.id
                )
            else:
                node_type.exports, node_type.config = loaded
                _check_config(node, node_type.exports)

    async def _load_exports(self, text: str) -> tuple[Exports, type[Config]] | ModuleLoadError:
        if text not in self._cache:
            loaded: tuple[Exports, type[Config]] | ModuleLoadError
            try:
                exports = await read_exports(self._sandbox, text)
                loaded = exports, exports.build_config_model()
            except ModuleLoadError as error:
                loaded = error
            self._cache[text] = loaded
        return self._cache[text]


def _check_config(node: Node, exports: Exports) -> None:
    if exports.config is None:
        return
    source, unresolved_paths = (
        node.source,
        {expression.path for expression in node.compiled_config.expressions},
    )
    config = exports.with_defaults(node.config)
    for path, code, message, suggestion in exports.config.list_issues(config, unresolved_paths):
        if code != "missing-key" or source.complete:
            config_path = (*node.path, "config", *path)
            span = (
                source.get_span(config_path)
                if code == "bad-value" and path
                else source.get_key_span(config_path)
            )
            source.report_problem(span, code, message, node=node.id, suggestion=suggestion)
