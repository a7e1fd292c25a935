"""Converted model chains and agents, run against a scripted model."""

import pytest

from tests.n8n.services.conftest import LANGCHAIN, SECRET, build_node, convert_chain
from tests.support.fake_http_server import Response
from tests.support.model_server import ModelServer, call_tool

PROMPT = {"promptType": "define", "text": "=About {{ $json.topic }}"}
PARSER = build_node(f"{LANGCHAIN}outputParserStructured", 1.3, {"jsonSchemaExample": '[{"a": 1}]'})
ITEMS = [{"topic": "tea", "sessionId": "s"}]
BASE_URL = {"baseURL": "http://site.test/v1"}
MODEL = build_node(f"{LANGCHAIN}lmChatOpenAi", 1.2, {"options": {**BASE_URL, "topP": 0.5}})


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server


def build_root(type, version, parameters, model=MODEL, **sub_nodes):
    return build_node(LANGCHAIN + type, version, parameters, ai_languageModel=[model], **sub_nodes)


async def test_a_chain_sends_its_messages_and_gives_trimmed_text(run_chain, model_server):
    model_server.script.append(" Green.\n")
    messages = {"messages": {"messageValues": [{"message": "Be brief."}]}}

    result = await run_chain(model_server, ITEMS, build_root("chainLlm", 1.7, PROMPT | messages))

    assert model_server.bodies == [
        {
            "model": "gpt-5-mini",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "About tea"},
            ],
            "top_p": 0.5,
        }
    ]
    assert result.output == [{"text": "Green."}]


@pytest.mark.parametrize(("type", "version"), [("chainLlm", 1.7), ("agent", 2.2)])
async def test_a_parser_validates_the_answer_and_puts_it_in_output(
    run_chain, model_server, type, version
):
    model_server.script.extend(['{"output": [{"a": 2}]}', '{"output": [{}]}'])
    node = build_root(type, version, PROMPT | {"hasOutputParser": True}, ai_outputParser=[PARSER])

    assert (await run_chain(model_server, ITEMS, node)).output == [{"output": [{"a": 2}]}]
    failed = await run_chain(model_server, ITEMS, node, status="failed")
    assert failed.error.kind == "invalid-answer"


@pytest.mark.parametrize(
    ("type", "system_key", "expected"),
    [
        ("anthropic", "system", {"content": [{"type": "text", "text": "Green."}]}),
        (
            "googleGemini",
            "systemMessage",
            {
                "content": {"parts": [{"text": "Green."}], "role": "model"},
                "finishReason": "STOP",
                "index": 0,
            },
        ),
    ],
)
async def test_a_message_node_gives_its_vendors_shape(
    run_chain, model_server, type, system_key, expected
):
    model_server.script.append("Green.")
    base_url = "http://site.test" if type == "anthropic" else BASE_URL["baseURL"]
    parameters = {
        "modelId": {"__rl": True, "mode": "list", "value": "small"},
        "messages": {"values": [{"content": PROMPT["text"]}]},
        "options": {system_key: "Be brief.", "baseURL": base_url},
    }

    result = await run_chain(model_server, ITEMS, build_node(LANGCHAIN + type, 1, parameters))

    [body] = model_server.bodies
    assert body["model"] == "small"
    assert all(text in str(body) for text in ("Be brief.", "About tea"))
    assert result.output == [expected]


async def test_an_anthropic_model_uses_its_own_format(run_chain, model_server):
    options = {"baseURL": "http://site.test", "maxTokensToSample": 50}
    model = build_node(f"{LANGCHAIN}lmChatAnthropic", 1.3, {"options": options})

    result = await run_chain(model_server, ITEMS, build_root("agent", 2, PROMPT, model))

    assert model_server.requests[0].headers["x-api-key"] == SECRET
    assert (model_server.bodies[0]["max_tokens"], result.output) == (50, [{"output": "answer 1"}])


async def test_an_extractor_asks_for_its_attributes(run_chain, model_server):
    model_server.script.append('{"output": {"price": 3}}')
    attribute = {"name": "price", "type": "number", "description": "In euros", "required": True}
    node = build_root(
        "informationExtractor", 1.2, {"text": "a", "attributes": {"attributes": [attribute]}}
    )

    result = await run_chain(model_server, ITEMS, node)

    schema = model_server.bodies[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["output"]["required"] == ["price"]
    assert result.output == [{"output": {"price": 3}}]


async def test_a_classifier_passes_on_only_the_items_of_a_category(run_chain, model_server):
    model_server.script.extend(f'{{"categories": {names}}}' for names in ('["b"]', '["a"]', "[]"))
    categories = {"categories": [{"category": name, "description": "d"} for name in "ab"]}
    node = build_root(
        "textClassifier", 1.1, {"inputText": "=n{{ $json.n }}", "categories": categories}
    )
    follower = build_node("html", 1.2, {"html": "{{ $json.n }}."})

    result = await run_chain(model_server, [{"n": 1}, {"n": 2}, {"n": 3}], node, follower)

    assert [body["messages"][1]["content"] for body in model_server.bodies] == ["n1", "n2", "n3"]
    assert result.output == [{"html": "2."}]


async def test_the_openai_node_gives_the_shape_of_its_version(run_chain, model_server):
    model_server.respond = lambda body: '{"a": 1}'
    model, messages = {"modelId": "m", "options": BASE_URL}, {"values": [{"content": "Hi"}]}
    chat = build_node(f"{LANGCHAIN}openAi", 1.8, model | {"messages": messages, "jsonOutput": True})
    response = build_node(f"{LANGCHAIN}openAi", 2.1, model | {"responses": messages})

    (first,) = (await run_chain(model_server, ITEMS, chat)).output
    (second,) = (await run_chain(model_server, ITEMS, response)).output

    assert model_server.bodies[0]["response_format"] == {"type": "json_object"}
    assert first["message"]["content"] == {"a": 1}
    assert second["output"][0]["content"][0]["text"] == '{"a": 1}'


async def test_an_agent_calls_tools_with_arguments_and_its_own_item(run_chain, model_server):
    url = "=http://site.test/{{ $json.topic }}/{{ $fromAI('id', `An \"id\"`, 'number') }}"
    lookup = build_node("httpRequestTool", 4.2, {"toolDescription": "Finds one.", "url": url})
    code = {"description": "Shouts.", "jsCode": "return query.toUpperCase()"}
    tools = [
        lookup | {"name": "lookup"},
        build_node(f"{LANGCHAIN}toolCode", 1.3, code) | {"name": "shout"},
    ]
    memory = build_node(f"{LANGCHAIN}memoryBufferWindow", 1.3)
    agent = build_root("agent", 3, PROMPT, ai_tool=tools, ai_memory=[memory])
    model_server.routes["/tea/7"] = Response(404, {})
    model_server.script.extend(
        [call_tool("lookup", {"id": 7}), call_tool("shout", {"input": "a"}), "Done."]
    )

    result = await run_chain(model_server, ITEMS, agent)
    await run_chain(model_server, ITEMS, agent)

    offered = model_server.bodies[0]["tools"][0]["function"]
    assert offered["description"] == "Finds one."
    assert offered["parameters"]["properties"] == {
        "id": {"type": "number", "description": 'An "id"'}
    }
    assert "404" in model_server.bodies[1]["messages"][-1]["content"]
    assert model_server.bodies[2]["messages"][-1]["content"] == '{"response":"A"}'
    assert result.output == [{"output": "Done."}]
    assert [m["content"] for m in model_server.bodies[3]["messages"]] == [
        "About tea",
        "Done.",
        "About tea",
    ]


def test_an_unknown_tool_is_opaque_inside_a_converted_agent():
    tool = build_node(f"{LANGCHAIN}toolWikipedia", 1) | {"name": "Wiki"}

    conversion = convert_chain(build_root("agent", 3, PROMPT, ai_tool=[tool]))

    assert (conversion.opaque_names, conversion.nodes["n1"].type) == (["Wiki"], "agent")
    assert "in its tool 'Wiki'" in conversion.problems[0].message
