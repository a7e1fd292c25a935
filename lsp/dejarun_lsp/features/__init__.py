"""Read-only language features. Each is a function of a snapshot and has no side effects."""
