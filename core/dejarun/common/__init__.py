"""Errors, items, addresses and other values that every layer uses."""
