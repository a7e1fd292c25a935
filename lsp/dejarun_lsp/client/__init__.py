"""Communication with the editor: protocol overrides, prompts and progress."""
