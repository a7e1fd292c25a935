"""Editor analysis of a draft: its diagnostics, its symbols and its values on recorded input.

This package has no external effects and is independent of any editor protocol.
"""

from dejarun.editing.code_cursor import CALL, ELEMENT, Chain, analyze_cursor, find_chain_at_end
from dejarun.editing.code_tokens import iter_code_tokens
from dejarun.editing.diagnostics import Diagnostic, QuickFix
from dejarun.editing.draft import Draft, find_name_conflicts, read_draft
from dejarun.editing.preview_cache import PreviewCache
from dejarun.editing.recorded_schemas import list_config_keys
from dejarun.editing.run_inputs import list_source_files, may_read_run_input
from dejarun.editing.run_selection import (
    RunSelection,
    format_location,
    get_focused_item_index,
    has_failure,
)
from dejarun.editing.scope import (
    ITEM_SELECTORS,
    UNKNOWN,
    Scope,
    describe_globals,
    describe_node_members,
    iter_linkable_ports,
    list_extension_methods,
    list_readable_nodes,
)
from dejarun.editing.symbol_references import (
    SymbolReference,
    find_all_references,
    find_node_at_offset,
    find_symbol_at_offset,
    get_code_span,
    get_node_span,
    list_link_keys,
    rename_node,
)
from dejarun.editing.writers import find_writing_nodes
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.template import find_open_expression
from dejarun.workflow.loader import SUFFIXES
from dejarun.workflow.source import Span

__all__ = [
    "CALL",
    "ELEMENT",
    "ITEM_SELECTORS",
    "SUFFIXES",
    "UNKNOWN",
    "Chain",
    "Diagnostic",
    "Draft",
    "Expression",
    "FieldOption",
    "PreviewCache",
    "QuickFix",
    "RunSelection",
    "Scope",
    "Span",
    "SymbolReference",
    "analyze_cursor",
    "describe_globals",
    "describe_node_members",
    "find_all_references",
    "find_chain_at_end",
    "find_name_conflicts",
    "find_node_at_offset",
    "find_open_expression",
    "find_symbol_at_offset",
    "find_writing_nodes",
    "format_location",
    "get_code_span",
    "get_focused_item_index",
    "get_node_span",
    "has_failure",
    "iter_code_tokens",
    "iter_linkable_ports",
    "list_config_keys",
    "list_extension_methods",
    "list_link_keys",
    "list_readable_nodes",
    "list_source_files",
    "may_read_run_input",
    "read_draft",
    "rename_node",
]
