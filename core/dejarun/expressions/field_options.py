"""Options for a config field's expressions, declared as `Annotated[str, FieldOption.URL]`."""

from enum import Enum, auto


class FieldOption(Enum):
    __hash__ = object.__hash__  # `Enum.__hash__` is written in Python, and slow

    RAW = auto()
    """Never evaluated: `{{` is text."""
    SCRIPT = auto()
    """JavaScript statements, which the node runs with `step.run_script`."""
    STATIC = auto()
    """Needed before the run, so an expression is an error."""
    TEXT = auto()
    """Every scalar inside is sent as text, so an unquoted `02134` keeps its source text."""
    URL = auto()
    """Every interpolation but one that opens the string is percent-encoded."""
    URL_PARAMETERS = auto()
    """The node percent-encodes each value, so a whole `encodeURIComponent()` call is undone."""
    JSON_TEXT = auto()
    """If the text is written as JSON, every interpolation is escaped for its position."""
    FORM_TEXT = auto()
    """The text is a URL-encoded form, so interpolated names and values are percent-encoded."""
    HTML_TEXT = auto()
    """The text is HTML, so every interpolation is escaped, even one that is the whole text."""
    CONDITION = auto()
    """Resolves to true or false, as JavaScript's `if` would take it."""
    LAZY = auto()
    """A failed expression arrives as a NodeError in place of its value, to raise if it matters."""
    KEEP_UNDEFINED = auto()
    """Under `expressions: n8n`, undefined and NaN arrive as `UNDEFINED`, and not as None."""
    JSON_PARTS = auto()
    """Under `expressions: n8n`, an object or list is interpolated as JSON, and null as `null`."""
    STRING_PARTS = auto()
    """Under `expressions: n8n`, a value is interpolated as by `String`, even null or undefined."""
    DEFERRED = auto()
    """Left as written, for the node to resolve with `step.evaluate`."""
    AFTER_BODY = auto()
    """Evaluated inside the node's body, after its last node."""
    CREDENTIAL = auto()
    """A credential name, or a list or mapping of them. An unknown name is a load error."""
    CREDENTIAL_PLACEHOLDER = auto()
    """`{{ $credential }}` resolves to `CREDENTIAL_MARKER`, which the node replaces."""
    SECRET_VARIABLE = auto()
    """A list of names of environment variables, whose values are masked in the whole run."""
