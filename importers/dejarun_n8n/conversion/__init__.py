"""Converts an n8n workflow to a dejarun workflow file."""

from dejarun_n8n.conversion.converter import convert_workflow
from dejarun_n8n.conversion.result import Conversion

__all__ = ["Conversion", "convert_workflow"]
