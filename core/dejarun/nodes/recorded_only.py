"""The base class of node types that cannot be executed, and whose output comes from a record."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable

import msgspec

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, compute_fingerprint
from dejarun.nodes.base import C, ListNode, RawConfig
from dejarun.nodes.context import StepContext
from dejarun.nodes.results import Effects, Output, Parents

_Ports = dict[str, tuple[list[Item], list[Parents]]]


class RecordedOnlyNode(ListNode[C]):
    """Represents a node that another system executed.

    `check` warns of it, and a run or re-run refuses it. A step is recorded as one read, whose
    request identifies the config and the input, and whose response is `Output.ports`. So a replay
    or a pin has the output while both are unchanged, and is otherwise unverified.
    """

    @abstractmethod
    def describe_original(self, config: RawConfig) -> str:
        """Return a noun phrase for the original node, which messages show."""

    def is_trigger(self, config: RawConfig) -> bool:
        """Return whether the node with `config` started runs. It then outputs the run's input."""
        return False

    def find_referenced_nodes(self, config: RawConfig) -> Iterable[str]:
        """Return the names of the nodes whose output the original node reads besides its input."""
        return ()

    def effects(self, config: RawConfig) -> Effects:
        return Effects.PURE if self.is_trigger(config) else Effects.UNDECLARED

    async def execute(self, config: C, items: list[Item], step: StepContext) -> Output:
        raw_config = config.model_dump(mode="json", by_alias=True)
        if self.is_trigger(raw_config):
            return Output.from_items(items)
        description = self.describe_original(raw_config)

        async def refuse_execution() -> Json:
            raise NodeError(f"dejarun cannot execute {description}.", retryable=False)

        request = {
            "node": description,
            "config": compute_fingerprint(raw_config),
            "input": compute_fingerprint(items),
        }
        output = Output()
        output.ports = msgspec.convert(await step.perform_read(request, refuse_execution), _Ports)
        return output
