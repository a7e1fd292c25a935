"""A scripted editor on the real language server. In a text, `$0` marks the cursor."""

import re
import subprocess

from tests.support.lsp_client import LspClient
from tests.support.tools import DEJARUN

DIAGNOSTICS = "textDocument/publishDiagnostics"
ABILITIES = {"pick": 20, "confirm": True, "input": True, "save": True, "show": True, "tree": True}
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def run_dejarun(*arguments, cwd=None):
    """Run the command in another process."""
    return subprocess.run([DEJARUN, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)


class Editor(LspClient):
    def __init__(self, *, encoding="utf-16", abilities=ABILITIES, env=None):
        capabilities = {
            "general": {"positionEncodings": [encoding]},
            "window": {"workDoneProgress": True, "showDocument": {"support": True}},
            "workspace": {"codeLens": {"refreshSupport": True}},
            "textDocument": {"rename": {"prepareSupport": True}},
            "experimental": {"dejarun": abilities},
        }
        answers = {"window/showDocument": lambda _: {"success": True}}
        super().__init__([DEJARUN, "lsp"], capabilities=capabilities, answers=answers, env=env)
        self.codec, self.unit = CODECS[encoding]

    def open(self, file):
        return Buffer(self, file)

    def queue_choices(self, *labels):
        """Answer the next pickers, each with the first choice that holds the label."""
        left = list(labels)

        def select_choice(params):
            label = left.pop(0)
            return next((n for n, c in enumerate(params["choices"]) if label in c["label"]), None)

        self.answers["dejarun/pick"] = select_choice


class Buffer:
    def __init__(self, editor, file):
        self.editor, self.file, self.uri, self.version = editor, file, file.as_uri(), 0
        self.text, self.cursor = file.read_bytes().decode(), 0
        self._since = len(editor.received)
        opened = {"uri": self.uri, "languageId": "yaml", "version": 0, "text": self.text}
        editor.send_notification("textDocument/didOpen", {"textDocument": opened})

    def close(self):
        self.editor.send_notification("textDocument/didClose", {"textDocument": {"uri": self.uri}})

    def write(self, text):
        self.cursor, self.text = max(0, text.find("$0")), text.replace("$0", "")
        self.version += 1
        self._since = len(self.editor.received)
        document = {"uri": self.uri, "version": self.version}
        self.editor.send_notification(
            "textDocument/didChange",
            {"textDocument": document, "contentChanges": [{"text": self.text}]},
        )
        return self

    def replace(self, old, new):
        assert old in self.text
        return self.write(self.text.replace(old, new, 1))

    def move_cursor(self, marked):
        """Move the cursor to the `$0` in a piece of the text."""
        self.cursor = self.text.index(marked.replace("$0", "")) + marked.index("$0")
        return self

    def to_position(self, offset):
        lines = re.split(r"\r\n|\r|\n", self.text[:offset])
        units = len(lines[-1].encode(self.editor.codec)) // self.editor.unit
        return {"line": len(lines) - 1, "character": units}

    def to_offset(self, position):
        start = [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", self.text))][
            position["line"]
        ]
        encoded = self.text[start:].encode(self.editor.codec)
        return start + len(
            encoded[: position["character"] * self.editor.unit].decode(self.editor.codec)
        )

    def get_text(self, range):
        return self.text[self.to_offset(range["start"]) : self.to_offset(range["end"])]

    def apply_edits(self, edits):
        text = self.text
        ordered = sorted(edits, key=lambda edit: self.to_offset(edit["range"]["start"]))
        for edit in reversed(ordered):
            start, end = (self.to_offset(edit["range"][side]) for side in ("start", "end"))
            text = text[:start] + edit["newText"] + text[end:]
        return self.write(text)

    def start(self, feature, **more):
        here = self.to_position(self.cursor)
        params = {"textDocument": {"uri": self.uri}, "position": here}
        params["range"] = {"start": here, "end": here}
        return self.editor.start(f"textDocument/{feature}", params | more)

    def request_feature(self, feature, **more):
        return self.start(feature, **more).result(60)

    def wait_for_diagnostics(self, matching=lambda _: True):
        """Return the first diagnostics of this text version that satisfy `matching`."""

        def is_expected(sent):
            is_ours = (sent["uri"], sent.get("version")) == (self.uri, self.version)
            return is_ours and matching(sent["diagnostics"])

        return self.editor.wait_for_message(DIAGNOSTICS, is_expected, since=self._since)[
            "diagnostics"
        ]

    def wait_for_diagnostic(self, text):
        found = self.wait_for_diagnostics(
            lambda found: any(text in each["message"] for each in found)
        )
        return next(each for each in found if text in each["message"])

    def list_completions(self):
        return {
            item["label"]: item
            for item in (self.request_feature("completion") or {"items": []})["items"]
        }

    def get_hover(self):
        return (self.request_feature("hover") or {"contents": {"value": ""}})["contents"]["value"]

    def list_hints(self):
        whole = {"start": self.to_position(0), "end": self.to_position(len(self.text))}
        return self.request_feature("inlayHint", range=whole)

    def apply_fix(self, title):
        actions = self.request_feature("codeAction", context={"diagnostics": []})
        chosen = [action for action in actions if title in action["title"]]
        assert chosen, f"{title} is not among {[action['title'] for action in actions]}"
        return self.apply_edits(chosen[0]["edit"]["changes"][self.uri])

    def list_lenses(self, node=None):
        """Commands by title, above a node or above the file."""
        return {
            lens["command"]["title"]: lens["command"]
            for lens in self.request_feature("codeLens")
            if self.get_text(lens["range"]) == (node or "")
        }

    def start_lens(self, node, title):
        lenses = self.list_lenses(node)
        chosen = [command for name, command in lenses.items() if name.startswith(title)]
        assert chosen, f"{title} is not among {list(lenses)}"
        params = {key: chosen[0][key] for key in ("command", "arguments")}
        return self.editor.start("workspace/executeCommand", params)

    def click_lens(self, node, title):
        return self.start_lens(node, title).result(60)

    def list_actions(self, node):
        """Commands by title, from the code actions on the first line of `node`."""
        self.cursor = re.search(rf"^ *{node}:", self.text, re.MULTILINE).end()
        actions = self.request_feature("codeAction", context={"diagnostics": []})
        return {action["title"]: action["command"] for action in actions if "command" in action}

    def start_action(self, node, title):
        actions = self.list_actions(node)
        chosen = [command for name, command in actions.items() if name.startswith(title)]
        assert chosen, f"{title} is not among {list(actions)}"
        params = {key: chosen[0][key] for key in ("command", "arguments")}
        return self.editor.start("workspace/executeCommand", params)

    def execute_action(self, node, title):
        return self.start_action(node, title).result(60)

    def execute_command(self, name, **argument):
        params = {"command": f"dejarun.{name}", "arguments": [{"uri": self.uri, **argument}]}
        return self.editor.send_request("workspace/executeCommand", params)
