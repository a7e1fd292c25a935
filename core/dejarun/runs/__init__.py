"""The run lifecycle: starting, resuming, pausing and canceling runs, and reading their records."""
