"""The `llm` node against a scripted server, in both wire formats."""

import base64
import json

import pytest

from dejarun import InvalidWorkflow, Item, Project
from dejarun.nodes import Attachment
from tests.support.fake_http_server import Response
from tests.support.model_server import PROVIDERS, Answer, get_last_text

SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string", "maxLength": 10}},
    "required": ["title"],
}


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def run_llm(project, write_workflow, model_server, provider):
    async def run_node(items=({"topic": "tea"},), retry=None, **config):
        defaults = {
            "provider": provider,
            "base_url": model_server.get_base_url(provider),
            "model": "m",
        }
        if "messages" not in config:
            defaults["prompt"] = "About {{ $json.topic }}"
        node = {"type": "llm", "config": defaults | config} | ({"retry": retry} if retry else {})
        return await project.run(write_workflow(f"ask: {json.dumps(node)}"), input=list(items))

    return run_node


async def test_answer_replaces_the_item_or_goes_into_a_field(run_llm, model_server):
    model_server.script.extend(
        ["{{ 1 + 1 }}", "second", '{"title": "A"}', '```json\n{"title": "B"}\n```']
    )

    results = [
        await run_llm(),
        await run_llm(into="summary"),
        await run_llm(schema=SCHEMA),
        await run_llm(schema=SCHEMA, into="post"),
    ]

    assert [result.output[0].json for result in results] == [
        {"text": "{{ 1 + 1 }}"},
        {"topic": "tea", "summary": "second"},
        {"title": "A"},
        {"topic": "tea", "post": {"title": "B"}},
    ]
    assert get_last_text(model_server.bodies[0]) == "About tea"


async def test_requests_match_the_sdk_types(run_llm, model_server):
    model_server.validate = True
    model_server.script.append('{"title": "A"}')
    image = b"\x89PNG\r\n\x1a\n"
    messages = [{"role": role, "content": "hi"} for role in ("user", "assistant", "user")]

    result = await run_llm(
        [Item({}, {"photo": Attachment(image, "image/png")})],
        system="Be brief.",
        messages=messages,
        images=["photo"],
        schema=SCHEMA,
        max_tokens=50,
        options={"service_tier": "auto"},
    )

    assert result.error is None
    [body] = model_server.bodies
    assert base64.b64encode(image).decode() in json.dumps(body["messages"][-1])
    assert "Be brief." in json.dumps(body)
    assert body["service_tier"] == "auto"


@pytest.mark.parametrize(
    ("answer", "kind", "call_count"),
    [
        (Answer('{"title": "A"}', outcome="truncated"), "truncated", 1),
        (Answer("I cannot help.", outcome="refused"), "refusal", 1),
        (Answer(""), "bad-reply", 2),
        (Answer("prose"), "invalid-answer", 2),
        (Answer('{"title": "longer than ten"}'), "invalid-answer", 2),
        (Response(200, b"<html>"), "bad-reply", 2),
        (Response(200, {"error": {"message": "upstream"}}), "bad-reply", 2),
        (Response(401, {"error": {"message": "bad key"}}), "http-status", 1),
        (Response(503, {}), "http-status", 2),
    ],
)
async def test_unusable_answer_is_an_error(run_llm, model_server, answer, kind, call_count):
    model_server.respond = lambda body: answer

    result = await run_llm(schema=SCHEMA, retry={"tries": 2, "delay": 0})

    assert (result.status, result.error.kind) == ("failed", kind)
    assert len(model_server.bodies) == call_count


async def test_rate_limit_is_retried(run_llm, model_server):
    model_server.script.extend([Response(429, {}, {"Retry-After": "0"}), "done"])

    result = await run_llm(retry={"tries": 2, "delay": 0})

    assert result.output[0].json == {"text": "done"}


async def test_empty_prompt_and_non_image_are_not_sent(run_llm, model_server):
    empty = await run_llm([{"topic": " "}], prompt="{{ $json.topic }}")
    document = await run_llm(
        [Item({"topic": "a"}, {"data": Attachment(b"a", "text/csv")})], images="data"
    )

    assert "no user message" in empty.error.message
    assert "text/csv" in document.error.message
    assert model_server.requests == []


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"messages": [], "prompt": "a"}, "not both"),
        ({"schema": {"type": "text"}}, "not a JSON Schema"),
        ({"options": {"stream": True}}, "`stream` is not supported"),
    ],
)
async def test_invalid_config_is_a_load_error(run_llm, config, expected):
    with pytest.raises(InvalidWorkflow, match=expected):
        await run_llm(**config)


async def test_credential_is_limited_to_its_hosts_and_masked(
    project_directory, write_workflow, model_server, monkeypatch
):
    secret = "sk-test-0123456789abcdef"
    monkeypatch.setenv("MODEL_KEY", secret)
    (project_directory / "dejarun.toml").write_text(
        "".join(
            f'[credentials.{name}]\ntype = "header"\nheader = "x-api-key"\nenv = "MODEL_KEY"\nhosts = ["{host}"]\n'
            for name, host in {"local": model_server.url, "other": "models.example"}.items()
        )
    )
    model_server.script.append(f"Your key is {secret}")
    config = f"provider: anthropic, base_url: {model_server.url}, model: m, prompt: a"

    async with Project(project_directory) as project:
        allowed = await project.run(
            write_workflow(f"ask: {{type: llm, config: {{{config}, credential: local}}}}")
        )
        refused = await project.run(
            write_workflow(f"ask: {{type: llm, config: {{{config}, credential: other}}}}")
        )

    assert [request.headers["x-api-key"] for request in model_server.requests] == [secret]
    assert secret not in allowed.output[0].json["text"]
    assert refused.error.kind == "credential"
