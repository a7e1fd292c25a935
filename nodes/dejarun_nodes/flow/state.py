from __future__ import annotations

from typing import Any

from dejarun.nodes import Config, Item, KeyRoles, ListNode, Output, RawConfig, StepContext


class StateConfig(Config):
    set: dict[str, Any]
    """The new value of each key. All are computed before any is set. Null deletes a key."""


class State(ListNode[StateConfig]):
    """Sets values of `$state` for later nodes and later runs, and passes its input on.

    They are committed when the run completes. If another run has changed one of the keys since
    this run read `$state`, the run fails instead.
    """

    config = StateConfig
    example = "set:\n  last_id: ={{ $input.last().json.id }}"
    key_roles = KeyRoles(assigned_state="set")

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    async def execute(self, config: StateConfig, items: list[Item], step: StepContext) -> Output:
        await step.update_state(config.set)
        return Output.from_items(items)
