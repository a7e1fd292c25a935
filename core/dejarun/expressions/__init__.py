"""Parsing, static analysis and evaluation of the expressions in config strings."""
