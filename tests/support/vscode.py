"""Real VS Code (code-server in Chromium, driven by Playwright) with the packaged extension.

Starting takes a quarter of a minute, so use `open_vscode()` from a fixture of module scope, in a
module with no async tests: Playwright's blocking API owns the thread's event loop meanwhile.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

from filelock import FileLock
from playwright.sync_api import expect, sync_playwright

from tests.support.polling import wait_until
from tests.support.tools import DEJARUN, REPOSITORY, find_tool, install_node_modules

EXTENSION = REPOSITORY / "vscode-extension"
TIMEOUT_MS = 60_000

SETTINGS = {
    # The web build saves by itself, which would void every test of an unsaved draft.
    "files.autoSave": "off",
    "files.hotExit": "off",
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.enableExperiments": False,
    # With these two the file never scrolls, so every lens can be clicked.
    "editor.scrollBeyondLastLine": False,
    "debug.internalConsoleOptions": "neverOpen",
    "editor.autoClosingBrackets": "never",
    "editor.autoClosingQuotes": "never",
    "editor.minimap.enabled": False,
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "json.schemaDownload.enable": False,
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "security.workspace.trust.startupPrompt": "never",
}
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class VSCode:
    def __init__(self, page):
        self.page = page

    @property
    def editor(self):
        """The first editor group, which holds the workflow."""
        return self.page.locator(".editor-group-container").first

    @property
    def run_view(self):
        """The page inside the run view's two nested frames."""
        return self.page.frame_locator("iframe.webview").frame_locator("#active-frame")

    def open(self, name):
        """Open a top-level file from the explorer."""
        self.page.get_by_role("treeitem", name=name, exact=True).dblclick()
        expect(self.page.get_by_role("tab", name=name).first).to_be_visible()
        expect(self.editor.locator(".view-line").first).to_be_visible()

    def execute_command(self, title):
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{title}")
        self.page.locator(".quick-input-list .monaco-list-row", has_text=title).first.click()

    def move_cursor(self, line, column=1):
        self.editor.get_by_role("tab", selected=True).click()
        self.page.keyboard.press("Control+g")
        self.page.locator(".quick-input-box input").fill(f":{line}:{column}")
        self.page.keyboard.press("Enter")

    def select_text(self, text, within):
        """Select the first occurrence of `text`, given the buffer's whole text."""
        before = within[: within.index(text)]
        self.move_cursor(before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)
        for _ in text:
            self.page.keyboard.press("Shift+ArrowRight")

    def find_lens(self, title, beside=None):
        """A lens by its title; `beside` is another title in the same row."""
        rows = self.editor.locator(".codelens-decoration", has_text=beside or title)
        return rows.locator("a", has_text=title).filter(visible=True).first

    def select_choice(self, text):
        self.page.locator(".quick-input-list .monaco-list-row", has_text=text).first.click()

    def find_notification(self, text):
        return self.page.locator(".notification-toast", has_text=text).first

    def find_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    def save_screenshot(self, name):
        """Screenshots go to `.tools/screenshots`, for a person to look at."""
        self.page.screenshot(path=REPOSITORY / ".tools" / "screenshots" / f"{name}.png")


def package_extension():
    """The .vsix, packaged again if a source is newer."""
    package = EXTENSION / "dejarun.vsix"
    sources = [*EXTENSION.glob("*.json"), *EXTENSION.glob("[sw]*/**/*.*")]
    install_node_modules(EXTENSION)
    with FileLock(REPOSITORY / ".tools" / "extension.lock"):
        newest = max(source.stat().st_mtime for source in sources)
        if not package.exists() or package.stat().st_mtime < newest:
            subprocess.run([find_tool("npm"), "run", "package"], cwd=EXTENSION, check=True)
    return package


@contextmanager
def start_code_server(home, settings, *, trusted, dejarun_on_path):
    """Yields the address of a code-server that keeps its state under `home`."""
    program = find_tool("code-server", "cs")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    (home / "user" / "User").mkdir(parents=True)
    (home / "user" / "User" / "settings.json").write_text(json.dumps(SETTINGS | settings))
    (home / "cs.yaml").write_text(f"bind-addr: 127.0.0.1:{address[1]}\nauth: none\ncert: false\n")
    inherited = [part for part in os.get_exec_path() if not os.access(f"{part}/dejarun", os.X_OK)]
    path = [str(program.parent), *[str(DEJARUN.parent)] * dejarun_on_path, *inherited]
    env = os.environ | {
        "PATH": os.pathsep.join(path),
        "VSCODE_CLI": "1",  # or else a login shell's PATH replaces this one
        "EXTENSIONS_GALLERY": "{}",
        "XDG_DATA_HOME": str(home / "data"),
    }
    base = [program, "--config", home / "cs.yaml", "--disable-telemetry"]
    base += ["--user-data-dir", home / "user", "--extensions-dir", home / "extensions"]
    subprocess.run([*base, "--install-extension", package_extension()], env=env, check=True)
    flags = ["--disable-update-check", "--disable-proxy", *["--disable-workspace-trust"] * trusted]
    server = subprocess.Popen([*base, *flags], env=env, start_new_session=True)
    try:
        wait_until(lambda: _is_listening(address), timeout=60)
        yield f"http://127.0.0.1:{address[1]}"
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@contextmanager
def open_vscode(
    directory, home, *, settings=None, trusted=True, dejarun_on_path=True, size=(1440, 900)
):
    """Open a window on `directory`. `home` is an empty directory for the editor's state."""
    chromium = find_tool("chromium")
    with ExitStack() as stack:
        url = stack.enter_context(
            start_code_server(
                home, settings or {}, trusted=trusted, dejarun_on_path=dejarun_on_path
            )
        )
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        stack.callback(browser.close)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        page.goto(f"{url}/?folder={quote(str(directory))}")
        window = VSCode(page)
        try:
            yield window
        finally:
            window.save_screenshot(f"last-in-{directory.name}")
