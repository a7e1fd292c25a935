"""The `llm` node, and the provider layer that it shares with `agent`."""
