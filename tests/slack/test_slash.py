import html
import random

import pytest

from dejarun_bot.slash_commands import (
    SUBCOMMANDS,
    Command,
    CommandError,
    format_usage,
    parse_command,
)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("", Command("help")),
        ("  Show\u00a0last  ", Command("show", ("last",))),
        ("/dejarun re-run last each/3/title", Command("rerun", ("last", "each/3/title"))),
        ("*resume last*", Command("resume", ("last",))),
        ("```resume last —keep```", Command("resume", ("last",), {"keep": ""})),
        ("run <http://blog.flow.yaml|blog.flow.yaml>", Command("run", ("blog.flow.yaml",))),
        ("run _my_flow_", Command("run", ("my_flow",))),
        ("run a --var t=<p>Hi</p>", Command("run", ("a",), {}, {"t": "<p>Hi</p>"})),
        ('run a --var t="A <a@b.test>"', Command("run", ("a",), {}, {"t": "A <a@b.test>"})),
        (
            'run a --var t="A &lt;<mailto:a@b.test|a@b.test>&gt;"',
            Command("run", ("a",), {}, {"t": "A <a@b.test>"}),
        ),
        (
            'run a --var t="<#C01|blog> <@U01|ann> <!here> <#C02|>"',
            Command("run", ("a",), {}, {"t": "#blog @ann @here C02"}),
        ),
        ("run __main__", Command("run", ("__main__",))),
        ("run “my flow”", Command("run", ("my flow",))),
        ("run a --var t=it’s", Command("run", ("a",), {}, {"t": "it’s"})),
        ("run a --var t=‘it’s so’", Command("run", ("a",), {}, {"t": "it’s so"})),
        ("run a --var t=“*a* b”", Command("run", ("a",), {}, {"t": "*a* b"})),
        ("run a --var=t=&amp;lt;", Command("run", ("a",), {}, {"t": "&lt;"})),
        ("run a --var “t=a b” --var u=", Command("run", ("a",), {}, {"t": "a b", "u": ""})),
        (
            "run a --var u=<http://a.test/?a=1&amp;b=2>",
            Command("run", ("a",), {}, {"u": "http://a.test/?a=1&b=2"}),
        ),
    ],
)
def test_commands_are_read_as_they_were_typed(text, command):
    assert parse_command(text) == command


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("resum last", "did you mean `resume`?"),
        ("xyzzy", "The commands are runs, show"),
        ("resume last --kep", "did you mean `--keep`?"),
        ("resume", "resume needs RUN. Usage: `/dejarun resume RUN [--from STEP]"),
        ("resume last --from --keep", "--from needs STEP"),
        ("resume last --keep=no", "takes no value"),
        ("rerun last --runs ²", "--runs needs N"),
        ("run a --var x", "--var needs K=V"),
        ("run a --var x=a b", "'b' is one word too many"),
        ("run a --var x=“a b", "is not closed"),
    ],
)
def test_a_typo_gets_a_suggestion(text, reply):
    with pytest.raises(CommandError) as error:
        parse_command(text)
    assert reply in str(error.value)


def as_slack_sends(generator, arguments, value):
    """Return the command with the markup that keyboards, pasting and Slack add."""
    opening, closing = generator.choice(['""', "“”", "„“", "«»", "''", "‘’", "””"])
    mark = generator.choice(["", "*", "`", "~", "_"])
    dashes = generator.choice(["--", "—", "–"])
    marked = [f"{mark}{word}{mark}" if generator.random() < 0.5 else word for word in arguments]
    quoted = generator.choice([f"k={opening}{value}{closing}", f"{opening}k={value}{closing}"])
    space = generator.choice([" ", "  ", "\u00a0", "\n", "\u200b "])
    text = html.escape(space.join([*marked, f"{dashes}var", quoted]), quote=False)
    return text.replace("a.test", generator.choice(["a.test", "<http://a.test|a.test>"]))


def test_what_slack_and_keyboards_do_to_a_command_does_not_change_it():
    generator = random.Random(6)
    for _ in range(2000):
        arguments = [
            generator.choice(["rerun", "resume", "run"]),
            generator.choice(["last", "a_b", "a.test"]),
        ]
        value = " ".join(generator.choices(["a", "<!here>", "&", "*b*", "x=y", "é", "a.test"], k=3))
        text = as_slack_sends(generator, arguments, value)
        assert parse_command(text) == Command(arguments[0], (arguments[1],), {}, {"k": value}), text


def test_a_damaged_command_is_read_or_explained_and_never_becomes_another():
    generator = random.Random(7)
    for _ in range(5000):
        verb = generator.choice(list(SUBCOMMANDS))
        text = list(f"{verb} last each/3/title --var a=“b c” --from x"[: generator.randint(3, 60)])
        for _ in range(generator.randint(1, 4)):
            index = generator.randrange(len(text) + 1)
            text[index : index + generator.randint(0, 2)] = generator.choice(
                [*"\"'“”<>|&*_`=-— \0\n😀", ""]
            )
        try:
            command = parse_command("".join(text))
        except CommandError as error:
            assert any(way in str(error) for way in ("Usage:", "The commands", "not closed"))
        else:
            assert command.subcommand == "help" or command.subcommand in "".join(text).replace(
                "-", ""
            )
            assert all(
                f"--{option}" in format_usage(command.subcommand) for option in command.options
            )
