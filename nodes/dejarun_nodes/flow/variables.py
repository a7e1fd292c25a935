from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dejarun.nodes import Config, Item, KeyRoles, ListNode, Output, RawConfig, StepContext


class VarsConfig(Config):
    set: dict[str, Any]
    """The new value of each variable. All are computed before any is set."""


class Vars(ListNode[VarsConfig]):
    """Sets variables for the nodes that follow, and passes its input on."""

    config = VarsConfig
    example = "set:\n  total: ={{ $vars.total + $json.amount }}"
    key_roles = KeyRoles(assigned_variables="set")

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    def check_config(self, config: RawConfig) -> Iterable[tuple[tuple[str, ...], str]]:
        if isinstance(config.get("set"), str):
            yield ("set",), "`set` names the variables, so it must be written as a mapping."

    async def execute(self, config: VarsConfig, items: list[Item], step: StepContext) -> Output:
        for name, value in config.set.items():
            step.set_variable(name, value)
        return Output.from_items(items)
