"""Print docs/commands.md."""

import sys

from dejarun_cli.reference.page import render_page

sys.stdout.buffer.write(render_page().encode())
