"""Finding the shell script in a command line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from dejarun.nodes import KeyPath

_SHELLS = frozenset(
    {"sh", "ash", "bash", "rbash", "dash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh"}
)
# These pass the value of their own `-c` option to a shell.
_SHELL_LAUNCHERS = frozenset({"su", "runuser", "flock", "script"})
_COMMAND_OPTION = re.compile(r"-[A-Za-z]*c[A-Za-z]*|--command")
_STDIN_OPTION = re.compile(r"-[A-Za-z]*s[A-Za-z]*")
_OPTION_WITH_VALUE = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_SPLIT_OPTION = re.compile(r"-[iv]*S|--split-string=?")


def find_scripts(argv: Sequence[str]) -> Iterator[KeyPath]:
    """Yield the paths of the config values that a shell executes: entries of `argv`, or `stdin`.

    The shell may follow any wrapper, such as `env`, `timeout`, `sudo` or `docker exec`.
    """
    words = list(enumerate(argv))
    position = 0
    while position < len(words):
        program = PurePath(words[position][1]).name
        position += 1
        if program in _SHELLS:
            yield from _find_shell_script(words[position:])
            return
        if program in _SHELL_LAUNCHERS:
            yield from _find_launcher_script(words[position:])
        elif program == "env" and (split := _find_split_string(words[position:])):
            offset, index, text = split
            yield "argv", index
            words[position : position + offset + 1] = [(index, word) for word in text.split()]


def _find_shell_script(arguments: Sequence[tuple[int, str]]) -> Iterator[KeyPath]:
    """Yield the script's path: the first operand with `-c`, or `stdin` with `-s` or no operand."""
    has_command_option = reads_stdin = is_option_value = False
    for index, word in arguments:
        if is_option_value:
            is_option_value = False
        elif word.startswith("--command=") or (has_command_option and "{{" in word):
            yield "argv", index
            return
        elif word.startswith(("-", "+")):
            has_command_option |= bool(_COMMAND_OPTION.fullmatch(word))
            reads_stdin |= bool(_STDIN_OPTION.fullmatch(word))
            is_option_value = bool(_OPTION_WITH_VALUE.fullmatch(word))
        elif has_command_option:
            yield "argv", index
            return
        elif reads_stdin or word == "/dev/stdin":
            break
        else:
            return
    yield ("stdin",)


def _find_launcher_script(arguments: Sequence[tuple[int, str]]) -> Iterator[KeyPath]:
    previous = ""
    for index, word in arguments:
        if _COMMAND_OPTION.fullmatch(previous) or word.startswith("--command="):
            yield "argv", index
            return
        previous = word


def _find_split_string(arguments: Sequence[tuple[int, str]]) -> tuple[int, int, str] | None:
    """Return the value of `env -S` as (offset in `arguments`, index in `argv`, text)."""
    for offset, (index, word) in enumerate(arguments):
        if option := _SPLIT_OPTION.match(word):
            if text := word[option.end() :]:
                return offset, index, text
            return (offset + 1, *arguments[offset + 1]) if arguments[offset + 1 :] else None
        if not (word.startswith("-") or "=" in word):
            break
    return None
