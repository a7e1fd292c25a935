"""The engine's implementation of `dejarun.nodes.NodeDefinition`."""

from __future__ import annotations

from pathlib import Path

from dejarun.common.items import KeyPath
from dejarun.engine.state import StepState
from dejarun.nodes.context import ExpressionSource
from dejarun.workflow.data_flow import reads_item_data


class NodeView:
    """A read-only view of the node that a step executes."""

    def __init__(self, step: StepState) -> None:
        self._node = step.node
        self._frame = step.frame
        self._services = step.services
        self.id = step.node.id
        self.config = step.node.config
        self.timeout = step.node.timeout

    @property
    def is_n8n(self) -> bool:
        return self._frame.workflow.is_n8n

    @property
    def timezone(self) -> str:
        return self._frame.workflow.timezone

    @property
    def directory(self) -> Path:
        return self._frame.workflow.file.parent

    def get_line_number(self, field: KeyPath, offset: int | None = None) -> int:
        return self._node.get_line_number(field, offset)

    def is_expression(self, *field: str | int) -> bool:
        return bool(self._node.compile_field(field).all_expressions)

    def get_first_expression(self, *field: str | int) -> ExpressionSource:
        code = self._node.compile_field(field).all_expressions[0].code
        values = self._frame.variables.loaded_values
        names = values if code.vars_projection is None else code.vars_projection
        return ExpressionSource(code.text, {name: values.get(name) for name in names})

    def reads_current_item(self, field: KeyPath) -> bool:
        return self._node.compile_field(field).reads_item

    def reads_item_data(self, field: KeyPath) -> bool:
        return reads_item_data(self._frame.workflow, self._node, field)

    def classify_source_file(self, path: Path, name: str, key: str) -> str | None:
        source_files = self._services.source_files
        return source_files.classify_path(path, name, self._frame.workflow, str(self.config[key]))
