"""Imports an execution from n8n's API as a run."""

from dejarun_n8n.executions.failures import list_cause_problems
from dejarun_n8n.executions.format import is_execution
from dejarun_n8n.executions.importing import ImportedExecution, import_executions

__all__ = ["ImportedExecution", "import_executions", "is_execution", "list_cause_problems"]
