"""Map stack frames to sources: the file, or the recorded workflow text if the file changed."""

from __future__ import annotations

import re
from pathlib import Path

from dejarun import Json, NotFound, Workflow
from dejarun.debug import StackFrame
from dejarun_dap.arguments import Source

# nvim-dap omits `sourceReference` and sends its buffer name: dap-src://SESSION/REFERENCE/PATH.
_NVIM_DAP_URI = re.compile(r"dap-src://[0-9]+/([0-9]{1,9})/(.*)")


def parse_source(source: Source) -> tuple[Path, int]:
    """Return the path of `source` and its source reference, which is 0 for the file on disk."""
    path, reference = source.path, source.source_reference
    if match := _NVIM_DAP_URI.fullmatch(path or ""):
        path, reference = match[2], int(match[1])
    return Path(path or ".").resolve(), reference


class Sources:
    def __init__(self) -> None:
        self._recorded_workflows: list[Workflow] = []

    def describe_source(self, frame: StackFrame) -> dict[str, Json]:
        workflow = frame.workflow
        source: dict[str, Json] = {"name": workflow.file.name, "path": str(workflow.file)}
        if frame.is_source_current():
            return source
        if workflow not in self._recorded_workflows:
            self._recorded_workflows.append(workflow)
        number = self._recorded_workflows.index(workflow) + 1
        return source | {"sourceReference": number, "origin": "as it ran"}

    def get_workflow(self, number: int) -> Workflow:
        if not 0 < number <= len(self._recorded_workflows):
            raise NotFound(f"Source reference {number} does not belong to this debug session.")
        return self._recorded_workflows[number - 1]
