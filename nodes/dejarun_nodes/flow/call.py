from __future__ import annotations

from typing import Annotated, Any

from dejarun.nodes import (
    Config,
    ControlNode,
    FieldOption,
    Item,
    KeyRoles,
    NodeError,
    Output,
    StepContext,
)


class CallConfig(Config):
    workflow: Annotated[str, FieldOption.STATIC]
    """The file to run, relative to this one."""
    fields: Annotated[dict[str, Any], FieldOption.DEFERRED] = {}
    """Fields to add to each item that it gets."""
    variables: dict[str, Any] = {}
    """Values for its variables. It sees none of the caller's, and cannot change them."""


class Call(ControlNode[CallConfig]):
    """Runs another workflow on the input items, as a block of this run, and gives its output."""

    config = CallConfig
    example = "workflow: notify.flow.yaml\nvariables:\n  site: ={{ $vars.site }}"
    key_roles = KeyRoles(called_workflow="workflow", call_arguments="variables")

    async def execute(self, config: CallConfig, items: list[Item], step: StepContext) -> Output:
        if config.fields:
            columns = await step.evaluate_for_items("fields", items=range(len(items)))
            for index, fields in enumerate(columns):
                if isinstance(fields, NodeError):
                    fields.item = index
                    raise fields
            pairs = zip(items, columns, strict=True)
            items = [Item(item.json | fields, item.binary) for item, fields in pairs]
        return await step.control.call_workflow(config.variables, items)
