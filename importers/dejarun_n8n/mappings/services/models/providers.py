"""A chat model sub-node, as the config keys that select a model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dejarun_n8n.mappings.base import NodeContext, NotConvertible, Parameters
from dejarun_n8n.mappings.services.credentials import find_hosts
from dejarun_n8n.mappings.templates import format_milliseconds

LANGCHAIN = "@n8n/n8n-nodes-langchain."
RESPONSES_API_WARNING = "It calls Chat Completions, where n8n calls the Responses API."


class Provider(NamedTuple):
    credential_type: str
    base_url: str
    default_models: dict[float, str]
    """n8n's default model, by the first version that has it."""
    max_version: float = 1


OPENAI = Provider("openAiApi", "https://api.openai.com/v1", {1: "gpt-5-mini"}, 1.3)
ANTHROPIC = Provider(
    "anthropicApi",
    "https://api.anthropic.com",
    {
        1: "claude-3-5-sonnet-20240620",
        1.3: "claude-sonnet-4-5-20250929",
        1.4: "claude-sonnet-4-6",
        1.6: "claude-sonnet-5",
    },
    1.6,
)
GEMINI = Provider(
    "googlePalmApi",
    "https://generativelanguage.googleapis.com/v1beta/openai",
    {1: "models/gemini-2.5-flash", 1.1: "models/gemini-3-flash-preview"},
    1.1,
)
_PROVIDERS = {
    "lmChatOpenAi": OPENAI,
    "lmChatAnthropic": ANTHROPIC,
    "lmChatGoogleGemini": GEMINI,
    "lmChatOpenRouter": Provider(
        "openRouterApi", "https://openrouter.ai/api/v1", {1: "openai/gpt-4.1-mini"}
    ),
    "lmChatGroq": Provider("groqApi", "https://api.groq.com/openai/v1", {1: "llama3-8b-8192"}),
    "lmChatDeepSeek": Provider("deepSeekApi", "https://api.deepseek.com", {1: "deepseek-chat"}),
    "lmChatMistralCloud": Provider(
        "mistralCloudApi", "https://api.mistral.ai/v1", {1: "mistral-small"}
    ),
    "lmChatXAiGrok": Provider("xAiApi", "https://api.x.ai/v1", {1: "grok-2-vision-1212"}),
}
_BODY_FIELDS = {
    "topP": "top_p",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
    "reasoningEffort": "reasoning_effort",
}


@dataclass
class ModelSettings:
    config: dict[str, Any]
    keys: dict[str, Any] = field(default_factory=dict)
    """The node's `timeout` and `retry`."""

    @property
    def is_json_mode(self) -> bool:
        return "response_format" in self.config["options"]


def read_model_sub_node(context: NodeContext) -> ModelSettings:
    """Consume the model that is connected to the node of `context`."""
    if not (model := context.get_sub_node("ai_languageModel")):
        raise NotConvertible("no model is connected")
    provider = _PROVIDERS.get(model.node.type.removeprefix(LANGCHAIN))
    if not provider or model.version > provider.max_version:
        raise NotConvertible(f"the model type `{model.node.type}` has no equivalent")
    parameters = model.parameters
    if parameters.get("responsesApiEnabled", provider is OPENAI and model.version >= 1.3):
        context.add_warning(RESPONSES_API_WARNING)
    _, name = parameters.get_locator("modelName" if provider is GEMINI else "model")
    defaults = [name for since, name in provider.default_models.items() if since <= model.version]
    settings = build_model_settings(model, provider, name or defaults[-1])
    options = parameters.get_group("options")
    format = options.require("responseFormat", "text", "text", "json_object")
    if format == "json_object":
        settings.config["options"]["response_format"] = {"type": format}
    budget = options.get("thinkingBudget", 1024)
    if options.get_literal("thinking", False):
        settings.config["options"] = {"thinking": {"type": "enabled", "budget_tokens": budget}}
        settings.config["temperature"] = None
    if (retries := options.get_literal("maxRetries")) and isinstance(retries, int):
        settings.keys["retry"] = retries + 1
    if timeout := options.get_literal("timeout"):
        settings.keys["timeout"] = format_milliseconds(timeout)
    return settings


def build_model_settings(context: NodeContext, provider: Provider, model: Any) -> ModelSettings:
    """Return the settings for `model`, with the sampling options of the node of `context`."""
    options = context.parameters.get_group("options")
    base_url = options.get("baseURL") or provider.base_url
    keys = (
        {"type": "header", "header": "x-api-key"} if provider is ANTHROPIC else {"type": "bearer"}
    )
    credential = context.declare_credential(
        provider.credential_type, **keys, hosts=find_hosts(base_url)
    )
    if provider is GEMINI:
        context.add_warning("It calls Gemini's OpenAI-compatible API, where n8n calls its own.")
        # An `http` node sends this key in the query, and needs its own declaration.
        credential = replace(credential, label=f"{credential.label} bearer")
    fields = {name: options.get(path) for path, name in _BODY_FIELDS.items()}
    fields["top_k"] = options.get("topK") if provider is ANTHROPIC else None
    max_tokens = _read_max_tokens(options)
    if provider not in (OPENAI, ANTHROPIC, GEMINI):
        fields["max_tokens"], max_tokens = max_tokens, None
    return ModelSettings(
        {
            "provider": "anthropic" if provider is ANTHROPIC else None,
            "base_url": None if base_url in (OPENAI.base_url, ANTHROPIC.base_url) else base_url,
            "credential": credential,
            "model": model,
            "max_tokens": max_tokens,
            "temperature": options.get("temperature"),
            "options": {name: value for name, value in fields.items() if value is not None},
        }
    )


def _read_max_tokens(options: Parameters) -> Any:
    limits = [options.get(key) for key in ("maxTokens", "maxTokensToSample", "maxOutputTokens")]
    return next((limit for limit in limits if limit not in (None, -1, 0)), None)
