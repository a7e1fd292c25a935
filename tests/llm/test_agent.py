"""The `agent` block against a scripted model server."""

import json
import shutil
import textwrap

import pytest

from dejarun import InvalidWorkflow, UsageError
from dejarun.pins import find_pins, make_pin, make_run_pin, run_pin
from tests.support.fake_http_server import Response
from tests.support.model_server import PROVIDERS, Answer, call_tool, get_last_text
from tests.support.tools import REPOSITORY

TOOLS = """
lookup:
  type: http
  description: Finds an order.
  parameters: {type: object, properties: {id: {type: integer}}, required: [id]}
  config: {url: SITE/orders, query: {id: =$args.id}}
refund:
  type: http
  description: Refunds an order.
  parameters: {type: object, properties: {id: {type: integer}, note: {type: string}}}
  config: {method: POST, url: SITE/refunds, json: {call: =$args, user: "=$('start').item.json.q"}}
"""
WITH_APPROVAL = TOOLS + "  approval: true\n"
QUESTION = [{"q": "help"}]


@pytest.fixture
def write_agent(write_workflow, model_server, http_server):
    http_server.routes["/orders"] = {"total": 5}
    http_server.routes["/refunds"] = {"refunded": True}

    def write_file(tools=TOOLS, keys="", **config):
        base_url = model_server.get_base_url(config.get("provider", "openai"))
        config = {"base_url": base_url, "model": "m", "prompt": "=$json.q"} | config
        header = f"support:\n  type: agent\n  {keys}\n  config: {json.dumps(config)}\n  tools:"
        return write_workflow(
            header + textwrap.indent(tools.replace("SITE", http_server.url), "    ")
        )

    return write_file


def list_refunds(http_server):
    return [request.json for request in http_server.requests if request.method == "POST"]


async def list_addresses(project, result):
    return sorted(s.address for s in (await project.record(result.run)).steps if "/" in s.address)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_call_is_a_recorded_step(
    project, write_agent, model_server, http_server, provider
):
    model_server.script.extend(
        [call_tool("lookup", {"id": 7}), call_tool("refund", {"id": 7}), "Done."]
    )
    file = write_agent(provider=provider)

    result = await project.run(file, QUESTION)

    assert result.error is None
    assert [item.json for item in result.output] == [{"text": "Done."}]
    assert list_refunds(http_server) == [{"call": {"id": 7}, "user": "help"}]
    assert json.loads(get_last_text(model_server.bodies[1])) == {"total": 5}
    assert await list_addresses(project, result) == [
        "support/0/lookup",
        "support/0/support_model",
        "support/1/refund",
        "support/1/support_model",
        "support/2/support_model",
    ]
    record = await project.record(result.run)
    assert record.sum_usage("support").input_tokens == 30
    assert not any(step.messages and step.messages.warnings for step in record.steps)
    assert (await project.rerun(file, "support/0/lookup")).verdict == "same"
    assert (await project.rerun(file, "support/1/refund")).status == "needs-confirmation"


async def test_parallel_calls_keep_their_order(project, write_agent, model_server, http_server):
    calls = (
        ("refund", {"id": 1}),
        ("refund", {"id": 1}),
        ("lookup", {"id": 2}),
        ("refund", {"id": 3}),
    )
    model_server.script.extend([Answer(tool_calls=calls), "Done."])

    result = await project.run(write_agent(max_turns=2), QUESTION)

    assert result.error is None
    assert [request.method for request in http_server.requests] == ["POST", "POST", "GET", "POST"]
    _, answer, *results = model_server.bodies[1]["messages"]
    assert [m["tool_call_id"] for m in results] == [call["id"] for call in answer["tool_calls"]]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("delete", {}, "There is no tool `delete`"),
        ("refund", '{"id": ', "not a JSON object"),
        ("refund", "[1]", "not a JSON object"),
        ("refund", {"id": "7"}, "do not match its schema"),
    ],
)
async def test_malformed_call_is_answered_and_not_executed(
    project, write_agent, model_server, http_server, name, arguments, expected
):
    model_server.script.extend([call_tool(name, arguments), "Sorry."])

    result = await project.run(write_agent(), QUESTION)

    assert result.error is None
    assert expected in get_last_text(model_server.bodies[1])
    assert not http_server.requests


async def test_arguments_are_not_evaluated(project, write_agent, model_server, http_server):
    arguments = {"note": "={{ 6 * 7 }} {{ $credential }}"}
    model_server.script.extend([call_tool("refund", arguments), "={{ 1 + 1 }}"])

    result = await project.run(write_agent(), QUESTION)

    assert list_refunds(http_server)[0]["call"] == arguments
    assert result.output[0].json == {"text": "={{ 1 + 1 }}"}


async def test_resume_continues_inside_the_turn(project, write_agent, model_server, http_server):
    model_server.script.extend(
        [Answer(tool_calls=(("refund", {"id": 1}), ("lookup", {"id": 1}))), "Done."]
    )
    file = write_agent(TOOLS.replace("$args.id", "$args.order.id"))
    failed = await project.run(file, QUESTION)
    assert failed.error.step == "support/1/lookup"

    write_agent()
    assert (await project.rerun(file, "lookup")).status == "completed"
    result = await (await project.resume(failed.run)).result()

    assert result.output[0].json == {"text": "Done."}
    assert (len(model_server.bodies), len(list_refunds(http_server))) == (2, 1)


async def test_max_turns_can_be_raised_for_a_resume(
    project, write_agent, model_server, http_server
):
    model_server.script.extend(
        [call_tool("refund", {"id": 1}), call_tool("refund", {"id": 2}), "Done."]
    )
    failed = await project.run(write_agent(max_turns=2), QUESTION)
    assert (failed.error.kind, len(model_server.bodies)) == ("max-turns", 2)

    write_agent(max_turns=3)
    result = await (await project.resume(failed.run)).result()

    assert result.error is None
    assert (len(model_server.bodies), len(list_refunds(http_server))) == (3, 2)


async def test_retry_repeats_only_the_model_call(project, write_agent, model_server, http_server):
    model_server.script.extend(
        [call_tool("refund", {}), Response(429, {}, {"Retry-After": "0"}), "Done."]
    )

    result = await project.run(write_agent(keys="retry: {delay: 0}"), QUESTION)

    assert (result.error, len(list_refunds(http_server))) == (None, 1)


@pytest.mark.parametrize("is_approved", [True, False])
async def test_approval_shows_the_arguments(
    project, write_agent, model_server, http_server, is_approved
):
    model_server.script.extend([call_tool("refund", {"id": 7}), "Done."])
    file = write_agent(WITH_APPROVAL)
    paused = await project.run(file, QUESTION)
    assert paused.waiting.step == "support/0/refund_approval"
    assert '"id": 7' in paused.waiting.message
    assert not http_server.requests

    result = await (await project.decide(paused.run, is_approved, comment="policy")).result()

    assert result.output[0].json == {"text": "Done."}
    assert (len(model_server.bodies), len(list_refunds(http_server))) == (2, is_approved)
    assert ("refunded" if is_approved else "policy") in get_last_text(model_server.bodies[1])
    assert [run.verdict for run in (await project.replay(file)).runs] == ["same"]


async def test_items_have_separate_conversations(project, write_agent, model_server, http_server):
    model_server.script.extend([Answer("x", outcome="truncated"), call_tool("refund", {}), "Done."])
    file = write_agent(WITH_APPROVAL, "on_error: continue", into="answer")
    paused = await project.run(file, [{"q": "first"}, {"q": "second"}])

    result = await (await project.decide(paused.run, True)).result()

    assert result.output[0].json["error"]["kind"] == "truncated"
    assert result.output[1].json == {"q": "second", "answer": "Done."}
    assert list_refunds(http_server) == [{"call": {}, "user": "second"}]
    assert [len(body["messages"]) for body in model_server.bodies] == [1, 1, 3]


async def test_workflow_as_a_tool(project, write_agent, write_workflow, model_server):
    write_workflow("double: {type: set, config: {fields: {n: =$json.n * $vars.factor}}}", "double")
    tools = "\ntwice: {type: call, description: Multiplies., config: {workflow: double.flow.yaml, variables: {factor: =$args.n}}}"
    model_server.script.extend([call_tool("twice", {"n": 3}), "9"])

    result = await project.run(write_agent(tools), QUESTION)

    assert json.loads(get_last_text(model_server.bodies[1])) == {"n": 9}
    assert "support/0/twice/double" in await list_addresses(project, result)


async def test_memory_is_a_window_for_each_key(project, write_agent, model_server):
    file = write_agent(memory={"key": "=$json.user", "window": 2})
    for index, user in enumerate("aaaba"):
        assert (await project.run(file, [{"user": user, "q": f"q{index}"}])).error is None

    contents = [
        [message["content"] for message in body["messages"]] for body in model_server.bodies
    ]
    assert contents[3:] == [["q3"], ["q1", "answer 2", "q2", "answer 3", "q4"]]
    assert {run.verdict for run in (await project.replay(file, runs=5)).runs} == {"same"}


async def test_replay_sends_nothing_unless_live(project, write_agent, model_server, http_server):
    script = [call_tool("lookup", {"id": 7}), call_tool("refund", {"id": 7}), "Done."]
    model_server.script.extend(script)
    file = write_agent()
    await project.run(file, QUESTION)

    async def replay_draft(tools=TOOLS, live=(), **config):
        write_agent(tools, **config)
        return (await project.replay(file, live=list(live))).runs[0]

    assert (await replay_draft(max_turns=9)).verdict == "same"
    assert (await replay_draft(TOOLS.replace("=$args,", "=$args.id,"))).verdict == "changed"
    assert (await replay_draft(TOOLS.replace("$args.id", "$args.a.b"))).verdict == "broken"
    assert (await replay_draft(system="Be brief.")).unverified
    assert len(model_server.bodies) == 3
    model_server.script.extend([*script[:2], "OK."])
    assert (await replay_draft(live=["support"], system="Be brief.")).verdict == "changed"
    assert (len(model_server.bodies), len(http_server.requests)) == (6, 2)


async def test_resume_adopts_the_answer_of_a_rerun(project, write_agent, model_server):
    model_server.script.extend(
        [call_tool("lookup", {"id": 7}), Answer("x", outcome="truncated"), "Reviewed."]
    )
    file = write_agent()
    failed = await project.run(file, QUESTION)
    write_agent(max_tokens=999)

    assert (await project.rerun(file, "support")).status == "completed"
    result = await (await project.resume(failed.run)).result()

    assert (result.output[0].json, len(model_server.bodies)) == ({"text": "Reviewed."}, 3)


async def test_until_stops_after_a_tool(project, write_agent, model_server, http_server):
    model_server.script.extend([call_tool("lookup", {"id": 7}), call_tool("refund", {"id": 7})])

    result = await project.run(write_agent(), QUESTION, until="lookup")

    assert ([item.json for item in result.output], len(model_server.bodies)) == ([{"total": 5}], 1)


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("{type: set}", "needs a `description`"),
        ("{type: set, description: d, from: start}", "has no `from`"),
        ("{type: manual, description: d}", "cannot be a tool"),
        ("{type: set, description: d, parameters: {type: 5}}", "not a JSON Schema"),
        ("{type: set, description: d, parameters: {id: {type: string}}}", "under `properties`"),
        (
            "{type: command, description: d, config: {argv: [sh, -c, 'echo {{ $args.a }}']}}",
            "inside a shell script",
        ),
    ],
)
async def test_invalid_tool_is_reported(project, write_agent, tool, expected):
    with pytest.raises(InvalidWorkflow) as raised:
        await project.run(write_agent(f"\nit: {tool}"))

    assert [expected in problem.message for problem in raised.value.problems] == [True]


async def test_support_example(project, project_directory, model_server, http_server):
    file = shutil.copy(REPOSITORY / "examples" / "support-agent.flow.yaml", project_directory)
    model_server.script.extend(
        [
            call_tool("find_order", {"order": 7}),
            call_tool("refund", {"order": 7, "cents": 500}),
            "Refunded.",
        ]
    )
    variables = {"model_url": model_server.get_base_url(), "shop_url": http_server.url}
    paused = await project.run(
        file, [{"customer": "c1", "question": "Refund 7"}], variables=variables
    )
    assert (paused.waiting.step, list_refunds(http_server)) == ("support/1/refund_approval", [])

    result = await (await project.decide(paused.run, True)).result()

    assert result.output[0].json["answer"] == "Refunded."
    assert list_refunds(http_server) == [{"customer": "c1", "order": 7, "cents": 500}]


@pytest.mark.parametrize("address", ["support/0/lookup", "support/1/support_model"])
async def test_step_can_be_pinned(project, write_agent, model_server, address):
    model_server.script.extend([call_tool("lookup", {"id": 7}), "Done."])
    file = write_agent()
    await project.run(file, QUESTION)
    pin = await make_pin(project, file, address)
    pin.write_file()
    [pin_file] = find_pins(project)
    assert (await run_pin(project, pin_file)).message is None

    write_agent(TOOLS.replace("$args.id", "$args.id + 1"), system="Be brief.")

    assert (await run_pin(project, pin_file)).status == "failed"


async def test_agent_in_a_retried_loop_repeats_nothing(
    project, write_workflow, model_server, http_server
):
    post = {"method": "POST", "url": http_server.url, "json": "=$args"}
    agent = {
        "type": "agent",
        "config": {"base_url": model_server.get_base_url(), "model": "m", "prompt": "=$json.q"},
        "tools": {"refund": {"type": "http", "description": "Refunds.", "config": post}},
    }
    loop = {"type": "loop", "retry": {"delay": 0}, "nodes": {"support": agent}}
    after = "after: {type: set, config: {fields: {q: \"=$('start').item.json.q\"}}}"
    model_server.script.extend([call_tool("refund", {"id": 1}), Response(503, {}), "A", "B"])

    result = await project.run(
        write_workflow(f"each: {json.dumps(loop)}\n{after}"), [{"q": "a"}, {"q": "b"}]
    )

    assert [item.json for item in result.output] == [
        {"text": "A", "q": "a"},
        {"text": "B", "q": "b"},
    ]
    assert http_server.posted == [{"id": 1}]
    with pytest.raises(UsageError, match="each/0/support/0/support_model"):
        await project.rerun("main.flow.yaml", "each/0/support")


async def test_pinned_run_replays_the_conversation(project, write_agent, model_server):
    model_server.script.extend([call_tool("refund", {"id": 7}), "Done."])
    file = write_agent(WITH_APPROVAL, memory={"key": "a"})
    paused = await project.run(file, QUESTION)
    await (await project.decide(paused.run, True)).result()

    (await make_run_pin(project, file)).write_file()

    [pin_file] = find_pins(project)
    assert (await run_pin(project, pin_file)).message is None
    assert len(model_server.bodies) == 2
