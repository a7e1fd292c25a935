"""The entry point of `python -m dejarun_cli`."""

from dejarun_cli.main import main

main()
