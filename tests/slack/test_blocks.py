import json
import random

import pytest

from dejarun_bot.slack.blocks import Bold, Button, Code, Message
from tests.support.slack import PostedMessage
from tests.support.slack.block_rules import check_message, check_view

PIECES = ["<!channel>", "<@U1>", "<http://a.test|b>", "```", "`", "*b*", "&amp;", ":smile:", "\n"]
PIECES += ["😀", "\ud83d", "\0", '"', "\\", "語", " ", "plain"]
NOTICE = "Shortened to fit in Slack."


def render_message(message):
    payload = message.to_payload()
    check_message(payload)
    json.dumps(payload, ensure_ascii=False).encode()
    return PostedMessage("C", "1", payload)


@pytest.mark.parametrize("seed", range(60))
def test_any_text_fits_stays_text_and_is_whole_unless_the_message_says_otherwise(seed):
    generator = random.Random(seed)
    texts = []

    def text():
        repeats = generator.choice([0, 1, 1, 1, 3, 40, 400, 40_000] if seed % 2 else [0, 1, 2])
        texts.append("".join(generator.choices(PIECES, k=generator.randint(1, 5))) * repeats)
        return texts[-1]

    message = Message(text())
    texts.clear()
    for _ in range(generator.choice([1, 3, 8, 70])):
        if generator.random() < 0.4:
            message.add_code_block(text())
        else:
            message.add_line(text(), Code(text()), Bold(text()))
    message.add_buttons([Button("Confirm", "confirm", "x" * 2000)])

    posted = render_message(message)
    check_view(message.to_modal("A title that is longer than Slack allows"))
    assert posted.live_markup == []
    assert "Confirm" in posted.controls
    assert (NOTICE in posted.text) != message.is_within_limits
    if message.is_within_limits:
        assert all(text.replace("\ud83d", "?") in posted.text for text in texts)


def test_a_megabyte_is_truncated_and_names_the_command_for_the_full_value():
    message = (
        Message("Input", full_output_command="dejarun show abc")
        .add_code_block("x" * 2**20)
        .add_line("Then")
        .add_code_block("short")
    )

    posted = render_message(message)

    assert posted.code_blocks[1] == "short"
    assert len(posted.code_blocks[0]) > 8000
    assert posted.text.endswith(f"{NOTICE} For all of it: dejarun show abc")
