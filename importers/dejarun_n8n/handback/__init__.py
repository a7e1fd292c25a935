"""Translates the edits of an imported workflow file into values to paste into n8n."""

from dejarun_n8n.handback.edits import N8nEdit, N8nEditJson, count_edits, list_edits

__all__ = ["N8nEdit", "N8nEditJson", "count_edits", "list_edits"]
