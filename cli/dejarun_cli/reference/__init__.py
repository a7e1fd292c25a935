"""Generates docs/commands.md from the argument parsers and the types of the JSON results."""
