"""The syntax and static analysis of `expressions: n8n`. Only that mode imports it."""
