"""The language server for workflow files."""
