"""The state that the client stores, so that it survives a reload of the editor's window."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from dejarun_lsp.client.editor_client import EditorClient
from dejarun_lsp.document import Document


class _Selection(msgspec.Struct):
    run: str
    steps: list[str]
    items: dict[str, int]


class _State(msgspec.Struct):
    selections: dict[str, _Selection] = {}
    """By document URI. A document that follows the latest run has none."""
    executing_runs: dict[str, str] = {}
    """The document URI of each run that the server is executing, by run id."""


class SavedState:
    def __init__(self, client: EditorClient) -> None:
        self.interrupted_runs: dict[str, str] = {}
        """The `executing_runs` of the previous server process."""
        self._client = client
        self._state = _State()
        self._is_frozen = False

    def load_state(self, initialization_options: object) -> None:
        if isinstance(initialization_options, dict):
            with suppress(msgspec.ValidationError):  # absent, or from another version
                self._state = msgspec.convert(initialization_options.get("state"), _State)
        self.interrupted_runs, self._state.executing_runs = self._state.executing_runs, {}

    def restore_selection(self, document: Document) -> None:
        if selection := self._state.selections.get(document.uri):
            document.selected_run = selection.run
            document.selected_steps, document.selected_items = selection.steps, selection.items

    def save_selection(self, document: Document) -> None:
        if run := document.selected_run:
            selection = _Selection(run, document.selected_steps, document.selected_items)
            self._state.selections[document.uri] = selection
            self.send_state()
        else:
            self.delete_selection(document.uri)

    def delete_selection(self, uri: str) -> None:
        if self._state.selections.pop(uri, None):
            self.send_state()

    @contextmanager
    def track_run(self, run: str, uri: str) -> Iterator[None]:
        self._state.executing_runs[run] = uri
        self.send_state()
        try:
            yield
        finally:
            self._state.executing_runs.pop(run, None)
            self.send_state()

    def freeze_state(self) -> None:
        """Stop sending state changes to the client.

        Runs that the shutdown cancels then stay in the stored state, to be reported as interrupted.
        """
        self._is_frozen = True

    def send_state(self) -> None:
        if not self._is_frozen and self._client.get_extension_capability("state"):
            self._client.send_notification("dejarun/state", msgspec.to_builtins(self._state))
