"""Real headless Neovim with the plug-in that we ship, driven by keys."""

import os
from contextlib import contextmanager, suppress

import pynvim

from tests.support.polling import wait_until
from tests.support.tools import DEJARUN, REPOSITORY, find_tool

# Stands in for a picker plug-in: keeps the open picker where the test can read and answer it.
PICKER = """
vim.ui.select = function(items, options, done)
  local labels = vim.tbl_map(options.format_item or tostring, items)
  _G.picker = { labels = labels, choose = function(index) done(items[index], index) end }
end
_G.notices = {}
vim.notify = function(text) table.insert(_G.notices, text) end
"""


class Neovim:
    def __init__(self, nvim):
        self.nvim = nvim
        self.lua = nvim.exec_lua

    def open(self, path):
        self.nvim.command(f"edit {self.nvim.funcs.fnameescape(str(path))}")
        wait_until(self.list_lenses)

    def move_cursor(self, text):
        """Put the cursor on the first occurrence of the text."""
        self.nvim.funcs.cursor(1, 1)
        assert self.nvim.funcs.search(rf"\V\C{text}", "c"), f"{text} is not in the buffer"

    def replace(self, old, new):
        """Edit the buffer without saving it."""
        self.move_cursor(old)
        self.nvim.command(f"normal! {len(old)}s{new}")

    def list_lenses(self, node=None):
        """Titles of the lenses on show, in the whole buffer or above one node."""
        displayed = [item["lens"] for item in self.lua("return vim.lsp.codelens.get({bufnr=0})")]
        lines = self.nvim.current.buffer
        return [
            lens["command"]["title"]
            for lens in displayed
            if node is None or lines[lens["range"]["start"]["line"]].strip() == f"{node}:"
        ]

    def run_lens(self, line_text, title):
        self.move_cursor(line_text)
        self.nvim.command("normal grx")
        self.select_choice(title)

    def run_menu_action(self, line_text, title):
        self.run_lens(line_text, "More…")
        self.select_choice(title)

    def wait_for_choices(self):
        return wait_until(lambda: self.lua("return picker and picker.labels"))

    def select_choice(self, text):
        labels = self.wait_for_choices()
        matches = [index for index, label in enumerate(labels, 1) if text in label]
        assert matches, f"{text} is not among {labels}"
        self.lua("local open = picker; picker = nil; open.choose(...)", matches[0])

    def answer_prompt(self, keys):
        """Wait until Neovim blocks on a question, and type the answer."""
        wait_until(lambda: self.nvim.api.get_mode()["mode"] in ("r?", "c"))
        self.nvim.input(keys)

    def list_hints(self):
        found = self.lua("return vim.lsp.inlay_hint.get({bufnr=0})")
        return [item["inlay_hint"]["label"] for item in found]

    def list_diagnostics(self):
        return self.lua("return vim.diagnostic.get(0)")

    def list_notifications(self):
        return self.lua("return notices") or []

    def list_panes(self):
        """The result windows, by buffer name."""
        return {
            window.buffer.name.removeprefix("dejarun://"): window
            for window in self.nvim.windows
            if window.buffer.name.startswith("dejarun://")
        }


@contextmanager
def start_neovim(home):
    """Start Neovim with the set-up that the manual gives, keeping its state under `home`."""
    folders = [f"XDG_{kind}_HOME={home / kind.lower()}" for kind in ("STATE", "CACHE", "DATA")]
    path = f"PATH={DEJARUN.parent}{os.pathsep}{os.environ['PATH']}"
    program = [str(find_tool("nvim")), "--clean", "-n", "--headless", "--embed"]
    nvim = pynvim.attach("child", argv=["env", path, *folders, *program])
    try:
        nvim.ui_attach(200, 60, ext_linegrid=True)  # without a screen, a question answers itself
        nvim.exec_lua(PICKER)
        nvim.exec_lua(
            "vim.opt.runtimepath:append(...); require('dejarun').setup()",
            str(REPOSITORY / "neovim-plugin"),
        )
        yield Neovim(nvim)
    finally:
        with suppress(OSError, EOFError):
            nvim.input("<Esc>")
            nvim.command("qall!")
        nvim.close()
