"""The base class of node types whose operations are discovered from an external system."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from dejarun.common.items import Item, Json, KeyPath
from dejarun.nodes.base import ActionNode, C, RawConfig
from dejarun.nodes.context import StepContext

if TYPE_CHECKING:
    from dejarun.config.settings import Settings


class DiscoveryNode(ActionNode[C]):
    """An `ActionNode` whose schemas and effects come from a system that `dejarun.toml` declares.

    Only `prepare_step` may contact the system. Editors use the responses that runs recorded.
    """

    def check_settings(
        self, config: RawConfig, settings: Settings
    ) -> Iterable[tuple[KeyPath, str]]:
        """Return a (path, message) for each value in `config` that `settings` does not declare."""
        return ()

    def list_secret_variables(self, config: RawConfig, settings: Settings) -> Iterable[str]:
        """Return the environment variables whose values are masked in the node's whole run."""
        return ()

    async def prepare_step(self, configs: Sequence[C], step: StepContext) -> None:
        """Fetch the schemas of the service's operations, such as the tools of an MCP server.

        Called once per step, before `build_request`. Fetch them with `step.perform_read`, so that
        they are recorded, and store them in `step.cache`.

        The node's `retry` applies, and its `timeout` does not.
        """

    def is_read_only(self, config: C, item: Item, step: StepContext) -> bool:
        """Return whether one item's action is a read although `effects` declares writes."""
        return False

    def get_schema_request(self, config: RawConfig) -> Json:
        """Return the request with which `prepare_step` reads the schemas, or None."""
        return None

    def build_key_schemas(
        self, config: RawConfig, settings: Settings, response: Json
    ) -> dict[str, Json]:
        """Return JSON Schemas by config key, for completion and hover.

        `response` is a recorded response to `get_schema_request`, or None.
        """
        return {}
