"""Conversion of n8n workflows and executions."""
