"""Finding the inline program in an interpreter's command line, as in `python -c CODE`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from dejarun.nodes import KeyPath


class _Syntax(NamedTuple):
    """Regular expressions for an interpreter's options."""

    code_option: str
    """Its value is code, either in the same argument or in the next one."""
    value_option: str
    """Its value is the next argument, and is not code."""


_AWK = _Syntax(r"-e|--source(=|$)", r"-[Fv]")
_NODE = _Syntax(r"-(e|p|pe)$|--(eval|print)(=|$)", r"-r|--require|--import|--input-type")
_SYNTAX_BY_PROGRAM = {
    "python": _Syntax(r"-[bBdEiIOPqsSuv]*c", r"-[WX]"),
    "node": _NODE,
    "nodejs": _NODE,
    "perl": _Syntax(r"-[0-9alnpsTtwW]*[eE]", r"-I"),
    "ruby": _Syntax(r"-[alnpsw]*e", r"-[CIr]"),
    "php": _Syntax(r"-r", r"-[cd]"),
    "awk": _AWK,
    "gawk": _AWK,
    "mawk": _AWK,
}
# After any other program, a word such as `node` or `awk` is probably an ordinary argument.
_WRAPPERS = frozenset(
    {"env", "timeout", "nice", "nohup", "flock", "sudo", "xargs", "docker", "uv", "poetry"}
)


def find_inline_programs(argv: Sequence[str]) -> Iterator[KeyPath]:
    """Yield the paths of the entries of `argv` that an interpreter executes as code."""
    programs = [PurePath(word).name.rstrip("0123456789.") for word in argv]
    candidates = programs if programs and programs[0] in _WRAPPERS else programs[:1]
    for index, program in enumerate(candidates):
        if syntax := _SYNTAX_BY_PROGRAM.get(program):
            for code_index in _find_code_indexes(argv, index + 1, syntax):
                yield "argv", code_index
            return


def _find_code_indexes(argv: Sequence[str], start_index: int, syntax: _Syntax) -> Iterator[int]:
    has_code = False
    arguments = iter(list(enumerate(argv))[start_index:])
    for index, word in arguments:
        if option := re.match(syntax.code_option, word):
            has_code = True
            if word[option.end() :]:
                yield index
            elif value := next(arguments, None):
                yield value[0]
        elif re.fullmatch(syntax.value_option, word):
            next(arguments, None)
        elif syntax is _AWK and word.startswith(("-f", "--file")):
            return
        elif not word.startswith("-"):
            # The first operand of awk is its program. For the others it is a file or an argument.
            if syntax is _AWK and not has_code:
                yield index
            return
