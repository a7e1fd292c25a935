"""Mappings of the nodes that call a language model, with their sub-nodes."""
