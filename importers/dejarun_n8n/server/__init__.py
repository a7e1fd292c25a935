"""Follows an n8n server through its public API, with GET requests only."""

from dejarun_n8n.server.client import N8nClient
from dejarun_n8n.server.pulling import PullResult, pull_executions
from dejarun_n8n.server.watcher import FailureWatcher

__all__ = ["FailureWatcher", "N8nClient", "PullResult", "pull_executions"]
