"""The `agent` block, and the implicit nodes of its turns."""
