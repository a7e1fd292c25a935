"""The API for node types. The built-in types use it like any other package."""

from dejarun.common.durations import Duration
from dejarun.common.errors import NodeError
from dejarun.common.extras import require_extra
from dejarun.common.items import Item, Json, KeyPath
from dejarun.common.rate_limit import RateLimiter
from dejarun.expressions.compiler import convert_to_text
from dejarun.expressions.credential_placeholders import (
    CREDENTIAL_MARKER,
    count_credential_placeholders,
)
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.missing_paths import UNDEFINED
from dejarun.expressions.template import reads_input
from dejarun.nodes.base import (
    DATA_IN_SHELL_SCRIPT,
    ActionNode,
    BatchNode,
    Config,
    ControlNode,
    HandleNode,
    ItemNode,
    KeyRoles,
    ListNode,
    NodeType,
    RawConfig,
    TriggerNode,
)
from dejarun.nodes.binary import Attachment, get_binary_entry, load_binary, store_binary
from dejarun.nodes.context import (
    FlowControl,
    LoopPlan,
    NodeDefinition,
    ProjectServices,
    StepContext,
    ToolOutput,
    TurnResult,
)
from dejarun.nodes.discovery import DiscoveryNode
from dejarun.nodes.recorded_only import RecordedOnlyNode
from dejarun.nodes.registry import find_node_type, list_node_type_names
from dejarun.nodes.results import Batch, Effects, Output, Routed
from dejarun.nodes.tools import TOOL_PORT_PREFIX, ToolBlockNode, ToolProvider, ToolSpec

__all__ = [
    "CREDENTIAL_MARKER",
    "DATA_IN_SHELL_SCRIPT",
    "TOOL_PORT_PREFIX",
    "UNDEFINED",
    "ActionNode",
    "Attachment",
    "Batch",
    "BatchNode",
    "Config",
    "ControlNode",
    "DiscoveryNode",
    "Duration",
    "Effects",
    "FieldOption",
    "FlowControl",
    "HandleNode",
    "Item",
    "ItemNode",
    "Json",
    "KeyPath",
    "KeyRoles",
    "ListNode",
    "LoopPlan",
    "NodeDefinition",
    "NodeError",
    "NodeType",
    "Output",
    "ProjectServices",
    "RateLimiter",
    "RawConfig",
    "RecordedOnlyNode",
    "Routed",
    "StepContext",
    "ToolBlockNode",
    "ToolOutput",
    "ToolProvider",
    "ToolSpec",
    "TriggerNode",
    "TurnResult",
    "convert_to_text",
    "count_credential_placeholders",
    "find_node_type",
    "get_binary_entry",
    "list_node_type_names",
    "load_binary",
    "reads_input",
    "require_extra",
    "store_binary",
]
