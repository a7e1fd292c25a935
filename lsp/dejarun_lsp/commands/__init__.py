"""Handlers for lens and menu commands. Each takes one object and may prompt the user."""
