"""Handlers for buttons and slash commands. Each calls the core and reports the result."""
