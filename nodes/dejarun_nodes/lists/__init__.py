"""Nodes that operate on the whole list of items. Each preserves item lineage."""
