"""Executes workflows: `execute` runs one node, and `runner` traverses a workflow with it."""
