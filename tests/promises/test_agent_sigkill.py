"""An agent that is killed at random moments repeats no write and no finished model call."""

import json
import random
from collections import Counter

from dejarun import Project
from tests.promises.test_at_most_once import KILLS, POINTS, victim  # noqa: F401
from tests.support.model_server import Answer, ModelServer

ITEM_COUNT = 4  # the input of `victim`


def build_answer(body):
    """Call `refund` twice, then once, and then answer."""
    prompt, length = body["messages"][0]["content"], len(body["messages"])
    keys = {1: "ab", 4: "c"}.get(length, "")
    return Answer("done", tuple(("refund", {"key": f"{prompt} {key}"}) for key in keys))


async def load_answered_turns(project):
    """Return the (prompt, message count) of each model call whose response is in the history."""
    record = await project.record("last")
    steps = [step for step in record.steps if step.node == "support_model" and step.reads]
    reads = [read for step in steps for read in await record.list_reads(step) if read.response]
    return {identify_turn(await record.load_json(read.request)) for read in reads}


def identify_turn(request):
    return request["messages"][0]["content"], len(request["messages"])


async def test_sigkill_repeats_nothing(project_directory, write_workflow, victim, http_server):  # noqa: F811
    generator = random.Random(21)
    with ModelServer() as model_server:
        model_server.respond = build_answer
        post = {"method": "POST", "url": http_server.url, "json": "=$args"}
        agent = {
            "type": "agent",
            "config": {
                "base_url": model_server.get_base_url(),
                "model": "m",
                "prompt": "item {{ $json.n }}",
            },
            "tools": {"refund": {"type": "http", "description": "Refunds.", "config": post}},
        }
        write_workflow(f"support: {json.dumps(agent)}")
        for _ in range(KILLS // 8):
            http_server.requests.clear()
            model_server.bodies.clear()
            point, delay = generator.choice(POINTS), generator.choice([0, generator.random() / 50])
            assert victim(str(project_directory), None, point, generator.randint(2, 6), delay)
            async with Project(project_directory) as project:
                answered, sent_count = await load_answered_turns(project), len(model_server.bodies)
                if (await project.find_run("last")).status != "completed":
                    result = await (await project.resume("last", in_doubt="skip")).result()
                    assert [item.json for item in result.output] == [{"text": "done"}] * ITEM_COUNT

            turns = list(map(identify_turn, model_server.bodies))
            # Only the call that was in progress can lack its response.
            assert set(turns[: sent_count - 1]) <= answered
            assert answered.isdisjoint(turns[sent_count:])
            writes = Counter(body["key"] for body in http_server.posted)
            assert set(writes.values()) == {1}
            # The resume skips a write that is in doubt, which may not have been sent.
            assert len(writes) >= 3 * ITEM_COUNT - 1
