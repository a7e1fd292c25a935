"""Parsing of incomplete text, independent of workflows and history."""
