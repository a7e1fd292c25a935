"""Reads the runs of sub-nodes: the calls of models and tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dejarun.common.items import Json, encode_json
from dejarun.expressions.missing_paths import get_path_value
from dejarun.records.usage import Usage
from dejarun_n8n.executions.format import N8nItem
from dejarun_n8n.executions.node_runs import NodeRun

MODEL = "ai_languageModel"
TOOL = "ai_tool"


def get_input_items(run: NodeRun, kind: str) -> list[N8nItem]:
    return _get_items(run.task.input_override, kind)


def get_output_items(run: NodeRun, kind: str) -> list[N8nItem]:
    return _get_items(run.task.data, kind)


def is_model_run(run: NodeRun) -> bool:
    return bool(get_input_items(run, MODEL) or get_output_items(run, MODEL))


def get_prompt(run: NodeRun) -> str:
    """Return the messages of a model call, which n8n records as one text."""
    messages = _get_first_value(get_input_items(run, MODEL), "messages")
    return "\n".join(map(str, messages)) if isinstance(messages, list) else ""


def get_answer(run: NodeRun) -> str | None:
    text = _get_first_value(get_output_items(run, MODEL), "response", "generations", 0, 0, "text")
    return text if isinstance(text, str) else None


def get_usage(run: NodeRun) -> Usage | None:
    if get_answer(run) is None:
        return None
    items = get_output_items(run, MODEL)
    counts = [_get_first_value(items, "tokenUsage", f"{k}Tokens") for k in ("prompt", "completion")]
    return Usage(1, *(n if type(n) is int and 0 <= n < 2**31 else 0 for n in counts))


def build_model_response(run: NodeRun, tool_calls: Sequence[Json] = ()) -> Json:
    """Return the `ModelResponse` of a model call, without `value`."""
    usage = get_usage(run) or Usage()
    message = {"role": "assistant", "content": get_answer(run) or ""}
    return {
        "message": message | ({"tool_calls": list(tool_calls)} if tool_calls else {}),
        "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
    }


def describe_sub_run(run: NodeRun) -> str:
    """Return a log line with the input and the result of a sub-node's run."""
    if run.task.error:
        result = f"failed: {run.task.error.get('message')}"
    else:
        result = f"returned {_format_values(get_answer(run), run.task.data)}"
    arguments = _format_values(get_prompt(run) or None, run.task.input_override)
    return f"{run.name} received {arguments} and {result}"


def _format_values(text: str | None, ports: Mapping[str, Json] | None) -> str:
    values = [item.json for kind in ports or () for item in _get_items(ports, kind)]
    return encode_json(values if text is None else text).decode()


def _get_items(ports: Mapping[str, Json] | None, kind: str) -> list[N8nItem]:
    return [item for items in (ports or {}).get(kind) or () for item in items or () if item]


def _get_first_value(items: Sequence[N8nItem], *path: str | int) -> Json:
    return get_path_value(items[0].json, path) if items else None
