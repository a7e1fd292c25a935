"""The structs that a history stores. This package does no I/O."""
