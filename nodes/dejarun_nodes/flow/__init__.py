"""Control-flow nodes."""
