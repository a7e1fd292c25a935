"""Parse the text of a `/dejarun ...` command as Slack delivers it."""

import re
import unicodedata
from dataclasses import dataclass, field

from dejarun import UsageError, format_suggestion
from dejarun_nodes.slack import APP_NAME

_DEFAULT_COMMAND = f"/{APP_NAME}"


@dataclass(frozen=True)
class Subcommand:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    options: tuple[str, ...]
    description: str


# The placeholder for each option's value, or "" for a flag.
OPTIONS = {
    "var": "K=V",
    "from": "STEP",
    "keep": "",
    "all": "",
    "runs": "N",
    "trigger": "ID",
    "failed": "",
}
SUBCOMMANDS = {
    "runs": Subcommand((), ("WORKFLOW",), ("failed",), "list the latest runs"),
    "show": Subcommand(("RUN",), ("STEP",), (), "a run, or a step with its data"),
    "find": Subcommand(("TEXT",), (), (), "list the runs whose data contains a text"),
    "rerun": Subcommand(
        ("RUN",), ("STEP",), ("all", "runs", "var"), "one node on its recorded input"
    ),
    "replay": Subcommand(("RUN",), (), ("runs",), "the whole file on a run, sending nothing"),
    "fix": Subcommand(("RUN",), (), (), "search for an edit that replays verify"),
    "resume": Subcommand(("RUN",), (), ("from", "keep", "var"), "go on where the run stopped"),
    "run": Subcommand(("WORKFLOW",), (), ("trigger", "var"), "start a run"),
    "cancel": Subcommand(("RUN",), (), (), "stop a run"),
    "help": Subcommand((), (), (), "this list"),
}

# Smart quotes depend on the keyboard's language, and either one of a pair can open.
_DOUBLE_QUOTES = '"“”„‟«»'
_SINGLE_QUOTES = "'‘’‚‛"
_QUOTED = (
    rf"[{_DOUBLE_QUOTES}][^{_DOUBLE_QUOTES}]*[{_DOUBLE_QUOTES}]"
    rf"|[{_SINGLE_QUOTES}].*?[{_SINGLE_QUOTES}](?=[*_~`]*(?:\s|$))"
)
# A quote opens only at the start of a word or value, so that "it's" is a plain word.
_WORD = re.compile(rf"((?:[^\s=]*=){{1,2}}|[*_~`]*)({_QUOTED})([*_~`]*)(?=\s|$)|\S+", re.DOTALL)
# Only Slack's own markup: an app without `should_escape` delivers a typed `<p>` unescaped.
_MARKUP = re.compile(
    r"<(@[UW][A-Z0-9]+|#[CDG][A-Z0-9]+|!(?:here|channel|everyone|subteam\^\w+)"
    r"|(?:[a-z][a-z0-9+.-]*://|mailto:|tel:)[^<>|\s]+)(?:\|([^<>]*))?>"
)
_FORMATTED = re.compile(r"(```|[*_~`])(.+)\1", re.DOTALL)
_OPTION = re.compile(r"(?:--|[—–]-?)([A-Za-z-]+)(?:=(.*))?", re.DOTALL)


class CommandError(UsageError):
    """A slash command that cannot be parsed."""


@dataclass(frozen=True)
class Command:
    subcommand: str
    arguments: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


def format_usage(subcommand: str, command: str = _DEFAULT_COMMAND) -> str:
    spec = SUBCOMMANDS[subcommand]
    options = (f"[--{name} {OPTIONS[name]}".rstrip() + "]" for name in spec.options)
    return " ".join(
        [command, subcommand, *spec.required, *(f"[{a}]" for a in spec.optional), *options]
    )


def parse_command(text: str, command: str = _DEFAULT_COMMAND) -> Command:
    """Parse the `text` that follows the slash command named `command`."""
    words = _split_words(text)
    if words[:1] == [command]:  # pasted after the command was typed
        del words[0]
    subcommand = words.pop(0).lower() if words else "help"
    subcommand = {"re-run": "rerun", "--help": "help", "—help": "help", "-h": "help"}.get(
        subcommand, subcommand
    )
    if subcommand == "help":
        return Command("help")
    if subcommand not in SUBCOMMANDS:
        raise CommandError(
            f"There is no command `{subcommand}`{format_suggestion(subcommand, SUBCOMMANDS)} "
            f"The commands are {', '.join(SUBCOMMANDS)}."
        )
    try:
        return _bind_arguments(subcommand, words)
    except CommandError as error:
        raise CommandError(f"{error} Usage: `{format_usage(subcommand, command)}`") from None


def _bind_arguments(subcommand: str, words: list[str]) -> Command:
    spec = SUBCOMMANDS[subcommand]
    arguments: list[str] = []
    options: dict[str, str] = {}
    variables: dict[str, str] = {}
    remaining_words = iter(words)
    for word in remaining_words:
        if not (option := _OPTION.fullmatch(word)):
            arguments.append(word)
            continue
        name, value = option[1].lower(), option[2] or ""
        if name not in spec.options:
            suggestion = format_suggestion(f"--{name}", [f"--{known}" for known in spec.options])
            raise CommandError(f"{subcommand} has no option `--{name}`{suggestion}")
        if OPTIONS[name]:
            value = value or next(remaining_words, "")
            if not _is_valid_option_value(name, value):
                raise CommandError(f"--{name} needs {OPTIONS[name]}.")
        elif value:
            raise CommandError(f"--{name} takes no value.")
        if name == "var":
            key, text = value.split("=", 1)
            variables[key] = text
        else:
            options[name] = value
    if subcommand == "find" and arguments:
        arguments = [" ".join(arguments)]
    if len(arguments) < len(spec.required):
        raise CommandError(f"{subcommand} needs {spec.required[len(arguments)]}.")
    if extra := arguments[len(spec.required) + len(spec.optional) :]:
        raise CommandError(
            f"{extra[0]!r} is one word too many. Put quotes around text with spaces."
        )
    return Command(subcommand, tuple(arguments), options, variables)


def _is_valid_option_value(option: str, value: str) -> bool:
    if option == "var":
        return "=" in value[1:]
    if option == "runs":
        return re.fullmatch(r"[1-9][0-9]{0,5}", value) is not None
    return bool(value) and not _OPTION.fullmatch(value)


def _restore_typed_text(markup: re.Match[str]) -> str:
    """Return a link or mention as it was typed, or its id if Slack sends no label."""
    target, label = markup[1], markup[2]
    if target[0] in "@#":
        return target[0] + label if label else target[1:]
    if target[0] == "!":
        return "@" + (label or target[1:]).removeprefix("@")
    return label or target


def _split_words(text: str) -> list[str]:
    text = _MARKUP.sub(_restore_typed_text, text)
    text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    words = []
    for word in _WORD.finditer(_strip_formatting(_strip_invisible_characters(text).strip())):
        if word[2]:
            words.append((word[1].lstrip("*_~`") if word[3] else word[1]) + word[2][1:-1])
        elif re.match(rf"(?:[^=]*=){{0,2}}[{_DOUBLE_QUOTES}]", word[0]):
            raise CommandError(f"The quote in {word[0]!r} is not closed.")
        else:
            words.append(_strip_formatting(word[0]))
    return words


def _strip_invisible_characters(text: str) -> str:
    """Remove Unicode format characters from `text`, except zero-width joiners and non-joiners."""
    return "".join(c for c in text if c in "\u200c\u200d" or unicodedata.category(c) != "Cf")


def _strip_formatting(text: str) -> str:
    while (match := _FORMATTED.fullmatch(text)) and (match[1] == "_" or match[1] not in match[2]):
        if match[1] == "_" and re.search(r"_\s|\s_|^_", match[2]):
            break  # two words in italics, or a name such as __main__
        text = match[2].strip()
    return text
