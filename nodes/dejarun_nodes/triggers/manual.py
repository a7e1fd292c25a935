from __future__ import annotations

from typing import Annotated

from dejarun.nodes import Config, FieldOption, Item, Json, Output, StepContext, TriggerNode

_FAILURE_FIELDS = {"run", "workflow", "step", "error"}


class ManualConfig(Config):
    fields: Annotated[list[str] | None, FieldOption.STATIC] = None
    """The fields of an input item. Others are dropped, and a missing one is null."""
    n8n_error: Annotated[bool, FieldOption.STATIC] = False
    """In a failure handler: give the failure as n8n's Error Trigger does, in `execution` and
    `workflow`."""


class Manual(TriggerNode[ManualConfig]):
    """Starts a run by hand, or from a `call`. It gives the run's input, or else one empty item."""

    config = ManualConfig
    is_default = True

    async def execute(self, config: ManualConfig, items: list[Item], step: StepContext) -> Output:
        if config.n8n_error:
            items = [Item(_convert_failure(item.json), item.binary) for item in items]
        if config.fields is not None:
            items = [
                Item({name: item.json.get(name) for name in config.fields}, item.binary)
                for item in items
            ]
        return Output.from_items(items)


def _convert_failure(json: dict[str, Json]) -> dict[str, Json]:
    if not json.keys() >= _FAILURE_FIELDS:
        return json
    execution = {"id": json["run"], "error": json["error"], "lastNodeExecuted": json["step"]}
    return {"execution": execution, "workflow": {"name": json["workflow"]}}
