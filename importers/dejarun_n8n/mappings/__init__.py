"""The table of mappings from n8n's node types to dejarun's."""

from dejarun_n8n.mappings import core, services
from dejarun_n8n.mappings.base import MappingTable, NodeMapping, NotConvertible
from dejarun_n8n.model import N8nNode

MAPPINGS: MappingTable = core.MAPPINGS | services.MAPPINGS


def find_mapping(node: N8nNode) -> NodeMapping:
    """Return the mapping for the type and version of `node`, or raise `NotConvertible`."""
    entry = MAPPINGS.get(node.type)
    if entry is None:
        raise NotConvertible(f"the type `{node.type}` has no equivalent")
    for mapping in entry if isinstance(entry, list) else [entry]:
        if mapping.min_version <= node.version <= mapping.max_version:
            return mapping
    raise NotConvertible(f"version {node.version} of `{node.type}` has no mapping")
