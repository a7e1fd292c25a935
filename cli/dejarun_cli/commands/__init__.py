"""One module per command, with `add_arguments(parser)` and `run_command(args)`."""
