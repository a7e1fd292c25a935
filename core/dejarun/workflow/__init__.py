"""Parsing, modelling and static validation of workflow files."""
