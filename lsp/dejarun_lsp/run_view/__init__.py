"""The requests and notifications behind a client's run view. docs/editors.md lists them."""
