"""The questions that a resume asks, their choices, and the options that answer them."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

InDoubt = Literal["retry", "skip"]

_FLAG_NAMES = {"start": "--from", "keep": "--keep", "in_doubt": "--in-doubt", "yes": "--yes"}
_MAX_HINT_ALTERNATIVES = 4


class Choice(msgspec.Struct, frozen=True):
    """One possible answer to a question."""

    id: str
    label: str
    options: dict[str, Any] = {}
    """The arguments of `Project.resume` that also select this choice, such as `yes=True`."""
    description: str = ""
    """A longer form of `label`, for front ends with room for it."""


class Question(msgspec.Struct, frozen=True):
    """A decision that a person must make before a resume continues."""

    id: str
    """Unique among the questions of a run. It is the key in `answers`."""
    kind: str
    message: str
    steps: list[str]
    choices: list[Choice]
    """A choice that sends nothing comes first."""


KEEP = Choice("keep", "Keep what was sent", {"keep": True})
SEND = Choice("send", "Send it", {"yes": True})
CONFIRM = Choice("confirm", "Confirm", {"yes": True})
RECHECK = Choice("recheck", "Check again", description="Resume, and ask again if it still applies")


class ResumeOptions(msgspec.Struct, frozen=True):
    """The arguments of `Project.resume` that answer questions."""

    start: str | None = None
    keep: bool = False
    in_doubt: InDoubt | None = None
    yes: bool = False
    answers: dict[str, str] = {}
    """Maps a question id to a choice id. Requires `token`."""
    token: str | None = None

    def add_answers(self, answers: Mapping[str, str], token: str) -> Self:
        return replace(self, answers={**self.answers, **answers}, token=token)

    def to_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for `Project.resume`."""
        return msgspec.structs.asdict(self)

    def select_choice(self, question: Question) -> str | None:
        """Return the id of the choice that `answers` or a flag selects, or None."""
        if question.id in self.answers:
            return self.answers[question.id]
        for choice in question.choices:
            if choice.options and choice.options.items() <= self.to_arguments().items():
                return choice.id
        return None


def format_answer_commands(
    command: str, questions: Sequence[Question], options: ResumeOptions, token: str | None = None
) -> str:
    """Return `command` with each set of flags that answers all `questions`.

    `token` is appended to `--yes`, so that the copied command is void after an edit.
    """
    current_flags = {name: value for name in _FLAG_NAMES if (value := getattr(options, name))}
    groups = {tuple(_group_flags(question)): None for question in questions}
    commands: dict[str, None] = {}
    for combination in islice(product(*groups), _MAX_HINT_ALTERNATIVES):
        flags = {**current_flags, **dict(combination)}
        if "start" in flags and "keep" in flags:
            continue  # the command line accepts only one of them
        if "start" in flags:
            flags["start"] = shlex.quote(flags["start"])
        words = [
            flag if flags[name] is True else f"{flag} {flags[name]}"
            for name, flag in _FLAG_NAMES.items()
            if name in flags
        ]
        if token and "yes" in flags:
            words.append(f"--token {token}")
        commands[" ".join([command, *words])] = None
    return "   or   ".join(commands)


def _group_flags(question: Question) -> Iterator[tuple[str, Any]]:
    """Yield (name, value) for each resume option that a choice of `question` sets.

    Alternative values of one option are joined, as in `retry|skip`.
    """
    for name in _FLAG_NAMES:
        if values := [c.options[name] for c in question.choices if name in c.options]:
            yield name, True if values[0] is True else "|".join(sorted(values))
