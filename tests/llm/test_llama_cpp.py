"""Both wire formats against a real llama.cpp server, with a model of 135 million parameters."""

import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from dejarun_nodes.llm.client import send_model_request
from dejarun_nodes.llm.config import ModelConfig, build_model_request
from tests.support.model_server import PROVIDERS
from tests.support.polling import wait_until
from tests.support.tools import REPOSITORY, find_tool, report_missing_tool

MODEL_FILE = REPOSITORY / ".tools" / "llama" / "smollm2.gguf"
QUESTION = "What is the capital of France? Answer in one sentence."
CITY_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Paris", "Rome", "Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    program = find_tool("llama-server", "llama")
    if not MODEL_FILE.exists():
        report_missing_tool(MODEL_FILE.name)
    log_file = tmp_path_factory.mktemp("llama") / "server.log"
    template = Path(__file__).with_name("chat_template.jinja")
    options = "--host 127.0.0.1 --port 0 --offline --ctx-size 1024 --threads 1 --parallel 1 --jinja"
    arguments = [program, "--model", MODEL_FILE, "--chat-template-file", template, *options.split()]
    with log_file.open("w") as log, subprocess.Popen(arguments, stdout=log, stderr=log) as process:

        def find_url():
            assert process.poll() is None, log_file.read_text()
            return re.search(r"server is listening on (http://\S+)\s", log_file.read_text())

        try:
            yield wait_until(find_url, 120)[1]
        finally:
            process.kill()


def build_config(server_url, provider):
    base_url = f"{server_url}/v1" if provider == "openai" else server_url
    return {
        "provider": provider,
        "base_url": base_url,
        "model": "smollm2",
        "temperature": 0,
        "max_tokens": 40,
    }


@pytest.fixture
def run_llm(project, write_workflow, server_url):
    async def run_node(provider, **config):
        config = build_config(server_url, provider) | {"prompt": QUESTION} | config
        return await project.run(
            write_workflow(f"ask: {json.dumps({'type': 'llm', 'config': config})}")
        )

    return run_node


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_text_answer_and_usage(project, run_llm, provider):
    result = await run_llm(provider)

    assert result.error is None
    assert "Paris" in result.output[0].json["text"]
    usage = (await project.record(result.run)).sum_usage()
    assert usage.input_tokens > 12
    assert 0 < usage.output_tokens < 40


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_truncated_answer_is_an_error(run_llm, provider):
    assert (await run_llm(provider, max_tokens=2)).error.kind == "truncated"


async def test_structured_output(run_llm):
    result = await run_llm("openai", schema=CITY_SCHEMA)

    assert result.error is None
    assert result.output[0].json == {"city": "Paris"}


async def test_answer_that_ignores_the_schema_is_rejected(run_llm):
    """llama.cpp does not implement `output_config` of the Anthropic format."""
    assert (await run_llm("anthropic", schema=CITY_SCHEMA)).error.kind == "invalid-answer"


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_tool_call(project, server_url, provider):
    messages = []
    for city in ("Rome", "Oslo"):  # the model calls a tool only after examples
        call = {"id": city, "name": "get_weather", "arguments": {"city": city}}
        messages += [
            {"role": "user", "content": f"Weather in {city}?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "sunny", "tool_call_id": city},
            {"role": "assistant", "content": "Sunny."},
        ]
    messages.append({"role": "user", "content": "Weather in Paris?"})
    tool = {"name": "get_weather", "description": "The weather.", "parameters": CITY_SCHEMA}
    request = build_model_request(
        ModelConfig(**build_config(server_url, provider)), messages, tools=[tool]
    )
    step = SimpleNamespace(
        services=project.services,
        definition=SimpleNamespace(timeout=None),
        add_usage=lambda *_: None,
    )

    response = await send_model_request(request, step)

    [call] = response["message"]["tool_calls"]
    assert (call["name"], call["arguments"]) == ("get_weather", {"city": "Paris"})


async def test_agent_executes_a_tool_call(project, write_workflow, server_url):
    call = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "CITY"}}\n</tool_call>'
    example = (
        f"Weather in CITY?<|im_end|>\n<|im_start|>assistant\n{call}<|im_end|>\n<|im_start|>user\n"
    )
    # The model calls a tool only after examples, which this prompt gives in its chat template.
    prompt = (
        "".join(example.replace("CITY", city) for city in ("Rome", "Oslo")) + "Weather in Paris?"
    )
    tool = {"type": "set", "description": "The weather.", "parameters": CITY_SCHEMA}
    agent = {
        "type": "agent",
        "config": build_config(server_url, "openai") | {"prompt": prompt},
        "tools": {"get_weather": tool | {"config": {"fields": {"sky": "sun in {{ $args.city }}"}}}},
    }

    result = await project.run(write_workflow(f"ask: {json.dumps(agent)}"), until="get_weather")

    assert result.error is None
    assert result.output[0].json["sky"] == "sun in Paris"
