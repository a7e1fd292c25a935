"""Logging for long-running commands, with secrets masked."""

from __future__ import annotations

import logging

from dejarun import Project
from dejarun_cli.terminal import escape_control_characters


def log_to_stderr(project: Project) -> None:
    secrets = project.secrets

    class MaskingFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return escape_control_characters(secrets.mask_text(super().format(record)))

    handler = logging.StreamHandler()
    handler.setFormatter(MaskingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
