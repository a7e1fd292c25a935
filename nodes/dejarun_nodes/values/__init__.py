"""Conversion of JSON values, and access to them by path."""
