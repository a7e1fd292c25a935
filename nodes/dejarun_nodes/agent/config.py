from __future__ import annotations

from typing import Annotated

from pydantic import Field

from dejarun.nodes import Config, FieldOption
from dejarun_nodes.llm.config import AnswerConfig


class MemoryConfig(Config):
    key: str = Field(min_length=1, max_length=500)
    """Identifies the conversation, such as a chat's id."""
    window: int = Field(default=10, ge=1)
    """How many exchanges, each a prompt and its final answer, are kept."""


class AgentConfig(AnswerConfig):
    prompt: Annotated[str, FieldOption.TEXT]
    """The user's message."""
    max_turns: int = Field(default=10, ge=1, le=1000)
    """The maximum number of model calls for one item. The step fails if it needs more."""
    memory: MemoryConfig | None = None
    """Keeps the last exchanges of a conversation between runs, in the workflow's state."""
